// Freezes the portfolio's quantities of a period under a name.

import { t } from "../core/language.js";
import { number, quantity } from "../core/numbers.js";
import { today } from "../core/time.js";
import * as words from "../core/words.js";
import { dayField, textField } from "../widgets/fields.js";
import { monthOf } from "../widgets/period.js";
import { empty, notice } from "../widgets/states.js";
import { column, numberColumn, table } from "../widgets/table.js";
import { commandButton } from "./dialog.js";

export function freezeButton() {
  const { period_from, period_to } = monthOf(today(), -1);
  return commandButton({ label: t("Freeze a settlement"), needs: "write-timeseries" }, () => ({
    method: "FreezeSettlement",
    title: t("Freeze a settlement"),
    fields: [
      textField("name", t("Name"), { required: true, placeholder: period_from.slice(0, 7) }),
      dayField("period_from", t("From"), period_from),
      dayField("period_to", t("To"), period_to),
    ],
    request: (values) => values,
    preview: ({ settlement, already_frozen }) => [
      totalsView(settlement),
      notice(already_frozen ? t("It is frozen already.") : t("A frozen settlement never changes.")),
    ],
    isIdle: (result) => result.already_frozen,
    done: () => t("The settlement is frozen."),
  }));
}

export function totalsView({ totals }) {
  if (!totals.length) return empty(t("There are no values in this period."));
  return table([
    column(t("Sparte"), (row) => words.sparte(row.sparte)),
    column(t("Direction"), (row) => words.direction(row.direction)),
    numberColumn(t("Quantity"), (row) => quantity(row.total_kwh, row.unit)),
    numberColumn(t("Lines"), (row) => number(row.line_count)),
    numberColumn(t("Blocked"), (row) => number(row.blocked_count)),
  ], totals);
}
