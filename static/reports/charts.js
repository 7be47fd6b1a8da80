// Keeps the charts of a page in step with the history that it carries. Each chart's key shows the values at one step,
// as links to what is behind them. That step is the latest, unless the pointer or the arrow keys have chosen another.

import { draw, formats } from "./plot.js";
import { loadPlotly } from "./plotly.js";

const NAME_COLOURS = 6;
const NONE = { levels: "None in this period", counts: "No task ended in this period", waits: "No job started in this period" };
const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const stepFormats = {
  seconds: new Intl.DateTimeFormat(undefined, { ...clock, second: "2-digit" }),
  minutes: new Intl.DateTimeFormat(undefined, { weekday: "short", month: "short", day: "numeric", ...clock }),
};

let past = null;
let pastText = "";
let chosenTime = null; // In seconds, so that it stays put while steps come and go.
let pointer = null;
let isDragging = false;
const coloursOfNames = { user: new Map(), queue: new Map() };

const figures = () => [...document.querySelectorAll("[data-chart]")];
const seriesOf = (figure) => past.charts[figure.dataset.chart] ?? [];
const startOf = (step) => past.since + step * past.step;
const iso = (seconds) => new Date(Math.round(seconds) * 1000).toISOString().replace(".000", "");
const clamp = (step) => Math.max(0, Math.min(past.sampled.length - 1, step));
const latestStep = () => clamp(past.sampled.lastIndexOf(1));
const shownStep = () => (chosenTime === null ? latestStep() : clamp(Math.floor((chosenTime - past.since) / past.step)));

// A name keeps its colour from one update to the next, and has the same in every chart that has room for that.
function colourNames([chart, series]) {
  const colourOfName = coloursOfNames[chart.split("_by_")[1]];
  const named = series.filter((each) => !each.look);
  const free = new Set(Array(NAME_COLOURS).keys());
  const newcomers = named.filter((each) => !free.delete((each.colour = colourOfName.get(each.label))));
  for (const each of newcomers) {
    const uses = (colour) => [...colourOfName.values()].filter((other) => other === colour).length;
    each.colour = [...free].sort((one, other) => uses(one) - uses(other))[0];
    free.delete(each.colour);
    if (!colourOfName.has(each.label)) colourOfName.set(each.label, each.colour);
  }
  for (const each of named) each.look = `name-${each.colour}`;
  series.sort((one, other) => (one.colour ?? NAME_COLOURS) - (other.colour ?? NAME_COLOURS));
}

const isOfEvents = (figure) => ["counts", "waits"].includes(figure.dataset.kind);
const isWhole = (figure) => chosenTime === null && figure.dataset.kind === "counts";

// The latest step may well have had no start in it, so the chart of waits tells of the last that had.
function stepIn(figure) {
  if (chosenTime !== null || figure.dataset.kind !== "waits") return shownStep();
  const last = seriesOf(figure)[0].values.findLastIndex((value) => value !== null);
  return last < 0 ? latestStep() : last;
}

function addressOf(figure, series) {
  const step = stepIn(figure);
  const isPresent = step === latestStep() && startOf(step + 1) > Date.now() / 1000 - 4 * past.sampleEvery;
  if (!series.then || (series.now && isPresent)) return series.now;
  const [first, last] = isWhole(figure) ? [0, past.sampled.length - 1] : [step, step];
  // A sample counts what happened since the one before it, however long ago that was.
  const before = first ? past.sampled.lastIndexOf(1, first - 1) : -1;
  const since = isOfEvents(figure) ? startOf(before < 0 ? first : before + 1) - 2 * past.sampleEvery : startOf(first);
  return `${series.then}&${new URLSearchParams({ since: iso(since), until: iso(startOf(last + 1)) })}`;
}

function wordsFor(step) {
  const [start, end] = [startOf(step), startOf(step + 1)].map((seconds) => new Date(seconds * 1000));
  const period = stepFormats[past.step < 60 ? "seconds" : "minutes"].formatRange(start, end);
  return past.sampled[step] ? period : `${period}: no samples`;
}

// Links are changed in place, so that one which has the focus keeps it.
function showKey(figure) {
  const [step, series, key] = [stepIn(figure), seriesOf(figure), figure.querySelector(".key")];
  while (key.children.length > series.length) key.lastChild.remove();
  series.forEach((each, place) => {
    if (!key.children[place]) key.insertAdjacentHTML("beforeend", '<li><a class="plain"><i></i><span></span><strong></strong></a></li>');
    const link = key.children[place].firstChild;
    const value = isWhole(figure) ? each.values.reduce((sum, count) => sum + count, 0) : each.values[step];
    link.href = addressOf(figure, each);
    link.children[0].className = `look-${each.look}`;
    link.children[1].textContent = each.label;
    link.children[2].textContent = value == null ? "–" : formats[figure.dataset.kind](value);
    link.classList.toggle("aimed", pointer?.figure === figure && pointer.series === each);
  });
  const when = isWhole(figure) ? "in all" : wordsFor(step);
  const [plot, cursor] = [figure.querySelector(".plot"), figure.querySelector(".cursor")];
  figure.querySelector(".when").textContent = when;
  const values = [...key.querySelectorAll("a")].map((link) => `${link.children[1].textContent} ${link.children[2].textContent}`);
  Object.assign(plot, { ariaValueMax: past.sampled.length - 1, ariaValueNow: step, ariaValueText: [when, ...values].join(", ") });
  const area = areaOf(figure);
  cursor.hidden = chosenTime === null || !area;
  if (cursor.hidden) return;
  const [frame, width] = [plot.getBoundingClientRect(), area.width / past.sampled.length];
  cursor.style.cssText = `left:${area.left - frame.left + step * width}px;width:${width}px;top:${area.top - frame.top}px;height:${area.height}px`;
}

