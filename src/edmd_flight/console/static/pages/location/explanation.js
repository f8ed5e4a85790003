// Where the billing figures come from, and what was left out of them.

import { h } from "../../core/dom.js";
import { t } from "../../core/language.js";
import { number, quantity } from "../../core/numbers.js";
import { span } from "../../core/time.js";
import * as words from "../../core/words.js";
import { deliveryLink, locationLink, qualityMark, substitutionNote } from "../../widgets/marks.js";
import { panel } from "../../widgets/panel.js";
import { periodQuery } from "../../widgets/period.js";
import { empty } from "../../widgets/states.js";
import { column, numberColumn, table, textColumn } from "../../widgets/table.js";
import { substitutedGaps } from "./substituted-gaps.js";
import { explain, zoomLink } from "./view.js";

export function explanationPanel(view) {
  return panel({
    title: t("How the figures come about"),
    ask: () => view.request,
    load: explain,
    show: (explanation, request) =>
      explanation?.total.length || explanation?.left_out.length
        ? tables(explanation, request)
        : empty(t("There are no values in this period.")),
  });
}

function tables(explanation, request) {
  const { billing_period: { unit }, total, ht, nt, peak, left_out, formulas } = explanation;
  const origin = ({ kind, portion }) => [
    words.origin(kind),
    portion !== "WHOLE" && h("small", words.portion(portion)),
  ];
  const entries = (rows, name) => h("div.bounded", table(columns(name, unit), rows));
  const more = (title, rows, content) =>
    rows.length > 0 && h("details", h("summary", title), content);
  const terms = formulas.flatMap((formula) =>
    formula.terms.map((term) => ({ ...formula, ...term }))
  );
  return [
    total.length ? entries(total, origin) : empty(t("No value of this period is billable.")),
    more(t("Substitutes"), explanation.substitutes, substitutedGaps(explanation)),
    more(t("Formula"), terms, termsView(terms, unit, request)),
    more(t("High tariff"), ht, entries(ht, origin)),
    more(t("Low tariff"), nt, entries(nt, origin)),
    more(t("Peak"), peak, entries(peak, origin)),
    more(t("Left out"), left_out, entries(left_out, (row) => words.omission(row.cause))),
  ];
}

function columns(name, unit) {
  return [
    column(t("Kind"), (row) => deliveryLink(row.values.delivery_id, name(row))),
    column(t("Register"), ({ values }) => values.obis_code),
    column(t("Time"), ({ values }) => zoomLink(values)),
    column(t("Quality"), ({ values }) => qualityMark(values.quality)),
    textColumn(t("By"), ({ values }) => [
      [values.sender_mp_id ?? values.actor, values.document_number].filter(Boolean).join(" · "),
      h("small", values.reason),
      substitutionNote(values),
    ]),
    numberColumn(t("Intervals"), ({ values }) => number(values.interval_count)),
    numberColumn(t("Quantity"), ({ values }) => quantity(values.quantity_kwh, unit)),
  ];
}

function termsView(terms, unit, request) {
  const query = { ...periodQuery(request), as_of: request.as_of };
  return table([
    column(t("Formula"), (term) => term.rule),
    column(t("Time"), span),
    column(
      t("Location"),
      ({ malo_id, direction }) => malo_id && locationLink(malo_id, { ...query, direction }),
    ),
    column(t("Direction"), (term) => words.direction(term.direction)),
    numberColumn(t("Quantity"), (term) => quantity(term.quantity_kwh, unit)),
  ], terms);
}
