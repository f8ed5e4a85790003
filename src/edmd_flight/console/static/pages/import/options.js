// What a user can say about a spreadsheet that the file itself leaves open.

import { h } from "../../core/dom.js";
import { t } from "../../core/language.js";
import * as words from "../../core/words.js";
import { choiceField, quantityField, switchField, textField } from "../../widgets/fields.js";

const OPTION = /--[a-z][a-z-]*/g;

/** `profiles` is a promise of the saved ones. Without them, the choice just stays empty. */
export function importOptions(profiles) {
  const choice = (name, label, choices) =>
    choiceField(name, label, [["", t("As in the file")], ...choices]);
  const profile = choiceField("profile", t("Saved profile"), [["", t("None")]]);
  profiles.then(
    (saved) => profile.control.append(...saved.profiles.map(({ name }) => h("option", name))),
    () => (profile.control.disabled = true),
  );
  const usual = [
    choice("table", t("The file holds"), [
      ["meter_reads", t("Meter values")],
      ["master_data", t("Master data")],
      ["readings", t("Register states")],
      ["gas_quality", t("Brennwert and Zustandszahl")],
    ]),
    textField("malo", t("Location")),
    textField("obis", t("OBIS code")),
    textField("unit", t("Unit")),
    choice("stamp", t("A row's time is"), [["start", t("Start")], ["end", t("End")]]),
    profile,
  ];
  const rare = [
    choice("sparte", t("Sparte"), words.sparte.choices),
    choice("zone", t("Time zone"), ["Europe/Berlin", "UTC", "UTC+1"].map((zone) => [zone, zone])),
    choice("decimal", t("Decimal mark"), [["comma", t("Comma")], ["point", t("Point")]]),
    choice("date-order", t("Order of dates"), [["dmy", "31/12/2026"], ["mdy", "12/31/2026"]]),
    choice("values", t("The values are"), [["intervals", t("Intervals")], [
      "states",
      t("Register states"),
    ]]),
    textField("interval", t("Minutes of an interval"), { type: "number", min: 1, max: 1440 }),
    textField("first-day", t("First day of master data"), { placeholder: "2026-01-01" }),
    textField("sheet", t("Sheet")),
    textField("column", t("Column of values")),
    textField("header", t("Rename a column"), { placeholder: "C=Bezug kWh" }),
    textField("status", t("Meaning of a status"), { placeholder: "E=SUBSTITUTED" }),
    textField("word", t("Meaning of a word"), { placeholder: "Afname=Bezug" }),
    choice("totals", t("Totals that differ"), [["ignore", t("Leave them out")]]),
    quantityField("factor", t("Wandlerfaktor to apply"), {}),
    quantityField("brennwert", t("Brennwert"), {}),
    quantityField("zustandszahl", t("Zustandszahl"), {}),
    switchField("replace", t("Replace values from MSCONS and corrections")),
    switchField("again", t("Store it anew, even if it was imported before")),
  ];
  const row = (fields) => h("div.fields", fields.map((field) => field.element));
  const details = h("details", h("summary", t("More options")), row(rare));
  const fields = [...usual, ...rare];

  /** A refusal names the options that would settle it as the command line does, as in "--unit". */
  const fieldOf = (option) => fields.find(({ name }) => option === `--${name}`);
  function inOwnWords(message) {
    return message.replace(
      OPTION,
      (option) => fieldOf(option) ? `“${fieldOf(option).label}”` : option,
    );
  }

  /** Marks the fields that the message names, and gives the first one's control. */
  function reveal(message) {
    const named = (message.match(OPTION) ?? []).flatMap((option) => fieldOf(option) ?? []);
    for (const field of fields) field.element.classList.toggle("asked", named.includes(field));
    details.open ||= named.some((field) => rare.includes(field));
    return named[0]?.control;
  }
  return { element: [row(usual), details], fields, inOwnWords, reveal };
}
