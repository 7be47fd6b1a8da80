// Sends a file to the console in pieces, going on after a break from where it stopped.

import { sha256 } from "../packages/sha256.js";

const PIECE_BYTES = 4_000_000;
const RETRY_PAUSES_S = [0.5, 1, 2, 4, 8, 15, 30];

// Gives the console's answer, or throws its refusal. `waiting` is called while it does not answer.
export async function post(url, options, waiting) {
  for (const pause of RETRY_PAUSES_S) {
    const response = await fetch(url, { method: "POST", ...options }).catch(() => null);
    const answer = await response?.json().catch(() => null);
    if (answer?.detail && response.status !== 503) throw new Error(answer.detail);
    if (response?.status < 500) return answer ?? Promise.reject(new Error("Reload the page, and try again."));
    waiting();
    await new Promise((resume) => setTimeout(resume, 1000 * pause));
  }
  throw new Error("The console does not answer. Try again to go on from where this stopped.");
}

// Gives its digest. `show` is told what is going on, and how many bytes of the file that has reached.
export async function upload(file, url, csrfToken, show) {
  const digest = await sha256(file, (done) => show("Reading", done));
  const headers = { "X-CSRFToken": csrfToken, "Content-Type": "application/octet-stream" };
  let [stored, body] = [0, ""]; // An empty piece asks how much is there already.
  do {
    const query = new URLSearchParams({ name: file.name, size: file.size, offset: stored });
    ({ stored } = await post(`${url}/${digest}?${query}`, { headers, body }, () => show("Waiting to send", stored)));
    show("Sending", stored);
    body = file.slice(stored, stored + PIECE_BYTES);
  } while (stored < file.size);
  return digest;
}
