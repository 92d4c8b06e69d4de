// What the page holds. Only the index is parsed at the start.
const index = JSON.parse(byId("index").textContent);
const ROLES = ["source", "target"];
const pairs = index.pairs.map(([id, source, target, sourceShare, targetShare, score, stored], rank) => {
  const [names, shares] = [[source, target].map((name) => index.names[name] ?? null), [sourceShare, targetShare]];
  const amount = index.byShare ? Math.max(sourceShare ?? 0, targetShare ?? 0) : score;
  return { rank, id: id ?? names.join(":"), names, shares, score, stored, amount };
});

// Documents and the details of pairs follow the script, in blocks.
function stored(kind, number) {
  return JSON.parse(byId(`${kind}${Math.floor(number / index.block)}`).textContent.split("\n")[number % index.block]);
}

function whenLoaded(act) {
  if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", act);
  else act();
}

function sideName(pair, side) {
  return nameOf(pair.names[side], `The ${ROLES[side]} of ${pair.id}`);
}
