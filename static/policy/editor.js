// Keeps the preview current, and presses the form's buttons without leaving the page. The server alone reads the
// draft: this posts the whole form, and takes from the answer either the remarks or the fields as well.

const TYPING_PAUSE_MS = 250;
const form = document.getElementById("policy");
const byId = (id) => document.getElementById(id);

let editCount = 0;
let previewedCount = 0;
let timer = null;
let previewing = null;
let pressed = null;
let pressedNext = null;
let isLeaving = false;

// Signing in again, in another tab, changes the token. Only the cookie then has the new one.
function csrfToken() {
  const cookie = document.cookie.split("; ").find((each) => each.startsWith(`${form.dataset.csrfCookie}=`));
  return cookie?.split("=")[1] ?? form.elements.csrfmiddlewaretoken.value;
}

// The page that the server answered with. Null if it has saved the draft, or if there was trouble.
async function answerTo(command, signal) {
  const packed = new URLSearchParams(new FormData(form));
  const body = new URLSearchParams({ packed, do: command, csrfmiddlewaretoken: csrfToken() });
  let trouble = "The console is not answering, so the preview is out of date.";
  try {
    const response = await fetch(form.action, { method: "POST", body, signal });
    if (response.status === 204) {
      isLeaving = true;
      location.assign(form.action);
      return null;
    }
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (page.getElementById("policy")) {
      byId("trouble").hidden = true;
      return page;
    }
    trouble = response.redirected ? "You are signed out. Sign in again in another tab." : page.querySelector(".lead").textContent;
  } catch {
    if (signal?.aborted) return null;
  }
  byId("trouble").hidden = false;
  byId("trouble").textContent = `${trouble} Your draft is still here.`;
  return null;
}

function refill(region, fresh) {
  const stops = () => [...region.querySelectorAll("a, button, summary")];
  const focused = stops().find((each) => each === document.activeElement);
  region.replaceChildren(...fresh.cloneNode(true).childNodes);
  if (focused) (stops().find((each) => each.isEqualNode(focused)) ?? region).focus({ preventScroll: true });
}

function showRemarks(page) {
  for (const { id } of form.querySelectorAll("details[open]")) page.getElementById(id)?.setAttribute("open", "");
  for (const region of form.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(region.id);
    if (fresh && fresh.innerHTML !== region.innerHTML) refill(region, fresh);
  }
  for (const field of form.querySelectorAll("[aria-invalid]")) {
    field.ariaInvalid = page.getElementById(field.id)?.getAttribute("aria-invalid") ?? "false";
  }
}

function stopPreview() {
  clearTimeout(timer);
  previewing?.abort();
  previewing = null;
}

function previewAfterPause() {
  clearTimeout(timer);
  timer = setTimeout(preview, TYPING_PAUSE_MS);
}

async function preview() {
  clearTimeout(timer);
  // One at a time: the console would finish an abandoned preview anyway, and on a large pool they would pile up.
  if (previewing) return;
  const [count, { signal }] = [editCount, (previewing = new AbortController())];
  const page = await answerTo("preview", signal);
  if (signal.aborted) return;
  previewing = null;
  if (count !== editCount) return previewAfterPause();
  if (page) {
    showRemarks(page);
    previewedCount = count;
  }
  form.classList.remove("outdated");
}

async function press(command) {
  stopPreview();
  pressed = command;
  form.ariaBusy = "true";
  const countAtPress = editCount;
  let page, count;
  do {
    // What is typed while the answer is on its way would be lost with the old fields, so ask again.
    count = editCount;
    page = await answerTo(command);
  } while (page && count !== editCount);
  if (isLeaving) return;
  if (page) {
    const typingIn = count !== countAtPress && document.activeElement;
    showRemarks(page);
    byId("fields").replaceWith(page.getElementById("fields"));
    focusOn(typingIn?.id || byId("fields").dataset.focus, typingIn?.selectionStart);
    previewedCount = count;
  }
  const next = [...form.querySelectorAll("button")].find((button) => button.value === pressedNext);
  pressed = pressedNext = form.ariaBusy = null;
  form.classList.remove("outdated");
  if (page) next?.click();
}

function focusOn(id, caret) {
  const element = byId(id);
  element?.focus();
  if (Number.isInteger(caret)) element?.setSelectionRange?.(caret, caret);
  // A made-up name, or the text of an empty condition, is there to be typed over.
  else if (id.endsWith(".name") || ["true", "0"].includes(element?.value)) element?.select?.();
  else element?.setSelectionRange?.(element.value.length, element.value.length);
}

form.addEventListener("input", ({ target }) => {
  if (target.id === "note") return;
  editCount += 1;
  form.classList.add("outdated");
  if (!pressed) previewAfterPause();
});

// As one field, since a large policy has more than the console will take.
function pack({ formData }) {
  const packed = new URLSearchParams(formData);
  for (const name of new Set(formData.keys())) formData.delete(name);
  formData.set("packed", packed);
  formData.set("csrfmiddlewaretoken", csrfToken());
}

form.addEventListener("submit", (event) => {
  // The browser itself sends it to another tab, so the draft stays here.
  if (event.submitter?.id === "what-if") return form.addEventListener("formdata", pack, { once: true });
  const command = event.submitter?.value ?? "preview";
  event.preventDefault();
  byId("presets").hidePopover();
  if (!pressed) {
    if (command === "preview") preview();
    else press(command);
  } else if (command !== pressed && (command.startsWith("save") || !/^(remove|raise) /.test(pressed))) {
    // A button names its place by number, and those two renumber what follows.
    pressedNext = command;
  }
});

form.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.id === "note" && !event.isComposing) {
    event.preventDefault();
    byId("save").click();
  }
});

form.addEventListener("focusin", ({ target }) => {
  if (target.dataset.kindField) target.setAttribute("list", `${byId(target.dataset.kindField).value}-names`);
  if (!target.dataset.attributeField) return;
  const attribute = byId(target.dataset.attributeField).value.trim().toLowerCase().split(".").pop();
  target.setAttribute("list", `values-${attribute}`);
});

addEventListener("beforeunload", (event) => {
  if (!isLeaving && (previewedCount !== editCount || form.querySelector("[data-unsaved]"))) event.preventDefault();
});
// Back from a save, the browser may show the page as it was left, with a draft that is no longer one.
addEventListener("pageshow", ({ persisted }) => persisted && isLeaving && location.assign(form.action));

// Nodes, jobs and the saved version may all have changed while the tab was hidden.
document.addEventListener("visibilitychange", () => document.hidden || pressed || preview());

if (byId("fields").dataset.focus) focusOn(byId("fields").dataset.focus);
