// Draws each figure of a page, in the page's colours, from the JSON that it carries. See accounting/charts.py.

import { CONFIG, colour, loadPlotly } from "../reports/plotly.js";

function painted(token) {
  const [name, opacity] = token.slice(2).split(" ");
  return colour(name, opacity);
}

// Only under these keys, since a user or a queue might be named like a token.
function withColours(key, value) {
  if (key === "colorscale") return value.map(([place, token]) => [place, painted(token)]);
  if (!key.endsWith("color")) return value;
  return Array.isArray(value) ? value.map(painted) : painted(value);
}

function draw(element) {
  const { data, layout, height } = JSON.parse(document.getElementById(element.dataset.plot).textContent, withColours);
  const axis = { automargin: true, fixedrange: true, zeroline: false, gridcolor: colour("rule"), ticklabelstandoff: 6 };
  const family = getComputedStyle(element).fontFamily;
  element.style.height = `${height}px`;
  if (!window.Plotly) return;
  const themed = {
    margin: { l: 8, r: 18, t: 8, b: 8 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family, size: 11.5, color: colour("quiet") },
    hovermode: "closest",
    hoverlabel: { bgcolor: colour("panel"), bordercolor: colour("edge"), font: { family, size: 12, color: colour("ink") } },
    dragmode: false,
    legend: { orientation: "h", traceorder: "normal", x: 0, y: 1, yanchor: "bottom" },
    ...layout,
  };
  for (const name of ["xaxis", "yaxis", ...Object.keys(layout)]) {
    if (/^[xy]axis/.test(name)) themed[name] = { ...axis, ...layout[name] };
  }
  Plotly.react(element, data, themed, CONFIG);
}

let isWanted = false;

function drawAll() {
  const elements = document.querySelectorAll("[data-plot]");
  elements.forEach(draw);
  if (elements.length && !isWanted) loadPlotly(drawAll);
  isWanted ||= elements.length > 0;
}

document.addEventListener("refreshed", drawAll);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
drawAll();
