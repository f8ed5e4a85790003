// Takes back a delivery, one of its parts, or an imported file.

import { t } from "../core/language.js";
import { number } from "../core/numbers.js";
import { dateTime, span } from "../core/time.js";
import * as words from "../core/words.js";
import { reasonField } from "../widgets/fields.js";
import { notice } from "../widgets/states.js";
import { facts } from "../widgets/table.js";
import { commandButton } from "./dialog.js";
import { settlementEffects } from "./effects.js";

export function withdrawButton(delivery, part) {
  const { delivery_id, source, recorded_at, actor } = delivery;
  const obstacle = (part ? part.withdrawn_at : delivery.withdrawn) && t("Withdrawn");
  return commandButton({ label: t("Withdraw"), needs: "write-timeseries", obstacle }, () => ({
    method: "WithdrawDelivery",
    title: part ? t("Withdraw one part") : t("Withdraw the whole delivery"),
    subject: [words.source(source), dateTime(recorded_at), part ? span(part) : actor].join(" · "),
    fields: [reasonField()],
    request: (values) => ({ delivery_id, part_id: part?.part_id, ...values }),
    preview: (result) => [
      facts(...movements(result)),
      settlementEffects(result),
      notice(t("A withdrawal cannot be taken back, but the values can be sent again.")),
    ],
    isIdle: (result) => !result.part_ids.length,
    done: () => t("The withdrawal is recorded."),
  }));
}

export function undoImportButton({ import_id, name, undone_at }) {
  const obstacle = undone_at && t("Undone");
  return commandButton({ label: t("Undo"), needs: "write-timeseries", obstacle }, () => ({
    method: "UndoFileImport",
    title: t("Undo an import"),
    subject: name,
    fields: [reasonField()],
    request: (values) => ({ import_id, ...values }),
    preview: (result) =>
      facts(
        ...movements(result),
        result.removed_states > 0 && [t("Register states removed"), number(result.removed_states)],
      ),
    isIdle: (result) => result.undone_before,
    done: () => t("The import is undone."),
  }));
}

function movements({ removed, restored }) {
  return [
    [t("Intervals that go out of force"), number(removed)],
    [t("Intervals that come back"), number(restored)],
  ];
}
