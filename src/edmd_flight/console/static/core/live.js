// Keeps parts of a page up to date in place, so that neither focus nor scrolling is lost.

const updates = new WeakMap();

/** Calls `update` now and at every refresh, for as long as the element is in the page. */
export function live(element, update) {
  element.dataset.live = "";
  updates.set(element, update);
  update({ dataChanged: true });
  return element;
}

/** For when the address's query has changed, or the server's data. */
export function refresh({ dataChanged = false } = {}) {
  for (const element of document.querySelectorAll("[data-live]")) {
    updates.get(element)({ dataChanged });
  }
}
