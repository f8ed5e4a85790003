// The days that a page is about, which are `from` and `to` in its address.

import { button, h } from "../core/dom.js";
import { t } from "../core/language.js";
import { live } from "../core/live.js";
import { changeQuery, route } from "../core/routes.js";
import { addDays, daysBetween, isDay, rfc3339 } from "../core/time.js";
import { dayField, readFields } from "./fields.js";

/** As a request states it. `fallback` is for an address that names no period. */
export function period(fallback) {
  const { from, to } = route().query;
  return isDay(from) && isDay(to) ? { period_from: from, period_to: to } : fallback;
}

export function periodQuery({ period_from, period_to }) {
  return { from: period_from, to: period_to };
}

export function daysUpTo(day, count) {
  return { period_from: addDays(day, 1 - count), period_to: day };
}

/** `months` after the month in which the day lies. */
export function monthOf(day, months = 0) {
  const [year, month] = day.split("-").map(Number);
  const first = (later) => rfc3339(Date.UTC(year, month - 1 + later)).slice(0, 10);
  return { period_from: first(months), period_to: addDays(first(months + 1), -1) };
}

export function periodPicker(fallback) {
  const current = () => period(fallback);
  const go = (days) => changeQuery({ ...periodQuery(days), zoom: "", at: "" });
  const [from, to] = [dayField("period_from", t("From")), dayField("period_to", t("To"))];

  function take({ target }) {
    const days = readFields([from, to]);
    if (!days) return;
    // The end that is being edited wins, so that either can be moved first.
    const edited = from.element.contains(target) ? days.period_from : days.period_to;
    go(days.period_from > days.period_to ? daysUpTo(edited, 1) : days);
  }
  const year = (day) => ({
    period_from: `${day.slice(0, 4)}-01-01`,
    period_to: `${day.slice(0, 4)}-12-31`,
  });
  const step = (sign, text, label) =>
    button(text, () => go(shifted(current(), sign)), { "aria-label": label, title: label });
  const picker = h(
    "div.period",
    { role: "group", "aria-label": t("Period"), onchange: take },
    from.element,
    to.element,
    h("div.joined", step(-1, "‹", t("Earlier")), step(1, "›", t("Later"))),
    h(
      "div.joined",
      button(t("Week"), () => go(daysUpTo(current().period_to, 7))),
      button(t("Month"), () => go(monthOf(current().period_to))),
      button(t("Year"), () => go(year(current().period_to))),
    ),
  );
  return live(picker, () => {
    from.show(current().period_from);
    to.show(current().period_to);
  });
}

/** Whole months move by months, and anything else by its number of days. */
function shifted({ period_from, period_to }, sign) {
  if (period_from.endsWith("-01") && monthOf(period_to).period_to === period_to) {
    const months = sign * Math.round((daysBetween(period_from, period_to) + 1) / 30.44);
    return { ...monthOf(period_from, months), period_to: monthOf(period_to, months).period_to };
  }
  const days = sign * (daysBetween(period_from, period_to) + 1);
  return { period_from: addDays(period_from, days), period_to: addDays(period_to, days) };
}
