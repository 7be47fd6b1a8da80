// Shows the job that the values typed so far would give. The revision that Submit sends comes with what is shown.

const PAUSE_MS = 150;
const form = document.getElementById("run");
const preview = document.getElementById("preview");
let latest = 0;

async function refresh(turn) {
  if (turn !== latest) return;
  const request = { method: "POST", body: new FormData(form), redirect: "error" };
  const html = await fetch(form.dataset.preview, request).then((answer) => answer.ok && answer.text(), () => null);
  if (turn !== latest) return;
  if (html) preview.innerHTML = html;
  else preview.textContent = "The console did not answer, so the job cannot be shown. Reload the page.";
}

form.addEventListener("input", () => setTimeout(refresh, PAUSE_MS, ++latest));
