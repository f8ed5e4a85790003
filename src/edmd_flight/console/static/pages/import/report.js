// How a file was read, and what it changes.

import { h } from "../../core/dom.js";
import { Failure } from "../../core/failure.js";
import { t } from "../../core/language.js";
import { number, quantity } from "../../core/numbers.js";
import { daysOf, span } from "../../core/time.js";
import { badge, locationLink } from "../../widgets/marks.js";
import { problemsView, receiptView } from "../../widgets/receipt.js";
import { failed, notice } from "../../widgets/states.js";
import { column, facts, numberColumn, table, unlisted } from "../../widgets/table.js";

const STAMPS = { start: t("Start"), end: t("End"), "start and end": t("Start and end") };

export function reportView(report, isTrial, inOwnWords) {
  const read = report.spreadsheet ?? report.mscons;
  const receipts = Object.values(report.receipts);
  const problems = receipts.flatMap((receipt) => receipt.problems);
  const section = (title, ...content) => h("div", h("h4", title), content);
  return h(
    "article.report",
    h("h3", report.name, verdict(report, isTrial)),
    report.error && failed(new Failure(report.error.reason, inOwnWords(report.error.message))),
    h(
      "div.columns",
      read && section(t("Read as"), report.mscons ? msconsFacts(read) : spreadsheetFacts(read)),
      report.records && section(t("Read as"), recordFacts(report)),
      receipts.length > 0 && section(t("Receipt"), receipts.map(receiptView)),
    ),
    [...report.warnings, ...(read ?? report.records)?.notes ?? []].map((text) =>
      notice(inOwnWords(text))
    ),
    report.records && report.dropped_rows.length > 0 && section(t("Dropped"), droppedView(report)),
    read?.series.length > 0 && section(t("Series"), seriesView(read, isTrial)),
    report.replaced.length > 0 &&
      section(t("Values that are replaced"), differences(report.replaced, t("Before"), t("After"))),
    report.amount_differences.length > 0 &&
      section(
        t("Amounts that differ from their Lastgang"),
        differences(report.amount_differences, t("Quantity"), t("Lastgang")),
      ),
    problems.length > 0 &&
      h("details", h("summary", t("Findings")), problemsView(problems, isTrial)),
  );
}

function verdict({ error, replayed, complete }, isTrial) {
  if (error) return badge("bad", t("Refused"));
  if (replayed) return badge("plain", t("Imported before"));
  return [
    isTrial ? badge("plain", t("Preview: nothing is stored yet")) : badge("good", t("Stored")),
    !complete && badge("warning", t("Some rows are dropped")),
  ];
}

function spreadsheetFacts(read) {
  return facts(
    [t("Format"), read.format],
    [t("Times"), read.time_columns.join(", ")],
    [t("A row's time is"), `${STAMPS[read.stamp] ?? read.stamp}, ${read.zone}`],
    [t("Values"), read.value_columns.join(", ")],
    [t("Unit in the file"), [...new Set(read.series.map((each) => each.unit_in_file))].join(", ")],
    read.ignored_columns.length > 0 && [t("Not read"), read.ignored_columns.join(", ")],
  );
}

function recordFacts({ records, master_data, register_states }) {
  return facts(
    [t("Format"), records.format],
    ...Object.entries(records.columns),
    records.ignored_columns.length > 0 && [t("Not read"), records.ignored_columns.join(", ")],
    master_data && [t("Locations that change"), number(master_data.changed_locations)],
    register_states && [t("New"), number(register_states.inserted)],
    register_states && [t("Replacing another value"), number(register_states.updated)],
    register_states && [t("Dropped"), number(register_states.dropped)],
  );
}

function droppedView({ dropped_rows }) {
  const columns = [column(t("Row"), (row) => row.row), column(t("Reason"), (row) => row.message)];
  return table(columns, dropped_rows);
}

function msconsFacts(read) {
  return facts(
    [t("Format"), `MSCONS ${read.versions.join(", ")}`],
    [t("Sender"), read.senders.join(", ")],
    ...Object.entries(read.messages).map((
      [pid, count],
    ) => [t("Messages of PID {pid}", { pid }), number(count)]),
    read.state_count > 0 && [t("Register states"), number(read.state_count)],
    read.cancels.length > 0 && [t("Cancels"), read.cancels.join(", ")],
  );
}

function seriesColumns(isTrial) {
  return [
    column(t("Location"), (row) => isTrial ? row.malo_id : locationLink(row.malo_id, daysOf(row))),
    column(t("Register"), (row) => row.obis_code),
    column(t("Time"), span),
    numberColumn(t("Intervals"), (row) => number(row.count)),
  ];
}

function seriesView({ series, series_count }, isTrial) {
  const total = numberColumn(t("Quantity"), (row) => quantity(row.total, row.unit));
  return h(
    "div.bounded",
    table([...seriesColumns(isTrial), total], series),
    unlisted(series, series_count),
  );
}

function differences(rows, name, otherName) {
  return table([
    ...seriesColumns(false),
    numberColumn(name, (row) => quantity(row.total, row.unit)),
    numberColumn(otherName, (row) => quantity(row.other_total, row.unit)),
  ], rows);
}
