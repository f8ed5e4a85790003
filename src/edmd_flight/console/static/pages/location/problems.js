// What keeps the period from being billed, each with the action that clears it.

import { substituteButton } from "../../actions/substitute.js";
import { acceptAllButton, acceptButton, correctButton } from "../../actions/values.js";
import { call } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { t } from "../../core/language.js";
import { quantity } from "../../core/numbers.js";
import { duration, lengthOf, millis } from "../../core/time.js";
import * as words from "../../core/words.js";
import { shortfallBadge } from "../../widgets/marks.js";
import { panel } from "../../widgets/panel.js";
import { empty } from "../../widgets/states.js";
import { actionColumn, column, numberColumn, table, unlisted } from "../../widgets/table.js";
import { explain, rangeOf, zoomLink } from "./view.js";

export function problemsPanel(view) {
  return panel({
    title: t("Needs attention"),
    ask: () => view.request,
    load: (request) => Promise.all([call("GetLocationCompleteness", request), explain(request)]),
    show([completeness, explanation]) {
      const { shortfalls, shortfall_count } = completeness;
      const { blocks = [], block_count = 0 } = explanation ?? {};
      // The explanation names each doubtful value, which can be corrected by itself.
      const values = blocks.filter((block) => ["V03", "V04"].includes(block.cause));
      const isOneValue = (each) =>
        each.cause === "DOUBTFUL" &&
        values.some((one) => one.dtm_from === each.dtm_from && one.dtm_to === each.dtm_to);
      const stretches = shortfalls.filter((each) => !isOneValue(each));
      const rows = [...stretches.map((each) => within(view.range, each)), ...values];
      if (!rows.length) {
        return empty(t("Nothing that is due in this period is missing or doubtful."));
      }
      const list = h("div.bounded", table(columns(view, completeness), rows));
      return [list, unlisted([...shortfalls, ...blocks], shortfall_count + block_count)];
    },
  });
}

function within(range, shortfall) {
  const from = Math.max(millis(range.dtm_from), millis(shortfall.dtm_from));
  const to = Math.min(millis(range.dtm_to), millis(shortfall.dtm_to));
  return { ...shortfall, ...rangeOf(from, to) };
}

function columns(view, about) {
  const isValue = (row) => "value" in row;

  function actions(row) {
    if (["GAP", "SILENT"].includes(row.cause)) return substituteButton(about, row, view.obstacle);
    if (row.cause === "UNCONFIRMED") return null;
    if (row.cause === "PROVISIONAL") {
      return [substituteButton, acceptAllButton].map((make) => make(about, row, view.obstacle));
    }
    if (!isValue(row)) return acceptAllButton(about, row, view.obstacle);
    const reading = { ...row, unit: about.unit };
    return row.malo_id &&
      [correctButton(reading, view.obstacle), acceptButton(reading, view.obstacle)];
  }
  return [
    column(
      t("Cause"),
      (row) =>
        isValue(row)
          ? shortfallBadge("DOUBTFUL", words.finding(row.cause))
          : shortfallBadge(row.cause),
    ),
    column(t("Time"), zoomLink),
    numberColumn(t("Duration"), (row) => duration(lengthOf(row))),
    numberColumn(t("Value"), (row) => quantity(row.value, about.unit)),
    actionColumn(actions),
  ];
}
