// Keeps dropped files in the page, and asks the console how the job file is understood whenever anything changes.

const TYPING_PAUSE_MS = 400;
const ROOM_FOR_EACH_PART = 300;
const JOB_FILE_AT_TOP = /^[^/]+\/[^/]+\.(sub|submit|jdl|condor|dag|sbatch|slurm|pbs|qsub)$/i;
const files = new Map(); // By path.
const fresh = new Set(); // Paths that the console has not yet considered as the job file itself.
let pause, inFlight, isSubmitting;

const byId = (id) => document.getElementById(id);

function complain(text) {
  const notice = Object.assign(document.createElement("p"), { className: "notice urgent", role: "alert", textContent: text });
  byId("understood").replaceChildren(notice);
}

function bodyFor(form, action) {
  const body = new FormData(form);
  body.delete("files");
  body.set("action", action);
  for (const [path, file] of files) {
    body.append("files", file);
    body.append("paths", path);
  }
  for (const path of fresh) body.append("fresh", path);
  return body;
}

function fits(form, body) {
  const bytes = [...body.values()].reduce((sum, part) => sum + new Blob([part]).size + ROOM_FOR_EACH_PART, 0);
  return files.size <= Number(form.dataset.mostFiles) && bytes <= Number(form.dataset.mostBytes);
}

function show(form, html) {
  byId("understood").innerHTML = html;
  fresh.clear();
  const picked = byId("picked");
  if (!picked) return;
  form.elements.command.value = picked.value;
  form.elements.file_name.value = picked.dataset.name;
  files.delete(picked.dataset.name); // The box has it now, and may be edited.
  picked.remove();
  listFiles();
}

async function ask(action) {
  if (isSubmitting) return;
  const form = byId("job-file");
  const body = bodyFor(form, action);
  const request = new AbortController();
  markStale();
  inFlight = request;
  isSubmitting = action === "submit";
  try {
    if (!fits(form, body)) return complain("That is more than this page takes. Remove some files, or use grid submit FILE.");
    const options = { method: "POST", body, headers: { "HX-Request": "true" }, signal: request.signal };
    const response = await fetch(form.getAttribute("action"), options);
    const elsewhere = response.headers.get("HX-Redirect") ?? (response.redirected && response.url);
    if (elsewhere) return location.assign(elsewhere);
    if (response.ok || response.status === 422) show(form, await response.text());
    else complain(`The console answered ${response.status} ${response.statusText}.`);
  } catch (error) {
    const advice = isSubmitting ? "See Jobs before you submit it again." : "If a file has changed, drop it again.";
    if (error.name !== "AbortError") complain(`The console could not be asked. ${advice}`);
  } finally {
    isSubmitting = false;
    if (!request.signal.aborted) byId("understood").ariaBusy = "false";
  }
}

// What is submitted must be what was shown.
function markStale() {
  clearTimeout(pause);
  inFlight?.abort();
  byId("understood").ariaBusy = "true";
  for (const button of byId("understood").querySelectorAll("button")) button.disabled = true;
}

function listFiles() {
  const items = [...files.keys()].map((path) => {
    const item = document.createElement("li");
    const remove = Object.assign(document.createElement("button"), { type: "button", className: "link", textContent: "✕" });
    remove.ariaLabel = `Remove ${path}`;
    remove.addEventListener("click", () => {
      files.delete(path);
      listFiles();
      ask("read");
    });
    item.append(Object.assign(document.createElement("code"), { textContent: path }), remove);
    return item;
  });
  byId("dropped").replaceChildren(...items);
  byId("dropped").hidden = !items.length;
}

async function* filesIn(entry) {
  if (entry instanceof File) return yield [entry.name, entry];
  if (entry.isFile) return yield [entry.fullPath.slice(1), await new Promise((...ends) => entry.file(...ends))];
  const reader = entry.createReader();
  for (let batch; (batch = await new Promise((...ends) => reader.readEntries(...ends))).length; ) {
    for (const child of batch) yield* filesIn(child);
  }
}

async function take(entries) {
  if (!byId("job-file")) await turnToJobFilePage();
  const found = [];
  for (const entry of entries) {
    for await (const each of filesIn(entry)) {
      if (found.push(each) > Number(byId("job-file").dataset.mostFiles)) {
        return complain("That is more files than this page takes. Drop only those that the job needs, or use grid submit FILE.");
      }
    }
  }
  // One folder that has a job file, dropped on an empty page, is the folder to submit from.
  const isFirst = entries.length === 1 && !files.size && !byId("job-file").elements.command.value.trim();
  const isSubmitFolder = isFirst && found.some(([path]) => JOB_FILE_AT_TOP.test(path));
  for (const [whole, file] of found) {
    const path = isSubmitFolder ? whole.slice(whole.indexOf("/") + 1) : whole;
    files.set(path, file);
    if (!path.includes("/")) fresh.add(path);
  }
  listFiles();
  ask("read");
}

// In place, since dropped files would not survive loading another page.
async function turnToJobFilePage() {
  const url = byId("job-file-tab").href;
  const page = new DOMParser().parseFromString(await (await fetch(url)).text(), "text/html");
  byId("main").replaceWith(page.getElementById("main"));
  history.replaceState(null, "", url);
}

const isDroppingFiles = (event) => event.dataTransfer.types.includes("Files") && !event.target.matches("#id_inputs");

document.addEventListener("dragover", (event) => {
  if (!isDroppingFiles(event)) return;
  event.preventDefault();
  document.body.classList.add("is-dragging");
});
document.addEventListener("dragleave", () => document.body.classList.remove("is-dragging"));
document.addEventListener("drop", (event) => {
  if (!isDroppingFiles(event)) return;
  event.preventDefault();
  document.body.classList.remove("is-dragging");
  take([...event.dataTransfer.items].map((item) => item.webkitGetAsEntry() ?? item.getAsFile()).filter(Boolean));
});

document.addEventListener("input", ({ target }) => {
  if (target.form?.id !== "job-file" || isSubmitting) return;
  if (target.id === "files") {
    take([...target.files]);
    target.value = "";
    return;
  }
  if (!target.form.elements.command.value) target.form.elements.file_name.value = "";
  markStale();
  pause = setTimeout(() => ask("read"), TYPING_PAUSE_MS);
});

document.addEventListener("submit", (event) => {
  if (event.target.id !== "job-file") return;
  event.preventDefault();
  ask(event.submitter?.value ?? "read");
});
