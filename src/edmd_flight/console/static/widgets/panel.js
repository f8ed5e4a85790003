// A titled part of a page that loads its own data, so that one failure spoils no other.

import { lookUp } from "../core/api.js";
import { button, fill, h } from "../core/dom.js";
import { t } from "../core/language.js";
import { live } from "../core/live.js";
import { empty, failed, loading } from "./states.js";
import { table } from "./table.js";

const MAX_EMPTY_PAGES = 20;

export function card({ title, tools }, ...content) {
  const heading = h("header", h("h2", title), tools && h("div.tools", tools));
  return h("section.card", { "aria-label": title }, heading, content);
}

/**
 * Shows `show(await load(request), request)`, where `ask()` gives the request. It loads again
 * when that or the data changes, and the old content stays until the new is there. A `frame`
 * ignores changes of data, since the panels in it follow them.
 */
export function loaded({ ask = () => ({}), load, show, frame = false }) {
  const body = h(frame ? "div.loaded.stack" : "div.loaded", { tabindex: -1 }, loading());
  let [asked, latest] = [null, 0];

  async function update({ dataChanged }) {
    const turn = latest + 1;
    let content;
    try {
      const request = ask();
      if ((frame || !dataChanged) && JSON.stringify(request) === asked) return;
      [asked, latest, body.ariaBusy] = [JSON.stringify(request), turn, "true"];
      const answer = await load(request);
      if (turn !== latest || !body.isConnected) return;
      content = show(answer, request);
    } catch (error) {
      if (latest <= turn) [asked, latest] = [null, turn];
      content = failed(error, () => update({ dataChanged: true }));
    }
    if (turn !== latest) return;
    replaceKeepingFocus(body, content);
    body.ariaBusy = "false";
  }
  return live(body, update);
}

export function panel(options) {
  return card(options, loaded(options));
}

/**
 * A table of what a list method gives under `field`, with a button for each further page.
 * `prepare()` is awaited before the first, and `condense(rows)` may join rows.
 */
export function listPanel({ method, field, pageSize = 25, more = true, prepare, ...options }) {
  async function loadPage(request, page_token = "") {
    if (!page_token) await prepare?.();
    let rows;
    for (let tries = 0; tries < MAX_EMPTY_PAGES; tries++) {
      const page = await lookUp(method, { ...request, page_size: pageSize, page_token });
      [rows, page_token] = [page?.[field] ?? [], page?.next_page_token];
      if (rows.length || !page_token) break;
    }
    return { rows, token: page_token };
  }

  function show({ rows, token }, request) {
    if (!rows.length && !token) return empty(options.empty);
    const list = h("div", table(options.columns, options.condense?.(rows) ?? rows));
    const footer = h("footer");
    const showMore = async () => {
      try {
        const next = await loadPage(request, token);
        const longer = show({ rows: [...rows, ...next.rows], token: next.token }, request);
        if (list.isConnected) replaceKeepingFocus(list.parentElement, longer);
      } catch (error) {
        fill(footer, failed(error, showMore));
      }
    };
    if (more && token) {
      list.append(fill(footer, button(t("Show more"), showMore, { name: "more" })));
    }
    return list;
  }
  return panel({ ...options, load: loadPage, show });
}

/** Focus goes to the control of the same name, or else to the panel, but not back to the top. */
function replaceKeepingFocus(body, content) {
  const focused = body.contains(document.activeElement) && document.activeElement;
  fill(body, content);
  if (!focused) return;
  const name = focused.getAttribute("name");
  const successor = name && body.querySelector(`[name="${CSS.escape(name)}"]:not(:disabled)`);
  (successor || body).focus({ preventScroll: true });
}
