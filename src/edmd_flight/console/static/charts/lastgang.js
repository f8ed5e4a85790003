// A Lastgang as bars in the colours of their quality. Each bar reaches its bucket's highest power.

import { h } from "../core/dom.js";
import { t } from "../core/language.js";
import { number, quantity } from "../core/numbers.js";
import { millis, span } from "../core/time.js";
import * as words from "../core/words.js";
import { qualityMark, swatch } from "../widgets/marks.js";
import { axis, hatching, isMissing, mountPlot, powerUnit, readout, themeColour } from "./canvas.js";
import { timeAxis } from "./time-axis.js";

const NARROWEST_DRAG_PX = 4;

/**
 * `chart` is an answer of GetLastgangChart, and `present` another to compare it with.
 * With `onZoom(from, to)` and `onPick(instant)`, it takes the mouse and the keyboard.
 */
export function lastgangChart(chart, { present, onZoom, onPick } = {}) {
  const bars = chart.buckets.map(barOf);
  const outline = present?.buckets.map(barOf) ?? [];
  const shown = span({ dtm_from: bars[0].from, dtm_to: bars.at(-1).to });
  const hint = onZoom ? `${shown} · ${t("Drag to zoom, and click for the day's values.")}` : shown;
  const line = readout(chart.unit, hint);
  const holder = h("div.plot", { role: "img", "aria-label": t("Lastgang") });
  let cursor = -1;

  function point(index) {
    cursor = index;
    const bar = bars[index];
    const now = bar && outline.find(({ from, to }) => from <= bar.from && bar.from < to);
    const differs = now && now.bucket.total_kwh !== bar.bucket.total_kwh;
    line.show(
      bar?.bucket,
      differs && swatch("NOW", `${t("Now")} ${quantity(now.bucket.total_kwh, chart.unit)}`),
    );
  }

  function setCursor(plot) {
    const ms = plot.posToVal(plot.cursor.left, "x");
    point(plot.cursor.left < 0 ? -1 : bars.findIndex(({ to }) => ms < to));
  }

  function listen(plot) {
    let pressedAt;
    plot.over.addEventListener("mousedown", (event) => (pressedAt = event.clientX));
    plot.over.addEventListener("mouseup", ({ clientX }) => {
      if (Math.abs(clientX - pressedAt) < NARROWEST_DRAG_PX && bars[cursor]) {
        onPick(bars[cursor].from);
      }
    });
  }

  function setSelect(plot) {
    const { left, width } = plot.select;
    if (width >= NARROWEST_DRAG_PX) {
      onZoom(plot.posToVal(left, "x"), plot.posToVal(left + width, "x"));
    }
  }

  function press(event) {
    const step = { ArrowLeft: -1, ArrowRight: 1, PageUp: -20, PageDown: 20 }[event.key];
    if (event.key === "Enter" && bars[cursor]) onPick(bars[cursor].from);
    if (!step) return;
    event.preventDefault();
    const index = Math.max(0, Math.min(cursor + step, bars.length - 1));
    const { from, to } = bars[index];
    mounted.plot.setCursor({ left: mounted.plot.valToPos((from + to) / 2, "x"), top: 0 });
    point(index);
  }

  const hooks = { draw: [(plot) => paint(plot, bars, outline)], setCursor: [setCursor] };
  if (onZoom) {
    Object.assign(hooks, { ready: [listen], setSelect: [setSelect] });
    Object.assign(holder, { tabIndex: 0, role: "application", onkeydown: press });
    holder.setAttribute("name", "lastgang");
    line.element.ariaLive = "polite";
  }
  const cursorOptions = {
    y: false,
    points: { show: false },
    drag: { x: Boolean(onZoom), setScale: false },
  };
  const mounted = mountPlot(holder, {
    ...frame([...bars, ...outline]),
    cursor: cursorOptions,
    hooks,
  }, [
    [bars[0].from, bars.at(-1).to],
    [0, 0],
  ]);
  return h("figure.chart", h("div.caption", legend(chart, present), line.element), holder);
}

function barOf(bucket) {
  const [from, to] = [millis(bucket.dtm_from), millis(bucket.dtm_to)];
  const [low, high] = [Number(bucket.min_kw), Number(bucket.max_kw)];
  return {
    bucket,
    from,
    to,
    low: Math.min(low, 0),
    high: Math.max(high, 0),
    base: Math.max(low, 0),
  };
}

function frame(bars) {
  const low = Math.min(...bars.map((bar) => bar.low));
  const high = Math.max(...bars.map((bar) => bar.high));
  const room = (high - low) * 0.06 || 1;
  const labelPx = 26 + 7 * number(Math.round(Math.max(high, -10 * low, 100))).length;
  return {
    series: [{}, { paths: () => null, points: { show: false } }],
    scales: { x: { time: false }, y: { range: () => [low < 0 ? low - room : 0, high + room] } },
    axes: [timeAxis(), axis({ size: labelPx, values: (_, marks) => marks.map(number) })],
    padding: [8, 32, 0, 0],
  };
}

function paint(plot, bars, outline) {
  const { ctx: context, bbox: area } = plot;
  const x = (ms) => Math.round(plot.valToPos(ms, "x", true));
  const y = (power) => Math.round(plot.valToPos(power, "y", true));
  const block = ({ from, to }, top, bottom, leastPx = 1) =>
    context.fillRect(x(from), top, Math.max(x(to) - x(from), leastPx), Math.max(bottom - top, 1));
  context.save();
  context.fillStyle = hatching(context);
  for (const bar of bars.filter(({ bucket }) => isMissing(bucket))) {
    block(bar, area.top, area.top + area.height, 3);
  }
  // Worse qualities and doubts come last and wider, so that a single one shows at any zoom.
  for (const [quality] of words.quality.choices) {
    context.fillStyle = themeColour(quality);
    for (const bar of bars.filter(({ bucket }) => bucket.quality === quality)) {
      context.globalAlpha = quality === "MEASURED" ? 0.55 : 1;
      block(bar, y(bar.high) - 1, y(bar.low), quality === "MEASURED" ? 1 : 2);
      context.globalAlpha = 1;
      block(bar, y(bar.base) - 1, y(0));
    }
  }
  context.fillStyle = themeColour("text");
  Object.assign(context, { textAlign: "center", textBaseline: "bottom" });
  for (const bar of bars.filter(({ bucket }) => bucket.doubtful)) {
    context.fillText("▼", (x(bar.from) + x(bar.to)) / 2, y(bar.high) - 2);
  }
  for (const bar of changed(outline, bars)) {
    const top = y(bar.high || bar.low);
    block(bar, top - devicePixelRatio, top + devicePixelRatio, 3);
  }
  context.restore();
}

function changed(outline, bars) {
  const key = ({ bucket }) => [bucket.dtm_from, bucket.total_kwh, bucket.max_kw].join();
  const before = new Set(bars.map(key));
  return outline.filter((bar) => !before.has(key(bar)));
}

function legend({ buckets, unit }, present) {
  const shown = words.quality.choices.filter(([name]) =>
    buckets.some((each) => each.quality === name)
  );
  return h(
    "p.legend",
    h("strong", powerUnit(unit)),
    shown.map(([quality]) => qualityMark(quality)),
    buckets.some(isMissing) && swatch("MISSING", t("Missing")),
    buckets.some((bucket) => bucket.doubtful) && h("span", `▼ ${t("Doubtful")}`),
    present && swatch("NOW", t("Now, where it differs")),
  );
}
