// Fills the gaps of a location, or of one of its registers, with Ersatzwerte.

import { t } from "../core/language.js";
import { number } from "../core/numbers.js";
import * as words from "../core/words.js";
import { choiceField, instantField, reasonField, switchField } from "../widgets/fields.js";
import { codedReason } from "../widgets/marks.js";
import { commandButton } from "./dialog.js";
import { substitutePreview } from "./substitute-preview.js";

const USUAL_REASON_CODE = "Z75";
/** An empty choice means no register at all, so the unlabelled one needs a value. */
const UNLABELLED = "-";

/** `about` says which location, and `stretch` is the shortfall that the form starts with. */
export function substituteButton(about, stretch, obstacle) {
  const { malo_id, obis_codes } = about;
  const registers = obis_codes.map((code) => [code || UNLABELLED, code || t("Unlabelled")]);
  const reasonCodes = words.reasonCode.choices.map(([code]) => [code, codedReason(code)]);
  return commandButton({ label: t("Substitute"), needs: "write-timeseries", obstacle }, () => ({
    method: "SubstituteReadings",
    title: t("Substitute a gap"),
    subject: malo_id,
    fields: [
      instantField("gap_from", t("From"), stretch.dtm_from),
      instantField("gap_to", t("To"), stretch.dtm_to),
      choiceField("obis_code", t("Register"), [["", t("The whole location")], ...registers]),
      choiceField("method", t("Method"), words.method.choices),
      choiceField("reason_code", t("Market code"), reasonCodes, USUAL_REASON_CODE),
      reasonField(),
      switchField(
        "replace_provisional",
        t("Also replace provisional values"),
        stretch.cause === "PROVISIONAL",
      ),
      switchField("replace_substitutes", t("Also replace earlier substitutes")),
    ],
    request: ({ obis_code, ...values }) => ({
      malo_id,
      ...values,
      obis_code: obis_code === UNLABELLED ? "" : obis_code,
    }),
    preview: (result) => substitutePreview(about, result),
    isIdle: (result) => !result.intervals.length,
    done: ({ intervals }) => t("Substitutes stored: {count}.", { count: number(intervals.length) }),
  }));
}
