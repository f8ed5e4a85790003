// Every write that was made, newest first.

import { h } from "../core/dom.js";
import { t } from "../core/language.js";
import { number } from "../core/numbers.js";
import { route } from "../core/routes.js";
import { dateTime } from "../core/time.js";
import * as words from "../core/words.js";
import { queryChoice } from "../widgets/fields.js";
import { badge, deliveryLink, gradeCounts } from "../widgets/marks.js";
import { listPanel } from "../widgets/panel.js";
import { page } from "../widgets/shell.js";
import { column, numberColumn, textColumn } from "../widgets/table.js";

export function deliveriesPage() {
  const tools = queryChoice("source", t("Source"), [["", t("All")], ...words.source.choices]);
  const ask = () => ({ source: route().query.source });
  return page(
    { title: t("Deliveries"), tools },
    deliveriesPanel({ title: t("Newest first"), ask }),
  );
}

export function deliveriesPanel(options) {
  return listPanel({
    method: "ListDeliveries",
    field: "deliveries",
    empty: t("Nothing has been delivered."),
    columns: [
      column(t("Stored"), (row) => deliveryLink(row.delivery_id, dateTime(row.recorded_at))),
      textColumn(
        t("Source"),
        (
          row,
        ) => [
          words.source(row.source),
          row.withdrawn && withdrawnBadge(),
          h("small", row.parts[0]?.sender_mp_id ?? row.actor),
        ],
      ),
      numberColumn(t("Intervals"), (row) => number(row.receipt.received)),
      column(t("Grades"), (row) => gradeCounts(row.receipt.grades)),
    ],
    ...options,
  });
}

export function withdrawnBadge() {
  return badge("warning", t("Withdrawn"));
}
