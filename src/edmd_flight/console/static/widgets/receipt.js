// What became of a delivery's intervals, or what would.

import { h } from "../core/dom.js";
import { t } from "../core/language.js";
import { number } from "../core/numbers.js";
import { dateTime, dayOf, millis } from "../core/time.js";
import * as words from "../core/words.js";
import { gradeCounts, locationLink } from "./marks.js";
import { notice } from "./states.js";
import { column, facts, table } from "./table.js";

export function receiptView(receipt) {
  const counts = [
    [t("New"), receipt.inserted],
    [t("Replacing another value"), receipt.superseded],
    [t("Unchanged"), receipt.unchanged],
    [t("Stored, but outranked"), receipt.shadowed],
    [t("Dropped"), receipt.dropped],
    [t("Corrections displaced"), receipt.displaced_corrections],
    ...Object.entries(receipt.findings).map(([rule, count]) => [findingName(rule), count]),
  ];
  return [
    facts(
      [t("Intervals"), number(receipt.received)],
      ...counts.map(([name, count]) => count > 0 && [name, number(count)]),
      [t("Series by grade"), gradeCounts(receipt.grades)],
    ),
    receipt.warnings.map((warning) => notice(warning)),
  ];
}

/** After a trial, there may be no location to link to. */
export function problemsView(problems, isTrial = false) {
  // A finding may be about the time just before its interval.
  const days = (start) =>
    start && { from: dayOf(millis(start) - 1), to: dayOf(start), at: millis(start) };
  const columns = [
    column(
      t("Location"),
      (row) => isTrial ? row.malo_id : locationLink(row.malo_id, days(row.dtm_from) ?? {}),
    ),
    column(t("Register"), (row) => row.obis_code),
    column(t("Start"), (row) => dateTime(row.dtm_from)),
    column(t("Finding"), (row) => findingName(row.reason)),
  ];
  return h("div.bounded", table(columns, problems));
}

export function findingName(code) {
  return /^V\d\d$/.test(code) ? `${words.finding(code)} (${code})` : words.finding(code);
}
