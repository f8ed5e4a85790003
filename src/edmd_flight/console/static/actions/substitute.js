// Fills the gaps of a register with Ersatzwerte.

import { lastgangChart } from "../charts/lastgang.js";
import { call } from "../core/api.js";
import { h } from "../core/dom.js";
import { t } from "../core/language.js";
import { number, quantity, sum } from "../core/numbers.js";
import { HOUR_MS, lengthOf, millis, rfc3339, span } from "../core/time.js";
import * as words from "../core/words.js";
import { choiceField, instantField, reasonField } from "../widgets/fields.js";
import { empty, notice } from "../widgets/states.js";
import { column, facts, numberColumn, table } from "../widgets/table.js";
import { commandButton } from "./dialog.js";

const CONTEXT_MS = 6 * HOUR_MS;
const MAX_LISTED = 700;

/** `about` says which location, and `stretch` is the time that the form starts with. */
export function substituteButton(about, stretch, obstacle) {
  const { malo_id, obis_codes, unit } = about;
  obstacle ||= !obis_codes.length && t("This location has no values of its own.");
  return commandButton({ label: t("Substitute"), needs: "write-timeseries", obstacle }, () => ({
    method: "SubstituteReadings",
    title: t("Substitute a gap"),
    subject: malo_id,
    fields: [
      instantField("gap_from", t("From"), stretch.dtm_from),
      instantField("gap_to", t("To"), stretch.dtm_to),
      choiceField(
        "obis_code",
        t("Register"),
        obis_codes.map((code) => [code, code || t("Unlabelled")]),
      ),
      choiceField("method", t("Method"), words.method.choices),
      reasonField(),
    ],
    request: (values) => ({ malo_id, ...values, obis_code: values.obis_code ?? "" }),
    async preview({ intervals, methods_applied, method_requested }) {
      if (!intervals.length) return empty(t("There is no gap in this time."));
      return [
        facts(
          [t("Intervals"), number(intervals.length)],
          [t("Quantity"), quantity(sum(intervals.map(({ value }) => value)), unit)],
          [t("Method"), methods_applied.map(words.method).join(", ")],
        ),
        methods_applied.some((method) => method !== method_requested) &&
        notice(t("Where the chosen method has nothing to go on, another takes its place.")),
        intervals.length <= MAX_LISTED &&
        [await inContext(about, intervals), listed(intervals, unit)],
      ];
    },
    isIdle: (result) => !result.intervals.length,
    done: ({ intervals }) => t("Substitutes stored: {count}.", { count: number(intervals.length) }),
  }));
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

function listed(intervals, unit) {
  const columns = [
    column(t("Time"), span),
    column(t("Method"), (row) => words.method(row.method)),
    numberColumn(t("Quantity"), (row) => quantity(row.value, unit)),
  ];
  return h("details", h("summary", t("As a table")), h("div.bounded", table(columns, intervals)));
}
