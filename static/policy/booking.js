// The calendar and its form: telling the server the viewer's zone, booking by clicking a day, and narrowing the nodes.

function shareZone() {
  const name = Intl.DateTimeFormat().resolvedOptions().timeZone ?? "";
  const cookie = `zone=${name}|${-new Date().getTimezoneOffset()}`;
  const isKept = () => document.cookie.split("; ").includes(cookie);
  if (isKept()) return;
  document.cookie = `${cookie}; path=/; max-age=31536000; samesite=lax`;
  // A form that came back with a refusal would be sent again.
  if (isKept() && !document.querySelector("form .error, form [role=alert]")) location.reload();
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

shareZone();

document.addEventListener("click", ({ target, clientX }) => {
  if (target.matches("[data-book] .lane")) bookAt(target, clientX);
});

const search = document.getElementById("narrow");
search?.addEventListener("input", () => narrow(search.value.trim().toLowerCase()));
search?.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());
