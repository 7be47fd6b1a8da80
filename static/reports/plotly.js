// What every Plotly chart shares: its settings, its colours, and fetching the library.

export const CONFIG = { displayModeBar: false, showSendToCloud: false, responsive: true, doubleClick: false, showTips: false, showAxisDragHandles: false };

// What the style sheets say, in a form that Plotly reads.
const colours = new Map();

export function colour(token, opacity = 1) {
  const key = `${token} ${matchMedia("(prefers-color-scheme: dark)").matches}`;
  if (!colours.has(key)) {
    const probe = document.body.appendChild(document.createElement("i"));
    if (token.startsWith("look-")) probe.className = token;
    else probe.style.color = `var(--${token})`;
    colours.set(key, getComputedStyle(probe).color.match(/[\d.]+/g).slice(0, 3).join(","));
    probe.remove();
  }
  return `rgba(${colours.get(key)},${opacity})`;
}

// plotly.js is large, so it is fetched only after the page has been painted.
export function loadPlotly(then) {
  requestAnimationFrame(() => {
    const script = document.createElement("script");
    script.src = document.querySelector("[data-plotly]").dataset.plotly;
    script.onload = then;
    document.head.append(script);
  });
}
