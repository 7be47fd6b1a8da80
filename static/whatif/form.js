// When other jobs are chosen, shows their current setup and period, and keeps the draft.

const byId = (id) => document.getElementById(id);
let asking = null;

byId("id_history")?.addEventListener("change", async ({ target }) => {
  asking?.abort();
  const { signal } = (asking = new AbortController());
  const address = `${target.form.action}?${new URLSearchParams({ history: target.value })}`;
  const text = await fetch(address, { signal }).then((answer) => answer.text()).catch(() => "");
  if (signal.aborted) return;
  const page = new DOMParser().parseFromString(text, "text/html");
  byId("now").hidden = true; // Rather that than another history's facts.
  if (!page.getElementById("now")) return;
  byId("now").replaceWith(page.getElementById("now"));
  for (const id of ["id_since", "id_until"]) {
    const { value, placeholder } = page.getElementById(id);
    Object.assign(byId(id), { value, placeholder });
  }
  const file = byId("id_file");
  const isDraft = byId("id_base").value === "file" || file.value !== file.defaultValue;
  if (!isDraft) file.value = file.defaultValue = page.getElementById("id_file").value;
});
