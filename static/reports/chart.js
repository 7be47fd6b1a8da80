// The overview's charts. plotly.js is large, so it is fetched only after the page has been painted.

const REFRESH_MS = 5000;
const SHORTEST_SPAN_MS = 5 * 60000;
const LONGEST_STEP_MS = 3 * REFRESH_MS;
const CONFIG = { displayModeBar: false, showSendToCloud: false, responsive: true };

function colour(token, strength = 100) {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = `var(--${token})`;
  const [red, green, blue] = getComputedStyle(probe).color.match(/[\d.]+/g);
  probe.remove();
  return `rgba(${red},${green},${blue},${strength / 100})`;
}

// Plotly has no time zones, so it is given the viewer's wall-clock time.
const wallClock = (ms) => new Date(ms - new Date(ms).getTimezoneOffset() * 60000).toISOString().slice(0, 19);

// One run of samples for each stretch in which the console was up, so that an outage shows as a gap.
function stretches(samples) {
  const runs = [];
  let previous = -Infinity;
  for (const sample of samples) {
    const at = Date.parse(sample.at);
    if (at - previous > LONGEST_STEP_MS) runs.push([]);
    runs.at(-1).push(sample);
    previous = at;
  }
  return runs;
}

function traces(samples, field, name, token, isFilled) {
  return stretches(samples).map((run) => ({
    name,
    x: run.map((sample) => wallClock(Date.parse(sample.at))),
    y: run.map((sample) => sample[field]),
    mode: "lines",
    line: { shape: "hv", width: 1.5, color: colour(token), dash: isFilled ? "solid" : "dot" },
    ...(isFilled && { fill: "tozeroy", fillcolor: colour(token, 16) }),
  }));
}

function draw(element, data, since) {
  const highest = Math.max(1, ...data.flatMap((trace) => trace.y));
  const axis = { fixedrange: true, zeroline: false, gridcolor: colour("rule"), automargin: true };
  const layout = {
    margin: { l: 24, r: 4, t: 8, b: 24 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: getComputedStyle(element).fontFamily, size: 11, color: colour("quiet") },
    showlegend: false,
    hovermode: "x unified",
    hoverlabel: { bgcolor: colour("panel"), bordercolor: colour("edge"), font: { color: colour("ink") } },
    xaxis: { ...axis, type: "date", showgrid: false, nticks: 7, tickformat: "%H:%M", hoverformat: "%H:%M:%S" },
    yaxis: { ...axis, range: [0, highest * 1.1], ticklabelstandoff: 6, ...(highest <= 4 ? { dtick: 1 } : { nticks: 5 }) },
  };
  layout.xaxis.range = [wallClock(since), wallClock(Date.now())];
  Plotly.react(element, data, layout, CONFIG);
}

async function update(charts) {
  const response = await fetch(charts.dataset.samples).catch(() => null);
  if (!response?.ok) return; // The page itself says when it is stale.
  const { items } = await response.json();
  const since = Math.min(Date.now() - SHORTEST_SPAN_MS, ...items.slice(0, 1).map((sample) => Date.parse(sample.at)));
  const cores = [...traces(items, "allocated_cpus", "allocated", "running", true), ...traces(items, "cpus", "online", "quiet")];
  draw(charts.querySelector("[data-chart=cores]"), cores, since);
  draw(charts.querySelector("[data-chart=queue]"), traces(items, "queued_tasks", "queued", "quiet", true), since);
}

function updateAll() {
  if (!document.hidden) document.querySelectorAll("[data-samples]").forEach(update);
}

requestAnimationFrame(() => {
  const script = document.createElement("script");
  script.src = document.querySelector("[data-plotly]").dataset.plotly;
  script.onload = () => {
    updateAll();
    setInterval(updateAll, REFRESH_MS);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", updateAll);
  };
  document.head.append(script);
});
