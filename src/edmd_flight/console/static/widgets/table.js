// Tables, and lists of named facts.

import { h } from "../core/dom.js";
import { t } from "../core/language.js";
import { number } from "../core/numbers.js";

/** `cell(row)` gives a row's content. */
export function column(title, cell) {
  return { title, cell, kind: "fixed" };
}

export function numberColumn(title, cell) {
  return { title, cell, kind: "number" };
}

/** For what users wrote, which may be of any length. */
export function textColumn(title, cell) {
  return { title, cell, kind: "text" };
}

export function actionColumn(cell) {
  return { title: h("span.unseen", t("Actions")), cell, kind: "actions" };
}

export function table(columns, rows) {
  const head = columns.map(({ title, kind }) => h(`th.${kind}`, { scope: "col" }, title));
  const body = rows.map((row) =>
    h("tr", columns.map(({ cell, kind }) => h(`td.${kind}`, cell(row))))
  );
  return h("div.scroll", h("table", h("thead", h("tr", head)), h("tbody", body)));
}

/** Says so, if the server lists only the first of `count` entries. */
export function unlisted(rows, count) {
  return count > rows.length &&
    h("footer", t("and {count} more", { count: number(count - rows.length) }));
}

/** Each entry is `[name, value]`, or false. */
export function facts(...entries) {
  const rows = entries.filter(Boolean);
  return h("dl.facts", rows.map(([name, value]) => h("div", h("dt", name), h("dd", value))));
}

/** A page's main figures. Each entry is `[name, value, remark]`, or false. */
export function figures(...entries) {
  const tile = ([name, value, remark]) =>
    h("div.figure", h("dt", name), h("dd.value", value), remark && h("dd.remark", remark));
  return h("dl.figures", entries.filter(Boolean).map(tile));
}
