// Orders a reading of a location's meter.

import { t } from "../core/language.js";
import { caller } from "../core/session.js";
import { date, today } from "../core/time.js";
import * as words from "../core/words.js";
import { choiceField, dayField, reasonField } from "../widgets/fields.js";
import { notice } from "../widgets/states.js";
import { facts } from "../widgets/table.js";
import { commandButton } from "./dialog.js";

export function orderButton({ malo_id, sparte }) {
  const ownRole = caller.roles.find((role) => role !== "admin")?.toUpperCase();
  return commandButton({ label: t("Order a reading"), needs: "write-reading-order" }, () => ({
    method: "CreateReadingOrder",
    title: t("Order a reading"),
    subject: malo_id,
    fields: [
      choiceField("anlass", t("Occasion"), words.anlass.choices),
      choiceField("auftraggeber_rolle", t("Ordered as"), words.marketRole.choices, ownRole),
      dayField("geplant_am", t("Planned for"), today()),
      reasonField("notiz"),
    ],
    request: (values) => ({ malo_id, sparte, ...values }),
    preview: ({ order, created }) => [
      facts(
        [t("Occasion"), words.anlass(order.anlass)],
        [t("Planned for"), date(order.geplant_am)],
        [t("Due by"), date(order.ausfuehrt_bis)],
      ),
      !created && notice(t("This reading has been ordered already.")),
    ],
    isIdle: (result) => !result.created,
    done: () => t("The reading is ordered."),
  }));
}
