// Who changed a location's values and why, and the readings that were ordered for it.

import { button, h } from "../../core/dom.js";
import { t } from "../../core/language.js";
import { number, quantity, sum } from "../../core/numbers.js";
import { changeQuery } from "../../core/routes.js";
import { date, dateTime, justBefore } from "../../core/time.js";
import * as words from "../../core/words.js";
import { badge, deliveryLink, substitutionNote } from "../../widgets/marks.js";
import { listPanel } from "../../widgets/panel.js";
import { actionColumn, column, numberColumn, textColumn } from "../../widgets/table.js";
import { zoomAround, zoomLink } from "./view.js";

const SHARED = [
  "recorded_at",
  "kind",
  "obis_code",
  "reason",
  "method",
  "reason_code",
  "origin_delivery_id",
  "previous_quality",
  "quality",
];

export function historyPanel(view) {
  const value = (
    decimal,
    quality,
  ) => [quantity(decimal), quality && h("small", words.quality(quality))];
  function showBefore(change) {
    changeQuery({ as_of: justBefore(change.recorded_at), ...zoomAround(change) });
    scrollTo(0, 0);
  }
  return listPanel({
    title: t("History"),
    method: "ListReadingChanges",
    field: "changes",
    pageSize: 200,
    condense: joinNeighbours,
    ask: () => ({ malo_id: view.about.malo_id, ...view.range }),
    empty: t("No value of this period has been changed."),
    columns: [
      column(t("Stored"), (row) => deliveryLink(row.delivery_id, dateTime(row.recorded_at))),
      column(t("Kind"), (row) => words.change(row.kind)),
      column(t("Time"), (row) => [zoomLink(row), h("small", row.obis_code)]),
      numberColumn(t("Intervals"), (row) => number(row.count)),
      numberColumn(t("Before"), (row) => value(row.previous_value, row.previous_quality)),
      numberColumn(t("After"), (row) => value(row.value, row.quality)),
      textColumn(t("By"), (row) => [row.actor, h("small", row.on_behalf_of)]),
      textColumn(t("Reason"), (row) => [row.reason, substitutionNote(row)]),
      actionColumn((row) => button(t("As known before"), () => showBefore(row))),
    ],
  });
}

/** One substitution of a day is 96 entries, which would bury all others. */
function joinNeighbours(changes) {
  const rows = [];
  for (const change of changes) {
    const last = rows.at(-1);
    if (last?.dtm_to === change.dtm_from && SHARED.every((name) => last[name] === change[name])) {
      Object.assign(last, { dtm_to: change.dtm_to, count: last.count + 1 });
      for (const name of ["previous_value", "value"]) {
        last[name] &&= sum([last[name], change[name]]);
      }
    } else rows.push({ ...change, count: 1 });
  }
  return rows;
}

export function ordersPanel({ about: { malo_id } }) {
  return listPanel({
    title: t("Reading orders"),
    method: "ListReadingOrders",
    field: "orders",
    ask: () => ({ malo_id }),
    empty: t("No reading has been ordered."),
    columns: [
      column(t("Planned for"), (row) => date(row.geplant_am)),
      column(t("Occasion"), (row) => words.anlass(row.anlass)),
      column(
        t("Status"),
        (row) => [words.orderStatus(row.status), row.overdue && badge("bad", t("Overdue"))],
      ),
      textColumn(t("Reason"), (row) => row.notiz),
    ],
  });
}
