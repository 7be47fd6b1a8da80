// The Reports page's filters: short addresses, one way of comparing at a time, and an offer of the viewer's own zone.

const WAYS_TO_COMPARE = [["version"], ["split"], ["other_since", "other_until"]];
const form = document.getElementById("filters");

function clear(names) {
  for (const name of names) if (form.elements[name]) form.elements[name].value = "";
}

form.addEventListener("input", ({ target }) => {
  if (target.name === "pool") clear(["version"]);
  if (target.closest("#comparison")) clear(WAYS_TO_COMPARE.filter((way) => !way.includes(target.name)).flat());
});

form.addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
});

const offer = document.getElementById("my-zone");
const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
if (offer && offer.dataset.zone !== zone) {
  const address = new URL(location);
  address.searchParams.set("zone", zone);
  Object.assign(offer, { href: address, textContent: `Use ${zone}`, hidden: false });
}
