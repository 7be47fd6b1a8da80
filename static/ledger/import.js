// Uploads the chosen logs, and then sends the form with only their names and digests.

import { post, upload } from "./uploading.js";

const MOST_FILES = 100;
const [meter, failure] = ["sending", "failure"].map((id) => document.getElementById(id));
const form = meter.closest("form");
const { logs, dataset, csrfmiddlewaretoken } = form.elements;

function show(text, share) {
  const [doing, percent, bar] = meter.children;
  doing.textContent = text;
  percent.textContent = bar.firstElementChild.style.width = `${Math.floor(100 * share)}%`;
}

const hidden = (name, value) => Object.assign(document.createElement("input"), { type: "hidden", name, value });

async function uploaded() {
  if (!logs.files.length) throw new Error("Choose a log.");
  if (logs.files.length > MOST_FILES) throw new Error(`Choose at most ${MOST_FILES} logs at once, or join them into one.`);
  const body = new FormData(form);
  body.delete("logs");
  await post(`${location.pathname}/check`, { body }, () => show("Waiting for the console", 0));
  const fields = [];
  for (const file of logs.files) {
    const tell = (doing, done) => show(`${doing} ${file.name}`, done / (file.size || 1));
    fields.push(hidden("digest", await upload(file, location.pathname, csrfmiddlewaretoken.value, tell)), hidden("file", file.name));
  }
  return fields;
}

function setBusy(isBusy, problem = "") {
  form.querySelector("button").disabled = isBusy;
  [meter.hidden, failure.hidden, failure.textContent] = [!isBusy, !problem, problem];
}

logs.addEventListener("input", () => {
  dataset.value ||= logs.files[0]?.name.match(/[A-Za-z0-9][\w-]{0,99}/)?.[0] ?? "";
});

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  setBusy(true);
  try {
    const fields = await uploaded();
    form.append(...fields);
    form.submit();
    for (const field of fields) field.remove();
  } catch (error) {
    setBusy(false, error.message);
  }
});

addEventListener("pageshow", () => setBusy(false));
