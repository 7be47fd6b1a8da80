// Draws one chart with Plotly. It is given only numbers: names, which Plotly would read as markup, stay in the key.

import { CONFIG, colour } from "./plotly.js";
import { timeTicks } from "./ticks.js";

const WAIT_TICKS_S = [0.001, 0.01, 0.1, 1, 10, 60, 600, 3600, 6 * 3600, 86400, 7 * 86400, 30 * 86400, 365 * 86400];
const UNITS = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"], [0.001, "ms"]];

const rounded = (value) => value.toLocaleString(undefined, { maximumFractionDigits: value < 1 ? 2 : value < 10 ? 1 : 0 });

function duration(seconds) {
  const [size, unit] = UNITS.find(([size]) => seconds >= size) ?? UNITS.at(-1);
  return `${rounded(seconds / size)} ${unit}`;
}

const watts = (value) => (value < 10_000 ? `${rounded(value)} W` : `${(value / 1000).toLocaleString(undefined, { maximumFractionDigits: 1 })} kW`);

export const formats = { levels: rounded, counts: rounded, waits: duration, watts };

// Each run of steps that are wanted, as its first and the one after its last.
function* runs(count, isWanted) {
  for (let first = 0; first < count; first++) {
    if (!isWanted(first)) continue;
    let stop = first;
    while (stop < count && isWanted(stop)) stop++;
    yield [first, stop];
    first = stop;
  }
}

// The corners from which a line of shape "hv" draws these steps, rightwards or leftwards.
function stairs(edges, heights, [first, stop], way = 1) {
  const [from, to, ahead] = way > 0 ? [first, stop, 0] : [stop - 1, first - 1, 1];
  const points = [];
  for (let step = from; step !== to; step += way) {
    if (step === from || heights[step] !== heights[step - way]) points.push([edges[step + ahead], heights[step]]);
  }
  return [...points, [edges[to + ahead], heights[to - way]]];
}

function trace(pieces, style) {
  const points = pieces.flatMap((piece) => [...piece, [null, null]]);
  return { x: points.map(([x]) => x), y: points.map(([, y]) => y), mode: "lines", hoverinfo: "skip", ...style };
}

// Outlines of our own, since Plotly's stacking would draw across a gap.
function bands(series, edges) {
  let floor = edges.map(() => 0);
  const traces = series.map(({ values, look }) => {
    const [below, above] = [floor, values.map((value, step) => floor[step] + value)];
    floor = above;
    const outlines = [...runs(values.length, (step) => values[step])].map((run) => [...stairs(edges, above, run), ...stairs(edges, below, run, -1)]);
    const fillcolor = colour(`look-${look}`, { idle: 0.2, stopped: 0.35, others: 0.45, drawn: 0.45 }[look] ?? 0.85);
    const hatching = { fillpattern: { shape: "/", size: 6, solidity: 0.3, fgcolor: fillcolor, bgcolor: colour("quiet", 0.12) } };
    return trace(outlines, { fill: "toself", fillcolor, line: { width: 0, shape: "hv", simplify: false }, ...(look === "reserved" && hatching) });
  });
  return { traces, highest: Math.max(0, ...floor) };
}

function amounts(kind, series, edges) {
  const budget = series.find((each) => each.look === "budget");
  const { traces, highest } = bands(series.filter((each) => each !== budget), edges);
  if (budget) {
    const pieces = [...runs(budget.values.length, (step) => budget.values[step])].map((run) => stairs(edges, budget.values, run));
    traces.push(trace(pieces, { line: { color: colour("look-budget"), width: 1.5, dash: "dash", shape: "hv" } }));
  }
  const top = Math.max(1, highest, ...(budget?.values ?? []));
  const ticks = top <= 4 ? { dtick: 1 } : { nticks: 5, tickformat: "~s" };
  return { traces, yaxis: { range: [0, top * 1.06], ticksuffix: kind === "watts" ? "W" : "", ...ticks } };
}

function waits(series, edges) {
  const middles = edges.slice(1).map((edge, step) => (edge + edges[step]) / 2);
  const traces = series.toReversed().flatMap(({ values, look }) => {
    const color = colour(`look-${look}`);
    const alone = [...runs(values.length, (step) => values[step])].filter(([first, stop]) => stop - first === 1);
    return [
      { x: middles, y: values, mode: "lines", hoverinfo: "skip", line: { color, width: 1.5 } },
      trace([alone.map(([step]) => [middles[step], values[step]])], { mode: "markers", marker: { color, size: 4 } }),
    ];
  });
  const seen = series.flatMap((each) => each.values).filter(Boolean);
  const low = WAIT_TICKS_S.findLast((tick) => tick <= Math.min(1, ...seen)) ?? WAIT_TICKS_S[0];
  const high = WAIT_TICKS_S.find((tick) => tick > Math.max(low, ...seen)) ?? WAIT_TICKS_S.at(-1);
  const range = [Math.log10(low) - 0.05, Math.log10(high) + 0.1];
  return { traces, yaxis: { type: "log", range, tickvals: WAIT_TICKS_S, ticktext: WAIT_TICKS_S.map(duration) } };
}

function outages(edges, sampled) {
  const since = sampled.indexOf(1);
  const look = { type: "rect", yref: "paper", y0: 0, y1: 1, layer: "below", line: { width: 0 }, fillcolor: colour("wary", 0.1) };
  const gaps = since < 0 ? [] : [...runs(sampled.length, (step) => step > since && !sampled[step])];
  return gaps.map(([first, stop]) => ({ ...look, x0: edges[first], x1: edges[stop] }));
}

export function draw(element, kind, series, past, zooms) {
  const edges = Array.from({ length: past.sampled.length + 1 }, (_, step) => past.since + step * past.step);
  const { traces, yaxis } = kind === "waits" ? waits(series, edges) : amounts(kind, series, edges);
  const canZoom = zooms && !matchMedia("(hover: none)").matches; // Or a finger could not scroll past the chart.
  const axis = { zeroline: false, gridcolor: colour("rule") };
  const layout = {
    margin: { l: 46, r: 10, t: 6, b: 22 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: getComputedStyle(element).fontFamily, size: 11, color: colour("quiet") },
    showlegend: false,
    hovermode: false,
    dragmode: canZoom && "zoom",
    shapes: outages(edges, past.sampled),
    xaxis: {
      ...axis, type: "linear", range: [edges[0], edges.at(-1)], fixedrange: !canZoom, showgrid: false,
      showline: true, linecolor: colour("edge"), tickangle: 0, ...timeTicks(edges[0], edges.at(-1), element.clientWidth / 75),
    },
    yaxis: { ...axis, fixedrange: true, ticklabelstandoff: 6, ...yaxis },
  };
  Plotly.react(element, traces, layout, CONFIG);
}
