// How the substitutes in a billing period were formed: their reference days, and their scaling.

import { h } from "../../core/dom.js";
import { t } from "../../core/language.js";
import { NOTHING, number, quantity } from "../../core/numbers.js";
import { addDays, date, span } from "../../core/time.js";
import { substitutionNote } from "../../widgets/marks.js";
import { column, numberColumn, table, textColumn, unlisted } from "../../widgets/table.js";
import { zoomLink } from "./view.js";

export function substitutedGaps({ billing_period, substitutes, substitute_count }) {
  const { malo_id, unit } = billing_period;
  const register = (row) => [row.obis_code, row.malo_id !== malo_id && h("small", row.malo_id)];
  const scaledTo = ({ scaling }) =>
    scaling
      ? [
        register(scaling),
        h("small", span(scaling)),
        scaling.factor && h("small", t("Factor {factor}", { factor: number(scaling.factor) })),
      ]
      : NOTHING;
  const billed = ({ quantity_kwh, stored_kwh }) => [
    quantity(quantity_kwh, unit),
    stored_kwh !== quantity_kwh &&
    h("small", t("Stored: {quantity}", { quantity: quantity(stored_kwh, unit) })),
  ];
  const columns = [
    column(t("Time"), (row) => [zoomLink(row), h("small", register(row))]),
    textColumn(t("Reason"), (row) => [row.reason, substitutionNote(row)]),
    textColumn(t("Reference days"), references),
    column(t("Scaled to"), scaledTo),
    numberColumn(t("Quantity"), billed),
  ];
  return [h("div.bounded", table(columns, substitutes)), unlisted(substitutes, substitute_count)];
}

function references({ reference_days, level_factor }) {
  if (!level_factor) return t("Not recorded");
  return [
    inRanges(reference_days) || NOTHING,
    Number(level_factor) !== 1 &&
    h("small", t("Level × {factor}", { factor: number(level_factor) })),
  ];
}

/** Sorted days as text, with each run of consecutive ones as a range. */
function inRanges(days) {
  const ranges = [];
  for (const day of days) {
    if (ranges.at(-1)?.[1] === addDays(day, -1)) ranges.at(-1)[1] = day;
    else ranges.push([day, day]);
  }
  return ranges.map((ends) => [...new Set(ends)].map(date).join("–")).join(", ");
}
