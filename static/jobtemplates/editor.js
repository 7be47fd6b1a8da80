// Adding and removing a template's parameters.

const rows = document.getElementById("parameters");

document.getElementById("add-parameter").addEventListener("click", () => {
  rows.append(document.getElementById("blank-parameter").content.cloneNode(true));
  rows.lastElementChild.querySelector("input").focus();
});

rows.addEventListener("click", ({ target }) => {
  if (target.matches("[data-remove]")) target.closest(".parameter").remove();
});
