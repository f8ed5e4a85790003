// What the charts share: their colours, their size, and the line that reads out a bucket.

import { fill, h } from "../core/dom.js";
import { t } from "../core/language.js";
import { percent, quantity } from "../core/numbers.js";
import { dayOf, span, weekday } from "../core/time.js";
import { qualityMark, shortfallBadge, swatch } from "../widgets/marks.js";

export function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

export function powerUnit(unit) {
  return unit === "M3" ? "m³/h" : "kW";
}

/** Stripes, which mark missing time without relying on a colour. */
export function hatching(context) {
  const tile = new OffscreenCanvas(6, 6).getContext("2d");
  tile.fillStyle = themeColour("vermilion");
  for (let x = 0; x < 6; x++) tile.fillRect(x, 5 - x, 1, 1);
  return context.createPattern(tile.canvas, "repeat");
}

export function isMissing(bucket) {
  return Number(bucket.coverage_pct) < 100 && Date.parse(bucket.dtm_to) < Date.now();
}

/** Makes a uPlot in `holder` once that is in the page, keeps it as wide, and ends it with it. */
export function mountPlot(holder, options, data) {
  const mounted = { plot: null };
  const observer = new ResizeObserver(() => {
    const size = { width: holder.clientWidth, height: holder.clientHeight };
    if (!holder.isConnected) {
      mounted.plot?.destroy();
      observer.disconnect();
    } else if (mounted.plot) mounted.plot.setSize(size);
    else mounted.plot = new uPlot({ legend: { show: false }, ...options, ...size }, data, holder);
  });
  observer.observe(holder);
  return mounted;
}

export function axis(options) {
  const lines = { stroke: () => themeColour("line"), width: 1 };
  const font = "12px system-ui, sans-serif";
  return {
    stroke: () => themeColour("muted"),
    font,
    grid: lines,
    ticks: { ...lines, size: 4 },
    ...options,
  };
}

/** Charts place marks with floats, but these figures are the server's exact ones. */
export function readout(unit, hint) {
  const element = h("p.readout", hint);
  function show(bucket, ...more) {
    if (!bucket) return fill(element, hint);
    const { min_kw, max_kw, coverage_pct } = bucket;
    const power = min_kw === max_kw ? "" : `${quantity(min_kw)} – `;
    fill(
      element,
      h("span", `${weekday(dayOf(bucket.dtm_from))} ${span(bucket)}`),
      max_kw !== null && [
        h("strong", power + quantity(max_kw, powerUnit(unit))),
        h("span", quantity(bucket.total_kwh, unit)),
        qualityMark(bucket.quality),
      ],
      isMissing(bucket) && swatch("MISSING", `${t("Coverage")} ${percent(coverage_pct)}`),
      bucket.doubtful && shortfallBadge("DOUBTFUL"),
      more,
    );
  }
  return { element, show };
}
