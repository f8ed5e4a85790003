// One frozen settlement, and how things differ from it now.

import { totalsView } from "../actions/freeze.js";
import { call } from "../core/api.js";
import { h } from "../core/dom.js";
import { t } from "../core/language.js";
import { difference, number, quantity } from "../core/numbers.js";
import { dateTime, daysOf, span } from "../core/time.js";
import * as words from "../core/words.js";
import { badge, locationLink } from "../widgets/marks.js";
import { card, listPanel, loaded } from "../widgets/panel.js";
import { page } from "../widgets/shell.js";
import { column, facts, numberColumn } from "../widgets/table.js";

export function settlementPage(name) {
  const load = () => call("GetSettlement", { name });
  const content = loaded({ load, show: ({ settlement }) => view(settlement) });
  return page({ title: name, kind: t("Settlement") }, content);
}

function view(settlement) {
  const about = facts(
    [t("Period"), span(settlement)],
    [t("As known at"), dateTime(settlement.as_of)],
    [t("Locations"), settlement.location_count ? number(settlement.location_count) : t("All")],
    [t("By"), settlement.actor],
    ["SHA-256", h("code", settlement.digest)],
  );
  const totals = card({ title: t("Totals") }, totalsView(settlement));
  return h(
    "div.stack",
    h("div.columns", card({ title: t("Frozen") }, about), totals),
    diffPanel(settlement),
  );
}

function diffPanel({ name, as_of, ...settlement }) {
  const then = { ...daysOf(settlement), as_of };
  const link = ({ malo_id, sparte, direction }) =>
    locationLink(malo_id, { ...then, sparte, direction });
  return listPanel({
    title: t("What has changed since"),
    method: "DiffSettlement",
    field: "differences",
    pageSize: 100,
    ask: () => ({ name }),
    empty: t("Nothing. Freezing it again would give the same lines."),
    columns: [
      column(t("Location"), link),
      column(
        t("Sparte"),
        (row) => `${words.sparte(row.sparte)}, ${words.direction(row.direction)}`,
      ),
      numberColumn(t("Frozen"), (row) => quantity(row.frozen_kwh, row.unit)),
      numberColumn(t("Now"), (row) => quantity(row.current_kwh, row.unit)),
      numberColumn(t("Difference"), (row) => h("strong", difference(row.delta_kwh, row.unit))),
      column(
        t("What differs"),
        (row) => row.causes.map((cause) => badge("plain", words.settlementCause(cause))),
      ),
    ],
  });
}
