// Power by day and time of day. Where buckets share a cell, the highest shows.

import { h } from "../core/dom.js";
import { t } from "../core/language.js";
import { quantity } from "../core/numbers.js";
import {
  addDays,
  DAY_MS,
  dayOf,
  HOUR_MS,
  lengthOf,
  millis,
  startOf,
  wallClock,
} from "../core/time.js";
import { swatch } from "../widgets/marks.js";
import { axis, hatching, isMissing, mountPlot, powerUnit, readout, themeColour } from "./canvas.js";
import { timeAxis } from "./time-axis.js";

const SHADES = 32;

export function heatMap({ buckets, unit }, onPick) {
  const cells = cellsOf(buckets).sort((one, other) => one.power - other.power);
  // An error code in place of a value would otherwise take up the whole scale.
  const strongest = cells.findLast(({ bucket }) => bucket.quality && !bucket.doubtful);
  const line = readout(unit, t("Click for the day's values."));
  const holder = h("div.plot", { role: "img", "aria-label": t("Heat map") });
  let pointed;

  function setCursor(plot) {
    const [ms, hour] = [plot.posToVal(plot.cursor.left, "x"), plot.posToVal(plot.cursor.top, "y")];
    pointed = cells.findLast((cell) =>
      cell.left <= ms && ms < cell.right && cell.top <= hour && hour < cell.bottom
    );
    line.show(pointed?.bucket);
  }
  holder.addEventListener("click", () => pointed && onPick(millis(pointed.bucket.dtm_from)));
  const hours = {
    size: 48,
    splits: () => [0, 6, 12, 18, 24],
    values: (_, marks) => marks.map((hour) => `${hour}:00`),
  };
  const days = [
    Math.min(...cells.map((cell) => cell.left)),
    Math.max(...cells.map((cell) => cell.right)),
  ];
  mountPlot(holder, {
    series: [{}, { paths: () => null, points: { show: false } }],
    scales: { x: { time: false }, y: { range: () => [0, 24], dir: -1 } },
    axes: [timeAxis({ byDay: true }), axis(hours)],
    padding: [8, 32, 0, 0],
    cursor: { points: { show: false }, drag: { x: false } },
    hooks: { draw: [(plot) => paint(plot, cells, strongest?.power || 1)], setCursor: [setCursor] },
  }, [days, [0, 0]]);

  const legend = h(
    "p.legend",
    h("span", "0", h("span.ramp"), quantity(strongest?.bucket.max_kw, powerUnit(unit))),
    buckets.some(isMissing) && swatch("MISSING", t("Missing")),
    buckets.some((bucket) => bucket.doubtful) && swatch("DOUBTFUL", t("Doubtful")),
  );
  return h("figure.chart", legend, holder, line.element);
}

function cellsOf(buckets) {
  const byDay = Map.groupBy(buckets, (bucket) => dayOf(bucket.dtm_from));
  return [...byDay].flatMap(([day, ofDay]) => {
    const [left, right] = [startOf(day), startOf(addDays(day, 1))];
    return ofDay.map((bucket) => {
      const top = wallClock(bucket.dtm_from) % DAY_MS / HOUR_MS;
      const bottom = Math.min(top + lengthOf(bucket) / HOUR_MS, 24);
      return { bucket, left, right, top, bottom, power: Math.max(Number(bucket.max_kw), 0) };
    });
  });
}

function paint(plot, cells, fullPower) {
  const context = plot.ctx;
  const shades = Array.from({ length: SHADES + 1 }, (_, shade) => colourAt(shade / SHADES));
  const at = (value, scale) => Math.round(plot.valToPos(value, scale, true));
  function block({ left, right, top, bottom }) {
    const [x, y] = [at(left, "x"), at(top, "y")];
    context.fillRect(x, y, Math.max(at(right, "x") - x, 1), Math.max(at(bottom, "y") - y, 1));
  }
  context.save();
  for (const cell of cells.filter(({ bucket }) => bucket.quality)) {
    // The root spreads out the low powers, which most hours have.
    context.fillStyle = shades[Math.round(SHADES * Math.sqrt(Math.min(cell.power / fullPower, 1)))];
    block(cell);
  }
  context.fillStyle = hatching(context);
  cells.filter(({ bucket }) => isMissing(bucket)).forEach(block);
  context.fillStyle = themeColour("vermilion");
  cells.filter(({ bucket }) => bucket.doubtful).forEach(block);
  context.restore();
}

function colourAt(share) {
  const [end, weight] = share < 0.5 ? ["heat-low", 1 - 2 * share] : ["heat-high", 2 * share - 1];
  return `color-mix(in oklab, ${themeColour("heat-middle")}, ${themeColour(end)} ${100 * weight}%)`;
}
