// Opens a large graph where it needs a look, and traces the arrows of the box that is pointed at or has the focus.

let traced = null;

function trace() {
  for (const arrow of document.querySelectorAll(".graph .arrow")) {
    arrow.classList.toggle("traced", arrow.dataset.ends.split(" ").includes(traced));
  }
}

function follow({ target }) {
  const box = target.closest("[data-box]")?.dataset.box ?? null;
  if (box === traced) return;
  traced = box;
  trace();
}

function showWhatMatters() {
  const canvas = document.getElementById("canvas");
  const box = ["failed", "running", "stranded", "held", "queued"]
    .map((state) => canvas?.querySelector(`.box.${state}`))
    .find(Boolean);
  if (!box) return;
  const [frame, place] = [canvas.getBoundingClientRect(), box.getBoundingClientRect()];
  if (place.right > frame.right) canvas.scrollLeft = place.left - frame.left - (frame.width - place.width) / 2;
  if (place.top > frame.bottom - 60) canvas.scrollTop = place.top - frame.top - frame.height / 3;
}

document.addEventListener("pointerover", follow);
document.addEventListener("focusin", follow);
document.addEventListener("refreshed", () => traced && trace());
showWhatMatters();
