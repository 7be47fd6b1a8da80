// Sends the archive, or one made of the folder, in pieces, going on after a break, and then the form with only its digest.

import { archiveOf } from "./folder.js";
import { sha256 } from "./sha256.js";

const PIECE_BYTES = 4_000_000;
const RETRY_PAUSES_S = [0.5, 1, 2, 4, 8, 15, 30];
const meter = document.getElementById("sending");
const failure = document.getElementById("failure");
const form = meter.closest("form");
const fields = form.elements;

function show(doing, done, total) {
  const share = `${Math.floor((100 * done) / (total || 1))}%`;
  meter.children[0].textContent = doing;
  meter.children[1].textContent = meter.querySelector(".running").style.width = share;
}

async function send(file, digest, offset, body) {
  const query = new URLSearchParams({ name: fields.name.value, size: file.size, offset });
  const headers = { "X-CSRFToken": fields.csrfmiddlewaretoken.value, "Content-Type": "application/octet-stream" };
  for (const pause of RETRY_PAUSES_S) {
    const answer = await fetch(`${location.pathname}/${digest}?${query}`, { method: "POST", headers, body }).catch(() => null);
    if (answer && answer.status < 500) {
      const { stored, detail } = await answer.json().catch(() => ({ detail: "Reload the page, and try again." }));
      if (detail) throw new Error(detail);
      return stored;
    }
    show("Waiting for the console", offset, file.size);
    await new Promise((resume) => setTimeout(resume, 1000 * pause));
  }
  throw new Error("The console does not answer. Publish again to go on from where this stopped.");
}

async function chosen() {
  if (fields.folder.files.length) return archiveOf(fields.folder.files, (...share) => show("Listing", ...share));
  if (!fields.archive.files.length) throw new Error("Choose an archive or a folder.");
  return fields.archive.files[0];
}

fields.archive.addEventListener("input", () => (fields.folder.value = ""));
fields.folder.addEventListener("input", () => (fields.archive.value = ""));

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const button = form.querySelector("button");
  [button.disabled, meter.hidden, failure.hidden] = [true, false, true];
  try {
    const file = await chosen();
    const digest = await sha256(file, (done) => show("Reading", done, file.size));
    let offset = await send(file, digest, 0, "");
    while (offset < file.size) {
      show("Sending", offset, file.size);
      offset = await send(file, digest, offset, file.slice(offset, offset + PIECE_BYTES));
    }
    show("Checking the archive", 1, 1);
    fields.digest.value = digest;
    fields.folder.value = ""; // Or the form would carry every file's name.
    form.submit();
  } catch (error) {
    failure.textContent = error.message;
    [button.disabled, meter.hidden, failure.hidden] = [false, true, false];
  }
});
