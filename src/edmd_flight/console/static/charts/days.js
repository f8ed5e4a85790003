// The portfolio day by day: a bar for each, divided by how its locations stand.

import { fill, h } from "../core/dom.js";
import { t } from "../core/language.js";
import { number, percent } from "../core/numbers.js";
import { date, weekday } from "../core/time.js";
import * as words from "../core/words.js";
import { swatch } from "../widgets/marks.js";
import { column, numberColumn, table } from "../widgets/table.js";

const MAX_LABELS = 35;
const STATES = words.dayState.choices;

export function daysChart(days) {
  const most = Math.max(...days.map((day) => day.expected_count), 1);
  const every = days.length > MAX_LABELS ? Math.ceil(days.length / 10) : 1;
  const line = h("p.readout");
  const bar = (day, index) =>
    h(
      "div.day",
      { onmouseenter: () => fill(line, summary(day)) },
      every === 1 && h("span.count", lacking(day) > 0 && number(lacking(day))),
      h("div.pile", STATES.map(([state]) => share(state, countOf(day, state) / most))),
      h(
        every > 1 ? "span.label.sparse" : "span.label",
        index % every === 0 && date(day.day).slice(0, 6),
      ),
    );
  const legend = h("p.legend", STATES.map(([state, name]) => swatch(state, name)));
  const bars = h(
    "div.days",
    { "aria-hidden": "true", onmouseleave: () => fill(line, hint) },
    days.map(bar),
  );
  const hint = every === 1 && t("The numbers count locations that are incomplete or blocked.");
  return [
    h("figure.chart", h("div.caption", legend, fill(line, hint)), bars),
    h("details", h("summary", t("As a table")), h("div.bounded", daysTable(days))),
  ];
}

function countOf(day, state) {
  return day[`${state.toLowerCase()}_count`];
}

function lacking(day) {
  return day.incomplete_count + day.blocked_count;
}

function share(state, part) {
  return part > 0 && h("div", { "data-kind": state, style: { height: `${100 * part}%` } });
}

function summary(day) {
  return [
    h("span", `${weekday(day.day)} ${date(day.day)}`),
    h("strong", `${t("Received")} ${percent(day.received_pct)}`),
    STATES.map(([state]) => countOf(day, state) > 0 && swatch(state, number(countOf(day, state)))),
  ];
}

function daysTable(days) {
  return table([
    column(t("Day"), (day) => date(day.day)),
    numberColumn(t("Expected"), (day) => number(day.expected_count)),
    ...STATES.map(([state, name]) => numberColumn(name, (day) => number(countOf(day, state)))),
    numberColumn(t("Received"), (day) => percent(day.received_pct)),
  ], days);
}
