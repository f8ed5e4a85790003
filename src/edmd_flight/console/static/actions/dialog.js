// Every change goes the same way: fill in, preview, confirm. What is confirmed is what was shown.

import { call, forgetUnderway } from "../core/api.js";
import { button, fill, h } from "../core/dom.js";
import { t } from "../core/language.js";
import { refresh } from "../core/live.js";
import { caller, randomText } from "../core/session.js";
import { readFields } from "../widgets/fields.js";
import { announce } from "../widgets/shell.js";
import { failed, loading } from "../widgets/states.js";

/** Why the caller cannot take a Cedar action, or false. */
export function forbidden(action) {
  return !caller.actions.includes(action) && t("Your role may not do this.");
}

/** `obstacle` is any other reason for which the button is disabled. */
export function commandButton({ label, needs, obstacle }, describe) {
  const title = forbidden(needs) || obstacle;
  return button(label, () => openCommand(describe()), { disabled: Boolean(title), title });
}

export function dataChanged(message) {
  announce(message);
  forgetUnderway();
  refresh({ dataChanged: true });
}

/**
 * `request(values)` gives the fields for `method`, and `preview(result, request)` shows what its
 * dry run answered. If `isIdle(result)`, there is nothing to confirm.
 */
function openCommand({ title, subject, method, fields, request, preview, isIdle, done }) {
  const outcome = h("div.outcome", { "aria-live": "polite" });
  const previewing = h("button", t("Preview"));
  const confirming = button(t("Confirm"), confirm, { class: "primary", disabled: true });
  const inputs = h("fieldset.fields", fields.map((field) => field.element));
  let previewed = null;

  function edited() {
    [previewed, confirming.disabled] = [null, true];
    fill(outcome);
  }

  async function showPreview(event) {
    event.preventDefault();
    const values = readFields(fields);
    if (!values) return;
    edited();
    // The id stays with this preview, so that confirming again after a failure stores it once.
    const asked = (previewed = { ...request(values), request_id: randomText() });
    fill(outcome, loading());
    try {
      const result = await call(method, { ...asked, request_id: undefined, validate_only: true });
      const view = await preview(result, asked);
      if (previewed !== asked) return;
      fill(outcome, h("h3", t("Preview: nothing is stored yet")), view);
      confirming.disabled = Boolean(isIdle?.(result));
    } catch (error) {
      if (previewed === asked) fill(outcome, failed(error));
    }
  }

  async function confirm() {
    inputs.disabled = previewing.disabled = confirming.disabled = true;
    try {
      const result = await call(method, previewed);
      dialog.close();
      dataChanged(done(result));
    } catch (error) {
      outcome.querySelector("[role=alert]")?.remove();
      outcome.prepend(failed(error));
      inputs.disabled = previewing.disabled = confirming.disabled = false;
      confirming.focus();
    }
  }

  const form = h(
    "form",
    { novalidate: true, onsubmit: showPreview, oninput: edited },
    h("header", h("h2", title), subject && h("p", subject)),
    h("div.body", inputs, outcome),
    h(
      "footer",
      button(t("Cancel"), () => dialog.close(), { class: "quiet" }),
      previewing,
      confirming,
    ),
  );
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form);
  document.body.append(dialog);
  dialog.showModal();
  fields.find(({ control }) => control.required && !control.value)?.control.focus();
}
