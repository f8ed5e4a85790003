// Corrects or accepts one value, `{ malo_id, obis_code, dtm_from, dtm_to, value, unit }`, or accepts
// all of a stretch.

import { t } from "../core/language.js";
import { difference, number, quantity, subtract, unitSymbol } from "../core/numbers.js";
import { span } from "../core/time.js";
import * as words from "../core/words.js";
import { choiceField, quantityField, reasonField } from "../widgets/fields.js";
import { qualityMark } from "../widgets/marks.js";
import { findingName } from "../widgets/receipt.js";
import { notice } from "../widgets/states.js";
import { facts } from "../widgets/table.js";
import { commandButton } from "./dialog.js";
import { settlementEffects } from "./effects.js";

export function correctButton(reading, obstacle) {
  const { malo_id, value, unit } = reading;
  return commandButton({ label: t("Correct"), needs: "write-corrections", obstacle }, () => ({
    method: "CorrectReadings",
    title: t("Correct a value"),
    subject: subjectOf(reading),
    fields: [
      quantityField("corrected_kwh", t("New value in {unit}", { unit: unitSymbol(unit) })),
      choiceField("corrected_quality", t("Quality"), words.quality.choices, "CORRECTED"),
      reasonField(),
    ],
    request: (values) => ({ malo_id, corrections: [{ ...intervalOf(reading), ...values }] }),
    preview: (result, { corrections: [{ corrected_kwh, corrected_quality }] }) => [
      facts(
        [t("Before"), quantity(value, unit)],
        [t("After"), quantity(corrected_kwh, unit)],
        [t("Difference"), difference(subtract(corrected_kwh, value), unit)],
        [t("Quality"), qualityMark(corrected_quality)],
      ),
      result.receipt.problems.map((problem) => notice(findingName(problem.reason))),
      settlementEffects(result),
    ],
    done: () => t("The value is corrected."),
  }));
}

export function acceptButton(reading, obstacle) {
  return acceptance({ malo_id: reading.malo_id, ...intervalOf(reading) }, obstacle, {
    title: t("Accept a value"),
    subject: subjectOf(reading),
    warning: t("The value is billed as it is. An acceptance cannot be taken back."),
    done: t("The value is accepted."),
  });
}

/** For every value that the location's bill rests on in a stretch, whatever its problem. */
export function acceptAllButton({ malo_id }, { dtm_from, dtm_to }, obstacle) {
  return acceptance({ malo_id, dtm_from, dtm_to }, obstacle, {
    title: t("Accept values"),
    subject: `${malo_id} · ${span({ dtm_from, dtm_to })}`,
    warning: t("The values are billed as they are. An acceptance cannot be taken back."),
    done: t("The values are accepted."),
  });
}

function acceptance(request, obstacle, { title, subject, warning, done }) {
  return commandButton({ label: t("Accept"), needs: "write-corrections", obstacle }, () => ({
    method: "AcceptReadings",
    title,
    subject,
    fields: [reasonField()],
    request: (values) => ({ ...request, ...values }),
    preview: (result) => [
      facts(
        [t("Values to accept"), number(result.accepted_count)],
        [t("Accepted before"), number(result.already_accepted_count)],
      ),
      notice(warning),
    ],
    isIdle: (result) => !result.accepted_count,
    done: () => done,
  }));
}

function subjectOf(reading) {
  const { malo_id, obis_code, value, unit } = reading;
  return [malo_id, obis_code, span(reading), quantity(value, unit)].filter(Boolean).join(" · ");
}

/** With `original_kwh`, the server refuses if the value is no longer the one on the screen. */
function intervalOf({ obis_code, dtm_from, dtm_to, value }) {
  return { obis_code: obis_code ?? "", dtm_from, dtm_to, original_kwh: value };
}
