// What the page holds. Only the index is parsed at the start.
const index = JSON.parse(byId("index").textContent);
const documents = (index.documents ?? []).map(([name, link, shares, sources, notes, isOriginal, view]) => {
  const [matched, quoted, references, common] = shares ?? [];
  return { name, link, amount: matched ?? 0, known: Boolean(shares), quoted, references, common, sources, notes, isOriginal, view };
});

// Texts and details follow the script, in blocks.
function stored(kind, number) {
  return JSON.parse(byId(`${kind}${Math.floor(number / index.block)}`).textContent.split("\n")[number % index.block]);
}

function whenLoaded(act) {
  if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", act);
  else act();
}
