// Keeps the navigation's counts current. They are outside the part of a page that refreshes itself.

const EVERY_MS = 10000;

function keepCurrent(badge) {
  async function refresh() {
    if (document.hidden) return;
    const response = await fetch(badge.dataset.url).catch(() => null);
    if (!response?.ok) return;
    const { count } = await response.json();
    badge.textContent = count.toLocaleString("en");
    badge.hidden = !count;
  }

  setInterval(refresh, EVERY_MS);
  document.addEventListener("visibilitychange", refresh);
  // Beside the list itself, it must not lag.
  if (badge.closest("a").pathname === location.pathname) document.addEventListener("refreshed", refresh);
}

document.querySelectorAll(".side .count").forEach(keepCurrent);
