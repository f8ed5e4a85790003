// Berlin time, wherever the browser is. An instant is RFC 3339 text or milliseconds, and a day is
// text such as "2026-07-01".

import { language, t } from "./language.js";
import { NOTHING, number } from "./numbers.js";

export const HOUR_MS = 3_600_000;
export const DAY_MS = 24 * HOUR_MS;

const offsets = new Intl.DateTimeFormat("en", {
  timeZone: "Europe/Berlin",
  timeZoneName: "shortOffset",
});
const weekdays = new Intl.DateTimeFormat(language, { timeZone: "UTC", weekday: "short" });
const TYPED = /^([\d.]+)(?:,? +([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d))?)? *(MEZ|MESZ)?$/;

export function millis(instant) {
  return new Date(instant).getTime();
}

export function rfc3339(instant) {
  return new Date(instant).toISOString();
}

/** One microsecond earlier, which is finer than a `Date`. The instant must be the server's. */
export function justBefore(instant) {
  const [, fraction = ""] = /\.(\d+)/.exec(instant) ?? [];
  const micros = (Number(fraction.padEnd(6, "0").slice(3)) + 999) % 1000;
  const earlier = rfc3339(millis(instant) - (micros === 999 ? 1 : 0));
  return earlier.replace("Z", `${String(micros).padStart(3, "0")}Z`);
}

/** Milliseconds whose UTC fields are what a clock in Berlin shows. */
export function wallClock(instant) {
  return millis(instant) + offsetMs(millis(instant));
}

export function dayOf(instant) {
  return rfc3339(wallClock(instant)).slice(0, 10);
}

export function today() {
  return dayOf(Date.now());
}

export function addDays(day, count) {
  return rfc3339(millis(day) + count * DAY_MS).slice(0, 10);
}

export function daysBetween(day, later) {
  return (millis(later) - millis(day)) / DAY_MS;
}

export function startOf(day, hour = 0) {
  return instantsAt(millis(day) + hour * HOUR_MS)[0];
}

export function date(day) {
  return day ? day.split("-").reverse().join(".") : NOTHING;
}

export function weekday(day) {
  return weekdays.format(millis(day));
}

/** In the hour that autumn repeats, this says which of the two it is. */
export function clock(instant) {
  const time = rfc3339(wallClock(instant)).slice(11, 19).replace(/:00$/, "");
  const [first, second] = instantsAt(wallClock(instant));
  return second ? `${time} ${millis(instant) === first ? "MESZ" : "MEZ"}` : time;
}

/** The days that a stretch of time touches. */
export function daysOf({ dtm_from, dtm_to }) {
  return { from: dayOf(dtm_from), to: dayOf(millis(dtm_to) - 1) };
}

export function dateTime(instant) {
  return instant ? `${date(dayOf(instant))} ${clock(instant)}` : NOTHING;
}

export function span({ dtm_from, dtm_to }) {
  if (!dtm_from) return NOTHING;
  const end = dayOf(dtm_from) === dayOf(dtm_to) ? clock(dtm_to) : dateTime(dtm_to);
  return `${dateTime(dtm_from)} – ${end}`;
}

export function lengthOf({ dtm_from, dtm_to }) {
  return millis(dtm_to) - millis(dtm_from);
}

export function duration(ms) {
  const minutes = Math.round(ms / 60_000);
  const parts = { d: Math.floor(minutes / 1440), h: Math.floor(minutes / 60) % 24 };
  return Object.entries({ ...parts, min: parts.d ? 0 : minutes % 60 })
    .filter(([, count]) => count)
    .map(([unit, count]) => `${number(count)}\u00a0${unit}`)
    .join(" ");
}

/** Reads what `dateTime` writes, and gives RFC 3339. */
export function parseDateTime(typed) {
  const [, day, hour = 0, minute = 0, second = 0, zone] = TYPED.exec(typed.toUpperCase()) ?? [];
  if (!day) throw new RangeError(t("Write a time such as 31.12.2026 23:45."));
  const wallMs = millis(parseDay(day)) + hour * HOUR_MS + minute * 60_000 + second * 1000;
  if (zone) return rfc3339(wallMs - (zone === "MEZ" ? 1 : 2) * HOUR_MS);
  const [first, repeated] = instantsAt(wallMs);
  if (repeated) throw new RangeError(t("The clocks show this time twice. Add MESZ or MEZ."));
  if (first === undefined) throw new RangeError(t("The clocks skip this time."));
  return rfc3339(first);
}

/** Reads what `date` writes. */
export function parseDay(typed) {
  const [d, m, year] = /^(\d\d?)\.(\d\d?)\.(\d{4})$/.exec(typed)?.slice(1) ?? [];
  const day = `${year}-${m?.padStart(2, "0")}-${d?.padStart(2, "0")}`;
  if (!isDay(day)) throw new RangeError(t("Write a day such as 31.12.2026."));
  return day;
}

export function isDay(text) {
  return millis(text) >= 0 && rfc3339(text).slice(0, 10) === text;
}

function offsetMs(ms) {
  return Number(/GMT\+(\d+)/.exec(offsets.format(ms))[1]) * HOUR_MS;
}

/** There are two in autumn's repeated hour, and none in the hour that spring skips. */
export function instantsAt(wallMs) {
  return [wallMs - 2 * HOUR_MS, wallMs - HOUR_MS].filter((ms) => wallClock(ms) === wallMs);
}
