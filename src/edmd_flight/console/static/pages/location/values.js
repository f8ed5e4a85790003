// One day's values, each of which can be corrected.

import { correctButton } from "../../actions/values.js";
import { readTable } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { t } from "../../core/language.js";
import { live } from "../../core/live.js";
import { quantity } from "../../core/numbers.js";
import { changeQuery } from "../../core/routes.js";
import {
  addDays,
  clock,
  DAY_MS,
  dayOf,
  lengthOf,
  millis,
  rfc3339,
  span,
  startOf,
} from "../../core/time.js";
import { dayField, readFields } from "../../widgets/fields.js";
import { qualityMark } from "../../widgets/marks.js";
import { panel } from "../../widgets/panel.js";
import { empty } from "../../widgets/states.js";
import { actionColumn, column, numberColumn, table } from "../../widgets/table.js";
import { withPresent } from "./view.js";

const COLUMNS = [
  "malo_id",
  "obis_code",
  "sparte",
  "dtm_from",
  "dtm_to",
  "value",
  "unit",
  "quality",
];

export function valuesPanel(view) {
  const day = dayField("day", t("Day"));
  day.element.addEventListener(
    "change",
    () => readFields([day]) && changeQuery({ at: startOf(day.read()) }),
  );
  return panel({
    title: t("Values"),
    tools: live(day.element, () => day.show(dayOf(view.at))),
    ask: () => ({ at: view.at, as_of: view.asOf }),
    load: (request) => withPresent((each) => valuesOn(view.about, each), request),
    show: ([rows, present]) =>
      rows.length || present?.length
        ? list(view, present ? compared(rows, present) : rows)
        : empty(t("No value of its own starts on this day.")),
  });
}

async function valuesOn({ malo_id, sparte }, { at, as_of }) {
  const [from, to] = [dayOf(at), addDays(dayOf(at), 1)].map((day) => rfc3339(startOf(day)));
  const rows = await readTable("meter_reads", {
    malo_ids: [malo_id],
    from,
    to,
    as_of,
    columns: COLUMNS,
  });
  return rows.filter((row) => row.sparte === sparte);
}

/** The intervals of both states, each with its earlier `value` and the one it has `now`. */
function compared(earlier, present) {
  const key = (row) => `${row.obis_code} ${row.dtm_from} ${row.dtm_to}`;
  const rows = new Map(
    present.map((row) => [key(row), { ...row, value: null, quality: null, now: row.value }]),
  );
  for (const row of earlier) rows.set(key(row), { ...row, now: rows.get(key(row))?.now });
  return [...rows.keys()].sort().map((name) => rows.get(name));
}

function list(view, rows) {
  const columns = [
    column(
      t("Time"),
      (row) => lengthOf(row) < DAY_MS ? `${clock(row.dtm_from)} – ${clock(row.dtm_to)}` : span(row),
    ),
    column(t("Register"), (row) => row.obis_code),
    numberColumn(t("Value"), (row) => quantity(row.value, row.unit)),
    column(t("Quality"), (row) => qualityMark(row.quality)),
    view.asOf
      ? numberColumn(
        t("Now"),
        (row) => row.now !== row.value && h("strong", quantity(row.now, row.unit)),
      )
      : actionColumn((row) => correctButton(row)),
  ];
  const element = h("div.bounded", table(columns, rows));
  const isPicked = (row) =>
    view.about.obis_codes.includes(row.obis_code ?? "") && view.at < millis(row.dtm_to);
  markRow(element, Math.max(rows.findIndex(isPicked), 0));
  return element;
}

/** Tab stops at the marked row alone, and the arrow keys move on from there. */
function markRow(element, index) {
  const row = element.querySelector("tbody").rows[index];
  row.ariaCurrent = "true";
  for (const control of element.querySelectorAll("button")) {
    control.tabIndex = row.contains(control) ? 0 : -1;
  }
  element.addEventListener("keydown", (event) => {
    const neighbour =
      { ArrowUp: "previousElementSibling", ArrowDown: "nextElementSibling" }[event.key];
    const control = event.target.closest("tr")?.[neighbour]?.querySelector("button");
    if (!control) return;
    event.preventDefault();
    control.focus();
  });
  const scroller = element.firstElementChild;
  requestAnimationFrame(() => (scroller.scrollTop = row.offsetTop - scroller.clientHeight / 2));
}
