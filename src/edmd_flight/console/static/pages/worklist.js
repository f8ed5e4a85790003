// What cannot be billed, the most energy first.

import { t } from "../core/language.js";
import { estimate, number } from "../core/numbers.js";
import { route } from "../core/routes.js";
import {
  addDays,
  dateTime,
  DAY_MS,
  dayOf,
  daysOf,
  duration,
  lengthOf,
  millis,
  span,
} from "../core/time.js";
import * as words from "../core/words.js";
import { queryChoice } from "../widgets/fields.js";
import { locationLink, shortfallBadge } from "../widgets/marks.js";
import { listPanel } from "../widgets/panel.js";
import { page } from "../widgets/shell.js";
import { column, numberColumn } from "../widgets/table.js";
import { freshness, surveyed } from "./survey.js";

const LONGEST_VIEW_MS = 31 * DAY_MS;

export function worklistPage() {
  const all = ["", t("All")];
  const tools = [
    freshness(),
    queryChoice("cause", t("Cause"), [all, ...words.shortfall.choices]),
    queryChoice("sparte", t("Sparte"), [all, ...words.sparte.choices]),
  ];
  const ask = () => ({ cause: route().query.cause, sparte: route().query.sparte });
  const list = worklistPanel({ title: t("The most energy first"), pageSize: 50, ask });
  return page({ title: t("Worklist"), tools }, list);
}

export function worklistPanel(options) {
  const link = ({ malo_id, sparte, direction, ...item }) =>
    locationLink(malo_id, { sparte, direction, ...viewOf(item) });
  return listPanel({
    method: "ListWorkItems",
    field: "work_items",
    prepare: surveyed,
    empty: t("Nothing is missing, doubtful or unconfirmed."),
    columns: [
      column(t("Location"), link),
      column(t("Cause"), (item) => shortfallBadge(item.cause)),
      column(
        t("Sparte"),
        (item) => `${words.sparte(item.sparte)}, ${words.direction(item.direction)}`,
      ),
      column(
        t("Time"),
        (item) =>
          item.cause === "SILENT"
            ? t("since {time}", { time: dateTime(item.dtm_from) })
            : span(item),
      ),
      numberColumn(t("Stretches"), (item) => number(item.stretch_count)),
      numberColumn(t("Duration"), (item) => duration(item.duration_secs * 1000)),
      numberColumn(t("At stake, estimated"), (item) => estimate(item.at_stake_kwh, item.unit)),
    ],
    ...options,
  });
}

/** The days on which the location's page shows the item, with a value on either side of a gap. */
function viewOf(item) {
  const longest = { dtm_from: item.longest_from, dtm_to: item.longest_to };
  const stretch = lengthOf(item) > LONGEST_VIEW_MS ? longest : item;
  const [at, first] = [millis(item.longest_from), dayOf(stretch.dtm_from)];
  if (lengthOf(stretch) > LONGEST_VIEW_MS) {
    return { from: addDays(first, -7), to: addDays(first, 6), at };
  }
  if (item.cause === "SILENT") return { ...daysOf(stretch), from: addDays(first, -7), at };
  if (item.cause !== "GAP") return { ...daysOf(stretch), at };
  return { from: dayOf(millis(stretch.dtm_from) - 1), to: dayOf(stretch.dtm_to), at };
}
