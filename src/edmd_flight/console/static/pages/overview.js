// The morning's page: how complete the portfolio is, what to do first, and what has arrived.

import { daysChart } from "../charts/days.js";
import { archiveStatus } from "../core/api.js";
import { h } from "../core/dom.js";
import { t } from "../core/language.js";
import { bytes, estimate, number, sum } from "../core/numbers.js";
import { href } from "../core/routes.js";
import { dateTime, daysBetween, today } from "../core/time.js";
import * as words from "../core/words.js";
import { loaded, panel } from "../widgets/panel.js";
import { daysUpTo, period, periodPicker } from "../widgets/period.js";
import { page } from "../widgets/shell.js";
import { empty } from "../widgets/states.js";
import { facts, figures } from "../widgets/table.js";
import { deliveriesPanel } from "./deliveries.js";
import { freshness, loadOverview } from "./survey.js";
import { worklistPanel } from "./worklist.js";

const FEWEST_DAYS = 7;
const USUAL_DAYS = 28;

export function overviewPage() {
  const all = (name) => h("a", { href: href(name) }, t("Show all"));
  const recent = {
    title: t("Recent deliveries"),
    tools: all("deliveries"),
    pageSize: 5,
    more: false,
  };
  return page(
    { title: t("Overview"), tools: freshness() },
    loaded({ load: loadOverview, show: workTotals }),
    loaded({ frame: true, load: loadOverview, show: completenessPanel }),
    worklistPanel({ title: t("Worklist"), tools: all("worklist"), pageSize: 8, more: false }),
    h(
      "div.columns",
      deliveriesPanel(recent),
      panel({ title: t("Tiers"), load: archiveStatus, show: tiers }),
    ),
  );
}

function workTotals({ totals }) {
  return figures(...words.shortfall.choices.map(([cause, name]) => {
    const own = totals.filter((total) => total.cause === cause);
    const count = own.reduce((items, total) => items + total.item_count, 0);
    const stakes = [...Map.groupBy(own, (total) => total.unit)]
      .map(([unit, ofUnit]) => estimate(sum(ofUnit.map((total) => total.at_stake_kwh)), unit));
    const link = h("a", {
      href: href("worklist", "", { cause }),
      "aria-label": `${name}: ${count}`,
    }, number(count));
    return [
      name,
      link,
      count ? t("about {quantity} at stake", { quantity: stakes.join(", ") }) : t("None"),
    ];
  }));
}

/** It ends with the present, unless all values are so old that this would show none. */
function completenessPanel({ first_received_day, last_received_day }) {
  const isOld = daysBetween(last_received_day ?? today(), today()) >= USUAL_DAYS;
  const last = isOld ? last_received_day : today();
  const known = daysBetween(first_received_day ?? last, last) + 1;
  const usual = daysUpTo(last, Math.max(FEWEST_DAYS, Math.min(known, USUAL_DAYS)));
  return panel({
    title: t("Completeness by day"),
    tools: periodPicker(usual),
    ask: () => period(usual),
    load: loadOverview,
    show: ({ days }) =>
      days.some((day) => day.expected_count) ? daysChart(days) : empty(
        t("No values are expected in this period."),
        " ",
        h("a", { href: href("import") }, t("Import a file")),
      ),
  });
}

function tiers(status) {
  return facts(
    [t("Values in PostgreSQL"), number(status.hot_rows)],
    [t("Of these, due for the archive"), number(status.due_rows)],
    [t("Values in the archive"), number(status.cold_rows)],
    [t("Superseded values in the archive"), number(status.cold_superseded_rows)],
    [t("Files"), `${number(status.cold_files)} · ${bytes(status.cold_bytes)}`],
    [t("Archived up to"), dateTime(status.watermark)],
    [
      t("Last maintenance"),
      status.enabled ? dateTime(status.last_cycle_at) : t("Archiving is off"),
    ],
  );
}
