// A time axis in milliseconds whose marks follow Berlin's clock, whatever the browser's zone.

import {
  addDays,
  clock,
  date,
  DAY_MS,
  dayOf,
  HOUR_MS,
  instantsAt,
  startOf,
  wallClock,
  weekday,
} from "../core/time.js";
import { monthOf } from "../widgets/period.js";
import { axis } from "./canvas.js";

const LABEL_PX = 80;
const STEPS_MS = [0.25, 0.5, 1, 2, 3, 6, 12, 24, 48, 96, 168, 336].map((hours) => hours * HOUR_MS);
const MONTH_MS = 30 * DAY_MS;

export function timeAxis({ byDay = false } = {}) {
  return axis({
    size: 28,
    splits(plot, _, from, to) {
      const narrowest = (to - from) * LABEL_PX / (plot.bbox.width / devicePixelRatio);
      const step = STEPS_MS.find((ms) => ms >= Math.max(narrowest, byDay ? DAY_MS : 0));
      const marks = step ? everyStep(from, to, step) : monthly(from, to, narrowest / MONTH_MS);
      return marks.filter((ms) => from <= ms && ms <= to).sort((a, b) => a - b);
    },
    values: (_, marks) => marks.map((ms) => label(ms, marks[1] - marks[0] > 20 * DAY_MS)),
  });
}

function everyStep(from, to, step) {
  // The count starts on a Monday, so that weekly marks fall on Mondays.
  const monday = 4 * DAY_MS;
  const first = Math.floor((wallClock(from) - monday - HOUR_MS) / step) * step + monday;
  const length = Math.ceil((to - from + 2 * HOUR_MS) / step) + 2;
  return Array.from({ length }, (_, count) => instantsAt(first + count * step)).flat();
}

function monthly(from, to, leastMonths) {
  const months = Math.ceil(leastMonths);
  const length = Math.ceil((to - from) / MONTH_MS / months) + 1;
  const first = (count) => monthOf(addDays(dayOf(from), -1), 1 + count * months).period_from;
  return Array.from({ length }, (_, count) => startOf(first(count)));
}

function label(ms, isMonthly) {
  const day = dayOf(ms);
  if (isMonthly) return date(day).slice(3);
  return ms === startOf(day) ? `${weekday(day)} ${date(day).slice(0, 6)}` : clock(ms);
}
