// Asks for a time limit and a memory size to suit what has been typed so far. Only its button changes the form.

const PAUSE_MS = 400;
const ASKED = ["command", "name", "nodes", "cpus", "gpus"];
const place = document.getElementById("suggestion");
const { elements } = place.closest("form");
let latest = 0;

async function refresh(turn) {
  if (turn !== latest) return;
  const body = new URLSearchParams([...ASKED, "csrfmiddlewaretoken"].map((name) => [name, elements[name].value]));
  const request = { method: "POST", body, redirect: "error" };
  const html = await fetch(place.dataset.url, request).then((answer) => (answer.ok ? answer.text() : ""), () => "");
  if (turn === latest) place.innerHTML = html.trim();
}

for (const name of ASKED) elements[name].addEventListener("input", () => setTimeout(refresh, PAUSE_MS, ++latest));
if (elements.command.value) refresh(latest);

place.addEventListener("click", ({ target }) => {
  if (target.dataset.time) elements.time_limit_s.value = target.dataset.time;
  if (target.dataset.memory) elements.memory_mb.value = target.dataset.memory;
});
