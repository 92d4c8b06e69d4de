// What the page holds. Only the index is parsed at the start.
const index = JSON.parse(byId("index").textContent);
const documents = index.documents ?? [];
const pairs = index.pairs ?? [];
// Without their texts, the pairs of some runs have only a score.
const isByShare = !pairs.length || pairs.some((pair) => pair.shares);

documents.forEach((entry, rank) => {
  entry.rank = rank;
  entry.amount = entry.shares?.matched ?? 0;
});

pairs.forEach((pair, rank) => {
  const matched = (pair.shares ?? []).map((shares) => shares.matched ?? 0);
  pair.rank = rank;
  pair.names = pair.names.map((number) => index.names[number] ?? null);
  pair.id ??= pair.names.join(":");
  pair.amount = isByShare ? Math.max(0, ...matched) : pair.score;
});

// Each text, pair and view is a line in one of the blocks that follow the script.
function stored(kind, number) {
  const block = byId(`${kind}-${Math.floor(number / index.block)}`);
  return JSON.parse(block.textContent.split("\n")[number % index.block]);
}

function whenLoaded(act) {
  if (document.readyState === "loading") document.addEventListener("DOMContentLoaded", act);
  else act();
}
