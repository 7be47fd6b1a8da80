// The calendar and its form: showing them in the viewer's zone, booking by clicking a day, and narrowing the nodes.

function redrawInViewersZone() {
  const hasTyped = [...document.querySelectorAll("input, textarea")].some((box) => box.defaultValue !== box.value && !/checkbox|radio/.test(box.type));
  // A form that came back with a refusal would be sent again.
  const isRefusal = document.querySelector("form .error, form [role=alert]");
  if ("zoneIsNew" in document.documentElement.dataset && !hasTyped && !isRefusal) location.reload();
}

function bookAt(lane, x) {
  const calendar = lane.closest("[data-book]");
  const day = [...calendar.querySelectorAll("[data-day]")].findLast((each) => each.getBoundingClientRect().left <= x);
  const query = new URLSearchParams({ [lane.dataset.field]: lane.dataset.value, day: day.dataset.day });
  location.assign(`${calendar.dataset.book}?${query}`);
}

function narrow(text) {
  for (const node of document.querySelectorAll(".bookable li")) {
    node.hidden = !node.textContent.toLowerCase().includes(text) && !node.querySelector(":checked");
  }
}

redrawInViewersZone();

document.addEventListener("click", ({ target, clientX }) => {
  if (target.matches("[data-book] .lane")) bookAt(target, clientX);
});

const search = document.getElementById("narrow");
search?.addEventListener("input", () => narrow(search.value.trim().toLowerCase()));
search?.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());
