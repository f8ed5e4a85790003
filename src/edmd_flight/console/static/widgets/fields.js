// Form fields. Each is `{ name, label, element, control, read }`.
// For bad input, `read` throws a RangeError.

import { button, h } from "../core/dom.js";
import { t } from "../core/language.js";
import { live } from "../core/live.js";
import { parseQuantity } from "../core/numbers.js";
import { changeQuery, route } from "../core/routes.js";
import { date, dateTime, parseDateTime, parseDay } from "../core/time.js";

export function textField(name, label, attributes = {}) {
  return field(label, h("input", { name, autocomplete: "off", ...attributes }));
}

export function reasonField(name = "reason") {
  return textField(name, t("Reason"), { required: true, maxlength: 500, class: "wide" });
}

/** Text, since the browser's own control may put the month first. It lends only its calendar. */
export function dayField(name, label, day) {
  const input = h("input", {
    name,
    required: true,
    autocomplete: "off",
    placeholder: t("DD.MM.YYYY"),
  });
  const calendar = h("input.unseen", { type: "date", tabindex: -1, "aria-hidden": "true" });
  const own = field(label, input, parseDay);
  function show(day) {
    [input.value, calendar.value] = [date(day), day];
    input.setCustomValidity("");
  }
  // The calendar's own events then go on to whatever listens to the field.
  calendar.addEventListener("input", () => calendar.value && show(calendar.value));
  const opener = button("", () => calendar.showPicker(), {
    class: "quiet",
    tabindex: -1,
    "aria-hidden": "true",
  });
  own.element.append(h("span.day-input", input, calendar, opener));
  if (day) show(day);
  return { ...own, show };
}

/** Text rather than the browser's own control, which cannot name autumn's repeated hour. */
export function instantField(name, label, instant, attributes = { required: true }) {
  const value = instant && dateTime(instant);
  const input = h("input", { name, value, placeholder: t("DD.MM.YYYY hh:mm"), ...attributes });
  return field(label, input, parseDateTime);
}

export function quantityField(name, label, attributes = { required: true }) {
  const input = h("input", { name, inputmode: "decimal", autocomplete: "off", ...attributes });
  return field(label, input, parseQuantity);
}

/** `choices` are pairs of a value and its name. */
export function choiceField(name, label, choices, chosen) {
  const options = choices.map(([value, text]) =>
    h("option", { value, selected: value === chosen }, text)
  );
  return field(label, h("select", { name }, options));
}

/** A choice that is kept in the address, under `name`. */
export function queryChoice(name, label, choices, usual = choices[0][0]) {
  const { element, control } = choiceField(name, label, choices);
  control.addEventListener("change", () => changeQuery({ [name]: control.value }));
  return live(element, () => (control.value = route().query[name] ?? usual));
}

export function switchField(name, label, checked = false) {
  const control = h("input", { name, type: "checkbox", checked });
  return {
    name,
    label,
    control,
    element: h("label.switch", control, label),
    read: () => control.checked,
  };
}

/** The values by name, with `undefined` for an empty field; or null, if one is marked as wrong. */
export function readFields(fields) {
  const values = {};
  for (const { name, control, read } of fields) {
    try {
      values[name] = read();
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
      control.setCustomValidity(error.message);
    }
    if (!control.reportValidity()) return null;
  }
  return values;
}

function field(label, control, parse = (text) => text) {
  control.addEventListener("input", () => control.setCustomValidity(""));
  function read() {
    const text = control.value.trim();
    if (!text && control.required) throw new RangeError(t("Fill this in."));
    return text ? parse(text) : undefined;
  }
  return {
    name: control.name,
    label,
    control,
    element: h("label.field", h("span", label), control),
    read,
  };
}
