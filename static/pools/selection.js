// Which nodes are selected in the list. The names are kept here rather than in the boxes, because a live update or
// another page of the list may take a selected node's row away.

const STORED = "node-selection";
const bar = document.getElementById("selection");
const filter = JSON.stringify([...bar.querySelectorAll("[data-filter]")].map((input) => input.value));
const boxes = () => [...document.querySelectorAll("[data-node]")];

let names = new Set();
let isEverything = false; // All that match the filter, on whatever page.
let lastClicked = null;

function restore() {
  const stored = JSON.parse(sessionStorage.getItem(STORED));
  const isStillChoosing = /\/(nodes|node-actions(\/\w+)?|upgrades\/new)(\?|$)/.test(document.referrer);
  const hasActed = document.querySelector(".notice.success");
  const isReturning = performance.getEntriesByType("navigation")[0]?.type !== "navigate";
  if (stored?.filter === filter && (isStillChoosing || isReturning) && !hasActed) {
    [names, isEverything] = [new Set(stored.names), stored.isEverything];
  }
}

function write(id, text, isShown = true) {
  const element = document.getElementById(id);
  if (element.textContent !== text) element.textContent = text;
  element.hidden = !isShown;
}

function draw() {
  const shown = boxes();
  for (const box of shown) box.checked = isEverything || names.has(box.dataset.node);
  const ticked = shown.filter((box) => box.checked).length;
  const all = document.getElementById("tick-page");
  if (all) [all.checked, all.indeterminate] = [ticked === shown.length, ticked > 0 && ticked < shown.length];

  const matching = Number(document.getElementById("list").dataset.matching);
  const count = isEverything ? matching : names.size;
  const elsewhere = !isEverything && count > ticked ? ` (${(count - ticked).toLocaleString()} not on this page)` : "";
  write("selected", count ? `${isEverything ? "All " : ""}${count.toLocaleString()} selected${elsewhere}` : "None selected");
  write("select-everything", matching === 1 ? "Select the one that matches" : `Select all ${matching.toLocaleString()} that match`, matching && !isEverything);
  write("select-none", "Clear", count);
  bar.hidden = !matching && !count;
  bar.querySelector("fieldset").disabled = !count;
  bar.elements.nodes.value = [...names].join(",");
  bar.elements.everything.value = isEverything ? "on" : "";
}

function save() {
  draw();
  sessionStorage.setItem(STORED, JSON.stringify({ filter, names: [...names], isEverything }));
}

function tick(chosen, isOn) {
  if (isEverything) [names, isEverything] = [new Set(boxes().map((box) => box.dataset.node)), false];
  for (const { dataset } of chosen) names[isOn ? "add" : "delete"](dataset.node);
}

function spanTo(box) {
  const shown = boxes();
  const ends = [shown.findIndex((each) => each.dataset.node === lastClicked), shown.indexOf(box)];
  return ends[0] < 0 ? [box] : shown.slice(Math.min(...ends), Math.max(...ends) + 1);
}

document.addEventListener("click", ({ target, shiftKey }) => {
  if (target.matches("[data-node]")) {
    tick(shiftKey ? spanTo(target) : [target], target.checked);
    lastClicked = target.dataset.node;
    getSelection().removeAllRanges(); // Shift also selects text, which would pause live updates.
  } else if (target.id === "tick-page") {
    tick(boxes(), target.checked);
  } else if (target.matches("#select-everything, #select-none")) {
    [names, isEverything] = [new Set(), target.id === "select-everything"];
  } else {
    return;
  }
  save();
  if (target.hidden) bar.querySelector(".link:not([hidden])")?.focus();
});

document.addEventListener("refreshed", draw);
restore();
save();
