// The overview and the worklist rest on the server's survey, which runs shortly after each change.

import { call } from "../core/api.js";
import { button, h } from "../core/dom.js";
import { t } from "../core/language.js";
import { refresh } from "../core/live.js";
import { dateTime } from "../core/time.js";
import { badge } from "../widgets/marks.js";
import { loaded } from "../widgets/panel.js";

const PATIENCE_MS = 1500;

/** Waits for the survey to catch up, but not for long, since a large delivery may keep it busy. */
export function surveyed() {
  const caughtUp = call("GetCompletenessOverview", { refresh: true }).catch(() => {});
  return Promise.race([caughtUp, new Promise((resolve) => setTimeout(resolve, PATIENCE_MS))]);
}

export async function loadOverview(request) {
  await surveyed();
  return call("GetCompletenessOverview", request);
}

/** Says how fresh the page is, which matters for one that stays open all day. */
export function freshness() {
  const show = ({ is_current, as_of }) =>
    h(
      "div.freshness",
      !is_current && badge("warning", t("The server is still catching up")),
      h("small", t("As of {time}", { time: dateTime(is_current ? Date.now() : as_of) })),
      button(t("Look again"), () => refresh({ dataChanged: true }), { name: "again" }),
    );
  return loaded({ load: loadOverview, show });
}
