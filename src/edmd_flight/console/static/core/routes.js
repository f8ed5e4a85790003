// All that a page shows is named in the address's fragment, as "#/name/subject?query". So every
// view can be bookmarked, and no location id reaches a proxy's log.

export function route() {
  const url = new URL(location.hash.replace(/^#[/\\]*/, "/") || "/", location.origin);
  const [, name, subject = ""] = url.pathname.split("/");
  const query = Object.fromEntries(url.searchParams);
  return { path: url.pathname, name, subject: decoded(subject), query };
}

export function href(name, subject = "", query = {}) {
  const stated = Object.entries(query).filter(([, value]) => value);
  const search = stated.length ? `?${new URLSearchParams(stated)}` : "";
  return `#/${name}${subject && `/${encodeURIComponent(subject)}`}${search}`;
}

/** Stays on the page. An empty value removes its key. */
export function changeQuery(changes) {
  const { name, subject, query } = route();
  location.hash = href(name, subject, { ...query, ...changes });
}

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
