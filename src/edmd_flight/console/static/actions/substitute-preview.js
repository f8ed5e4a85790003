// Shows what a dry run would substitute, and what it would leave open.

import { lastgangChart } from "../charts/lastgang.js";
import { call } from "../core/api.js";
import { h } from "../core/dom.js";
import { t } from "../core/language.js";
import { number, quantity, sum } from "../core/numbers.js";
import { HOUR_MS, lengthOf, millis, rfc3339, span } from "../core/time.js";
import * as words from "../core/words.js";
import { empty, notice } from "../widgets/states.js";
import { column, numberColumn, table, textColumn } from "../widgets/table.js";

const CONTEXT_MS = 6 * HOUR_MS;
const MAX_LISTED = 700;
const TARIFF_CODE = /^1-.*\.[1-9]\d*$/;

export async function substitutePreview(about, result) {
  const { intervals, locations, left_out, methods_applied, method_requested } = result;
  if (!intervals.length && !left_out.length) return empty(t("There is no gap in this time."));
  const open = left_out.length > 0 && [h("h3", t("Stays open")), leftOut(left_out)];
  if (!intervals.length) return [empty(t("Nothing can be substituted in this time.")), open];
  const hasFallback = method_requested !== "MARKET_RULE" &&
    methods_applied.some((method) => method !== method_requested);
  const slots = intervals.length <= MAX_LISTED && billedSlots(about, result);
  return [
    filled(locations),
    hasFallback &&
    notice(t("Where the chosen method has nothing to go on, another takes its place.")),
    locations.some((location) => location.needs_acceptance) && notice(
      t("With nothing to go on, zeros are stored. They block the bill until they are accepted."),
    ),
    open,
    slots && await inContext(about, slots),
    intervals.length <= MAX_LISTED && listed(about, intervals),
  ];
}

function filled(locations) {
  return table([
    column(t("Location"), whose),
    textColumn(t("Method"), (row) => [
      row.methods.map(words.method).join(", "),
      row.is_scaled && h("small", t("Scaled to a known amount")),
    ]),
    numberColumn(t("Intervals"), (row) => number(row.interval_count)),
    numberColumn(
      t("Quantity"),
      (row) => quantity(row.quantity_kwh, row.sparte === "WASSER" ? "M3" : "KWH"),
    ),
  ], locations);
}

function leftOut(rows) {
  return table([
    column(t("Location"), whose),
    column(t("Time"), span),
    textColumn(t("Cause"), (row) => words.leftOut(row.reason)),
  ], rows);
}

function whose({ malo_id, direction }) {
  return [malo_id, h("small", words.direction(direction))];
}

/**
 * The substitutes of the total, or else those of the tariffs added up by slot. Null unless they are
 * the whole Lastgang of their time: not at a MeLo, in another direction or in one tariff alone.
 */
function billedSlots({ malo_id, direction, obis_codes }, result) {
  const [location, ...others] = result.locations;
  const totals = result.intervals.filter(({ obis_code }) => !TARIFF_CODE.test(obis_code));
  const intervals = totals.length ? totals : result.intervals;
  const codes = new Set(intervals.map(({ obis_code }) => obis_code));
  const isWhole = !others.length && location.direction === direction &&
    intervals.every((interval) => interval.malo_id === malo_id) &&
    (totals.length || obis_codes.every((code) => codes.has(code) || !TARIFF_CODE.test(code))) &&
    Number(sum(intervals.map(({ value }) => value))) === Number(location.quantity_kwh);
  if (!isWhole) return null;
  const slots = new Map();
  for (const { dtm_from, dtm_to, value } of intervals) {
    slots.set(dtm_from, {
      dtm_from,
      dtm_to,
      value: sum([slots.get(dtm_from)?.value ?? "0", value]),
    });
  }
  return [...slots.values()];
}

/** Draws the substitutes among the values around them, unless they lie too far apart for that. */
async function inContext({ malo_id, sparte, direction }, intervals) {
  const [from, to] = [millis(intervals[0].dtm_from), millis(intervals.at(-1).dtm_to)];
  const margin = Math.max(CONTEXT_MS, to - from);
  const range = { dtm_from: rfc3339(from - margin), dtm_to: rfc3339(to + margin) };
  const chart = await call("GetLastgangChart", {
    malo_id,
    sparte,
    direction,
    ...range,
    max_buckets: 3000,
  });
  if (chart.bucket_secs * 1000 > lengthOf(intervals[0])) return null;
  const proposed = intervals.map((interval) => {
    const power = (interval.value * HOUR_MS / lengthOf(interval)).toFixed(6);
    const figures = {
      min_kw: power,
      max_kw: power,
      total_kwh: interval.value,
      coverage_pct: "100",
    };
    return { ...interval, ...figures, quality: "SUBSTITUTED" };
  });
  const starts = new Set(proposed.map(({ dtm_from }) => dtm_from));
  const buckets = [...chart.buckets.filter(({ dtm_from }) => !starts.has(dtm_from)), ...proposed];
  buckets.sort((one, other) => millis(one.dtm_from) - millis(other.dtm_from));
  return lastgangChart({ ...chart, buckets });
}

function listed({ malo_id, unit }, intervals) {
  const columns = [
    column(t("Time"), span),
    column(
      t("Register"),
      (row) => [row.obis_code, row.malo_id !== malo_id && h("small", row.malo_id)],
    ),
    column(t("Method"), (row) => words.method(row.method)),
    numberColumn(t("Quantity"), (row) => quantity(row.value, unit)),
  ];
  return h("details", h("summary", t("As a table")), h("div.bounded", table(columns, intervals)));
}
