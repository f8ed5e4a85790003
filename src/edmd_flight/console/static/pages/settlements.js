// The frozen settlements.

import { freezeButton } from "../actions/freeze.js";
import { h } from "../core/dom.js";
import { t } from "../core/language.js";
import { number, quantity } from "../core/numbers.js";
import { href } from "../core/routes.js";
import { dateTime, span } from "../core/time.js";
import * as words from "../core/words.js";
import { listPanel } from "../widgets/panel.js";
import { page } from "../widgets/shell.js";
import { column, numberColumn, textColumn } from "../widgets/table.js";

export function settlementsPage() {
  const perTotal = (cell) => (row) => row.totals.map((total) => h("div", cell(total)));
  const list = listPanel({
    title: t("Newest first"),
    method: "ListSettlements",
    field: "settlements",
    empty: t("No settlement has been frozen."),
    columns: [
      textColumn(t("Name"), (row) => h("a", { href: href("settlement", row.name) }, row.name)),
      column(t("Period"), span),
      column(
        t("Sparte"),
        perTotal((each) => `${words.sparte(each.sparte)}, ${words.direction(each.direction)}`),
      ),
      numberColumn(t("Quantity"), perTotal((each) => quantity(each.total_kwh, each.unit))),
      numberColumn(t("Blocked"), perTotal((each) => number(each.blocked_count))),
      column(t("Frozen"), (row) => dateTime(row.frozen_at)),
      textColumn(t("By"), (row) => row.actor),
    ],
  });
  return page({ title: t("Settlements"), tools: freezeButton() }, list);
}
