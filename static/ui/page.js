// What every page does: local times, the jump key, copy buttons, and filters that apply themselves.

const clock = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const formats = {
  today: new Intl.DateTimeFormat(undefined, clock),
  thisYear: new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", ...clock }),
  other: new Intl.DateTimeFormat(undefined, { year: "numeric", month: "short", day: "numeric", ...clock }),
  full: new Intl.DateTimeFormat(undefined, { dateStyle: "full", timeStyle: "long" }),
};

function showLocalTimes() {
  const now = new Date();
  for (const element of document.querySelectorAll("time")) {
    const at = new Date(element.dateTime);
    const nearness =
      at.toDateString() === now.toDateString() ? "today" : at.getFullYear() === now.getFullYear() ? "thisYear" : "other";
    const text = formats[nearness].format(at);
    if (element.textContent !== text) element.textContent = text;
    element.title = formats.full.format(at);
  }
}

async function copy(button) {
  const code = button.parentElement.querySelector("code");
  getSelection().selectAllChildren(code);
  // Over plain HTTP, a browser offers only the older way.
  const copied = await (navigator.clipboard?.writeText(code.textContent).then(() => true, () => false) ?? false);
  button.textContent = copied || document.execCommand("copy") ? "Copied" : "Press Ctrl-C";
}

showLocalTimes();
document.addEventListener("refreshed", showLocalTimes);

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input:not([type=checkbox]), textarea, select");
  if (event.key === "/" && !isTyping && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    document.getElementById("jump")?.focus();
  } else if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.matches("textarea")) {
    event.target.form.requestSubmit();
  }
});

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-copy]")) copy(target);
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-submit-on-change] select")) target.form.requestSubmit();
  if (target.id === "tick-all") {
    for (const box of target.form.querySelectorAll("[name=ids]")) box.checked = target.checked;
  }
});

// Every page tells the server the viewer's zone, so that a form that needs it seldom has to be drawn again.
function shareZone() {
  const page = document.documentElement.dataset;
  const cookie = `${page.zoneCookie}=${Intl.DateTimeFormat().resolvedOptions().timeZone ?? ""}|${-new Date().getTimezoneOffset()}`;
  const isKept = () => document.cookie.split("; ").includes(cookie);
  if (isKept()) return;
  document.cookie = `${cookie}; path=${page.cookiePath}; max-age=31536000; samesite=lax`;
  if (isKept()) page.zoneIsNew = "";
}

shareZone();
