// Shows the location as it was known at an earlier instant.

import { button, fill, h } from "../../core/dom.js";
import { t } from "../../core/language.js";
import { live } from "../../core/live.js";
import { changeQuery, route } from "../../core/routes.js";
import { dateTime, millis } from "../../core/time.js";
import { instantField, readFields } from "../../widgets/fields.js";
import { notice } from "../../widgets/states.js";

export function asOfControl() {
  const field = instantField("as_of", t("As known at"), null, { autocomplete: "off" });
  function apply(event) {
    event.preventDefault();
    const values = readFields([field]);
    if (values) changeQuery(values);
  }
  const form = h("form", { novalidate: true, onsubmit: apply, onchange: apply }, field.element);
  return live(form, () => (field.control.value = statedTime() ?? ""));
}

export function asOfNotice() {
  const holder = h("div.stack");
  const back = button(t("Back to the present"), () => changeQuery({ as_of: "" }));
  const text = (time) => t("Values and figures are as they were known at {time}.", { time });
  return live(holder, () => fill(holder, statedTime() && notice(h("p", text(statedTime())), back)));
}

function statedTime() {
  const { as_of } = route().query;
  return as_of && (millis(as_of) > 0 ? dateTime(as_of) : as_of);
}
