// What the view of a document and that of a pair have in common.
// The kinds of text that match, or may match, and yet do not count.
const APART = {
  quoted: { brief: "quoted", full: "in quotation marks or a block quote" },
  references: { brief: "references", full: "in the list of references" },
  common: { brief: "ignored", full: "ignored text, such as a template" },
  explained: { brief: "from an original", full: "explained by an original" },
  possible: { brief: "possible", full: "only a possible match" },
};
// What each key does in the view that is open.
let viewKeys = {};

function kindsApart(shares) {
  return Object.keys(APART).filter((kind) => shares?.[kind] > 0);
}

function apartInBrief(shares) {
  return kindsApart(shares).map((kind) => `${percent(shares[kind])} ${APART[kind].brief}`);
}

// Each kind is written in the style that it has in the text.
function apartInFull(shares) {
  const parts = kindsApart(shares).flatMap((kind, place) => [
    place ? "; " : " Not counted: ",
    `${percent(shares[kind])} is `,
    element("span", { class: kind }, APART[kind].full),
  ]);
  return parts.length ? [...parts, "."] : [];
}

function stretchMark({ start, end, kind }, colour = "") {
  return { start, end, className: kind === "matched" ? `match ${colour}` : kind };
}

// A passage's number stands wherever its text begins or takes up again, on paper too.
function numberStretches(parts, stretches) {
  let previous = null;
  for (const { start, end, passage } of stretches) {
    if (passage === null || passage === previous) continue;
    const [node] = nodesIn(parts, [start, end]);
    if (node) node.dataset.number = passage + 1;
    previous = passage;
  }
}

function nodesOfPassage(parts, stretches, number) {
  const ofPassage = stretches.filter((stretch) => stretch.passage === number);
  return ofPassage.flatMap(({ start, end }) => nodesIn(parts, [start, end]));
}

// What answers to the sentence at this place. That is several pieces if the other text splits the sentence.
function partnersAt(partners, side, place) {
  const chosen = partners.map((spans) => spans[side]).filter((span) => holds(span, place));
  return partners.filter((spans) => chosen.some(([start, end]) => start <= spans[side][0] && spans[side][1] <= end));
}

function activate(nodes) {
  for (const node of document.querySelectorAll(".active")) node.classList.remove("active");
  for (const node of nodes) node.classList.add("active");
}

// As much as fits, and the start in any case.
function bringIntoView(pane, nodes) {
  if (!nodes.length) return;
  const frame = pane.getBoundingClientRect();
  const top = nodes[0].getBoundingClientRect().top;
  const spare = frame.height - (nodes.at(-1).getBoundingClientRect().bottom - top);
  pane.scrollTop += top - frame.top - Math.max(spare / 2, 4);
}

// The item after or before the current one, going round at the ends.
function neighbourIn(items, current, step) {
  const place = items.indexOf(current);
  if (place < 0) return items.at(step > 0 ? 0 : -1);
  return items.at((place + step) % items.length);
}

function plainKeyOf(event) {
  return event.ctrlKey || event.metaKey || event.altKey ? undefined : event.key?.toLowerCase();
}

addEventListener("keydown", (event) => viewKeys[plainKeyOf(event)]?.());
