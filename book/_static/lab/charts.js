// Draws, with uPlot, the charts and the timeline that the package describes.
import uPlot from "../vendor/uplot/uPlot.esm.js";
import { element } from "./elements.js";

const HEIGHT = 170;
const TIME_STEPS = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30];
TIME_STEPS.push(...[1, 2, 5, 10, 15, 30, 60, 120, 240, 360, 720].map((minutes) => minutes * 60));
TIME_STEPS.push(...[1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000].map((days) => days * 86400));
const TIME_UNITS = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];

const exact = new Intl.NumberFormat("en", { maximumFractionDigits: 3 }).format;
const short = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" }).format;
const percentile = (nines) => `p${Number((100 - 100 * 10 ** -nines).toFixed(Math.max(0, Math.ceil(nines) - 2) + (nines > 1)))}`;

const plots = new WeakMap(); // those drawn inside an element

function replacePlots(place, draw) {
  plots.get(place)?.forEach((plot) => plot.destroy());
  plots.set(place, draw());
}

/** The width of an element, and its text in the page's present theme. Reading these lays the page out, which is slow. */
function lookOf(place) {
  const { color, fontFamily } = getComputedStyle(place);
  return { width: place.clientWidth, color, fontFamily };
}

function axis({ color, fontFamily }, own) {
  return { stroke: color, font: `11px ${fontFamily}`, gap: 3, grid: { stroke: "#8883", width: 1 }, ticks: { show: false }, ...own };
}

function timeAxis(look) {
  const values = (_, splits, __, ___, step) => {
    const [size, unit] = TIME_UNITS.find(([size]) => step >= size) ?? TIME_UNITS.at(-1);
    return splits.map((time) => `${exact(time / size)} ${unit}`);
  };
  return axis(look, { incrs: TIME_STEPS, values, size: 24, space: 62 });
}

function percentileAxis(look) {
  const splits = (_, __, ___, most) => [Math.log10(2), 1, 2, 3, 4].filter((nines) => nines <= most + 1e-9);
  return axis(look, { splits, values: (_, splits) => splits.map(percentile), size: 24 });
}

/** Each chart, with the lines of the pinned run's chart of the same title dashed beside its own. They follow the `leading` elements. */
export function drawCharts(place, charts, pinnedCharts, { colours, marks }, leading) {
  const titled = (list, title) => list.find((chart) => chart.title === title);
  const all = [...charts, ...pinnedCharts.filter(({ title }) => !titled(charts, title))];
  const figures = all.map(({ title, unit }) => {
    const heading = element("div", { className: "lab-title" }, title, " ", element("small", {}, unit));
    const ariaLabel = titled(charts, title)?.alt ?? `${title}: only the pinned run has any`;
    return element("figure", {}, heading, element("div", { role: "img", ariaLabel }));
  });
  place.style.minHeight = `${place.offsetHeight}px`; // or the page would jump while it is empty
  replacePlots(place, () => {
    place.replaceChildren(...leading, ...figures);
    const look = figures.length && lookOf(figures[0].lastChild);
    return all.map(({ title }, i) => drawChart(figures[i].lastChild, look, titled(charts, title), titled(pinnedCharts, title), colours, marks));
  });
  requestAnimationFrame(() => (place.style.minHeight = ""));
}

