// What stands in place of content: it is on its way, there is none, or it could not be had.

import { button, h } from "../core/dom.js";
import { Failure } from "../core/failure.js";
import { t } from "../core/language.js";
import { caller } from "../core/session.js";
import * as words from "../core/words.js";

export function loading() {
  return h("p.state.loading", { role: "status" }, t("Loading …"));
}

export function empty(...text) {
  return h("p.state", text);
}

export function notice(...text) {
  return h("div.notice", text);
}

export function failed(error, retry) {
  // Anything else is a fault of the console's own, which belongs in the browser's log as well.
  if (!(error instanceof Failure)) reportError(error);
  const expired = error.reason === "UNAUTHENTICATED" && Boolean(caller.name);
  return h(
    error.reason === "NOT_FOUND" ? "div.notice.plain" : "div.notice.bad",
    { role: "alert" },
    h("div", h("strong", words.failure(error.reason ?? "INTERNAL")), h("p", error.message)),
    expired
      ? button(t("Sign in again"), () => location.reload())
      : retry && button(t("Try again"), retry),
  );
}