const areaOf = (figure) => figure.querySelector(".nsewdrag")?.getBoundingClientRect();
const showKeys = () => figures().forEach(showKey);

// The band that the pointer is in, or else the nearest that has any thickness.
function seriesAt(figure, step, share) {
  const series = seriesOf(figure);
  if (!["levels", "counts"].includes(figure.dataset.kind)) return series[0];
  let rest = share * figure.querySelector(".drawing").layout.yaxis.range[1];
  const present = series.filter((each) => each.values[step]);
  return present.find((each) => (rest -= each.values[step]) < 0) ?? present.at(-1);
}

function aim({ figure, x, y }) {
  const area = areaOf(figure);
  if (!area) return;
  const step = clamp(Math.floor(((x - area.left) / area.width) * past.sampled.length));
  chosenTime = startOf(step);
  pointer = { figure, x, y, series: past.sampled[step] ? seriesAt(figure, step, (area.bottom - y) / area.height) : undefined };
}

function zoom(figure, change) {
  const [from, to] = [change["xaxis.range[0]"], change["xaxis.range[1]"]];
  if (!(from < to)) return;
  pastText = ""; // Whatever comes back is drawn, which also undoes Plotly's own zoom.
  document.dispatchEvent(new CustomEvent("requery", { detail: { since: iso(from), until: iso(Math.max(to, from + 30)) } }));
}

function redraw() {
  if (!window.Plotly) return;
  for (const figure of figures()) {
    const [drawing, nothing, series] = [figure.querySelector(".drawing"), figure.querySelector(".nothing"), seriesOf(figure)];
    const isNew = !drawing.layout;
    draw(drawing, figure.dataset.kind, series, past, Boolean(figure.closest("[data-zooms]")));
    if (isNew) drawing.on("plotly_relayout", (change) => zoom(figure, change));
    nothing.hidden = series.some((each) => each.values.some(Boolean));
    nothing.textContent = past.sampled.includes(1) ? NONE[figure.dataset.kind] : "No samples in this period";
  }
  if (pointer) aim(pointer);
  showKeys();
}

function update() {
  const text = document.getElementById("chart-data").textContent;
  if (text === pastText || isDragging) return;
  [pastText, past] = [text, JSON.parse(text)];
  Object.entries(past.charts).forEach(colourNames);
  showKeys();
  redraw();
}

const plotUnder = (event) => event.target.closest?.("[data-chart] .plot");

document.addEventListener("pointermove", (event) => {
  const figure = event.target.closest?.("[data-chart]");
  if (isDragging || (!figure && !pointer)) return;
  if (plotUnder(event)) aim({ figure, x: event.clientX, y: event.clientY });
  else if (figure === pointer?.figure) return; // On the way to a link of the key, the step stays chosen.
  else pointer = chosenTime = null;
  showKeys();
});

document.addEventListener("pointerdown", (event) => {
  isDragging = Boolean(plotUnder(event));
  if (isDragging) aim({ figure: event.target.closest("[data-chart]"), x: event.clientX, y: event.clientY });
}, true);

for (const name of ["pointerup", "pointercancel"]) {
  document.addEventListener(name, () => (isDragging = false), true);
}

document.addEventListener("click", (event) => {
  if (!plotUnder(event)) return;
  showKeys();
  // A finger cannot hover, so a tap only chooses the step, and the key has the links.
  if (!pointer?.series || matchMedia("(hover: none)").matches) return;
  const address = addressOf(pointer.figure, pointer.series);
  if (event.ctrlKey || event.metaKey) open(address);
  else location.assign(address);
});

document.addEventListener("keydown", (event) => {
  if (!plotUnder(event) || event.altKey || event.ctrlKey || event.metaKey) return;
  const [step, stride] = [shownStep(), event.shiftKey ? 10 : 1];
  const next = { ArrowLeft: step - stride, ArrowRight: step + stride, Home: 0, End: latestStep(), Escape: null }[event.key];
  if (next === undefined) return;
  event.preventDefault();
  [pointer, chosenTime] = [null, next === null ? null : startOf(clamp(next))];
  showKeys();
});

document.addEventListener("refreshed", update);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
update();
loadPlotly(redraw);