function drawChart(place, look, chart, pinned, colours, marks) {
  const runs = [chart, pinned].filter(Boolean);
  const overTime = runs[0].kind === "steps";
  const values = runs.flatMap((run) => run.series.flatMap((line) => line.y));
  const logarithmic = !overTime && Math.min(...values) > 0 && Math.max(...values) > 30 * Math.min(...values);
  const lines = runs.flatMap((run) =>
    run.series.map(({ label, colour }) => ({
      label,
      stroke: colours[colour],
      paths: overTime ? uPlot.paths.stepped({ align: 1, alignGaps: 1 }) : undefined,
      points: { show: false },
      value: (_, value) => (value == null ? "" : short(value)),
      ...(run === pinned
        ? { label: `${label}, pinned`, dash: [5, 4], width: 1.25, class: "lab-was" }
        : { width: 1.75, fill: `${colours[colour]}1f` }),
    })),
  );
  const across = (_, value) => (value == null ? "" : overTime ? `${exact(value)} s` : percentile(value));
  const options = {
    width: look.width,
    height: HEIGHT,
    padding: [8, 20, 0, 0],
    cursor: { y: false, drag: { x: false, y: false } },
    legend: { markers: { width: 2, dash: (plot, i) => (plot.series[i].dash ? "dashed" : "solid") } },
    scales: {
      x: { time: false },
      y: logarithmic ? { distr: 3 } : { range: (_, __, most) => [0, 1.06 * most || 1] },
    },
    axes: [
      overTime ? timeAxis(look) : percentileAxis(look),
      axis(look, {
        size: 42,
        values: (_, splits) => splits.map((value) => (value == null ? "" : short(value))),
        ...(logarithmic && { splits: (_, __, least, most) => powersOfTen(least, most) }),
      }),
    ],
    series: [{ label: " ", value: across }, ...lines],
    hooks: { drawAxes: overTime ? [(plot) => shade(plot, marks, colours.error)] : [] },
  };
  const plot = new uPlot(options, uPlot.join(runs.map((run) => [run.x, ...run.series.map((line) => line.y)])), place);
  const picked = ({ offsetX }) => new CustomEvent("pick-time", { bubbles: true, detail: plot.posToVal(offsetX, "x") });
  if (overTime) plot.over.addEventListener("click", (event) => place.dispatchEvent(picked(event)));
  return plot;
}

/** A band for each outage or change. One that never ends has no `to_s`. */
function shade(plot, marks, colour) {
  const { ctx, bbox, scales } = plot;
  const across = (time) => plot.valToPos(Math.min(time ?? Infinity, scales.x.max), "x", true);
  ctx.save();
  for (const { from_s, to_s } of marks.filter(({ from_s }) => from_s < scales.x.max)) {
    ctx.fillStyle = `${colour}22`;
    ctx.fillRect(across(from_s), bbox.top, across(to_s) - across(from_s), bbox.height);
    ctx.fillStyle = `${colour}99`;
    ctx.fillRect(across(from_s), bbox.top, uPlot.pxRatio, bbox.height);
  }
  ctx.restore();
}

const powersOfTen = (least, most) =>
  Array.from({ length: 17 }, (_, power) => 10 ** (power - 6)).filter((value) => value >= least * 0.99 && value <= most * 1.01);

/** A row for each environment, and a bar for each invocation. */
export function drawTimeline(place, key, { from_s, to_s, lanes, bars }, colours) {
  const look = lookOf(place);
  const paint = (plot) => {
    const { ctx, bbox } = plot;
    const row = bbox.height / Math.max(lanes, 5);
    const across = (time) => plot.valToPos(Math.min(Math.max(time, from_s), to_s), "x", true);
    for (const { colour, at } of bars) {
      ctx.fillStyle = colours[colour];
      for (const [lane, start, end] of at) {
        if (end < from_s) continue;
        const width = across(end) - across(start) - 0.75 * uPlot.pxRatio; // a gap parts bars that touch
        ctx.fillRect(across(start), bbox.top + (lane + 0.12) * row, Math.max(width, 1.25 * uPlot.pxRatio), 0.76 * row);
      }
    }
  };
  const options = {
    width: look.width,
    height: place.clientHeight,
    padding: [4, 20, 0, 20],
    cursor: { show: false },
    legend: { show: false },
    scales: { x: { time: false, range: [from_s, to_s] }, y: { range: [0, 1] } },
    axes: [timeAxis(look), { show: false }],
    series: [{}, {}],
    hooks: { draw: [paint] },
  };
  replacePlots(place, () => [new uPlot(options, [[from_s, to_s], [null, null]], place)]);
  const swatch = (colour) => element("i", { style: `background: ${colours[colour]}` });
  key.replaceChildren(...bars.map(({ label, colour }) => element("span", {}, swatch(colour), label)));
}
