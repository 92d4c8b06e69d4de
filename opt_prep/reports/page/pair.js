// One pair side by side.
const panes = ROLES.map(byId);
const ROLE_WORDS = index.among
  ? ["Source: the later of the two in the collection", "Target: the earlier of the two"]
  : ["Source: the document under check", "Target: what it is compared with"];
let shown = null;

function shareInWords(pair, details, side, isEmpty) {
  const share = pair.shares[side];
  if (share === null) return "How much of it matches is not known.";
  if (isEmpty || share === 0) return `Nothing in it matches the ${ROLES[1 - side]}.`;
  const apart = stored("d", details.documents[side]).ignored.length ? ", apart from what is ignored," : "";
  return `${share === 1 ? "All" : percent(share)} of it${apart} matches the ${ROLES[1 - side]}.`;
}

function drawSide(pair, details, side) {
  const content = stored("d", details.documents[side]);
  const named = (ranges, name) => ranges.map(([start, end]) => [start, end, name]);
  const ranges = [
    ...named(details.passages.map((each) => each.spans[side]), "match"),
    ...named(details.kept[side], "kept"),
    ...named(details.labelled[side], "labelled"),
    ...named(content.ignored, "ignored"),
    ...named(details.points.flatMap((each) => each.words?.[side] ?? []), "word"),
  ];
  panes[side].previousElementSibling.replaceChildren(
    element("small", {}, ROLE_WORDS[side]),
    element("h2", {}, sideName(pair, side)),
    element("p", { class: "share" }, shareInWords(pair, details, side, !content.sentences.length)),
  );
  return drawText(panes[side], content, ranges, index.lang);
}

// As much as fits, and the start in any case.
function bringIntoView(pane, nodes) {
  const [frame, top] = [pane.getBoundingClientRect(), nodes[0].getBoundingClientRect().top];
  const spare = frame.height - (nodes.at(-1).getBoundingClientRect().bottom - top);
  pane.scrollTop += top - frame.top - Math.max(spare / 2, 4);
}

// Takes a passage or a point of the plan. The outline, the status line and the ring all follow it.
function choose(match, words) {
  for (const node of document.querySelectorAll(".active")) node.classList.remove("active");
  match.spans.forEach(([start, end], side) => {
    const nodes = shown.pieces[side].filter((piece) => piece.start < end && piece.end > start).map((piece) => piece.node);
    for (const node of nodes) node.classList.add("active");
    if (nodes.length) bringIntoView(panes[side], nodes);
  });
  byId("status").textContent = words;
  byId("cursor").hidden = !match.at;
  if (match.at) [byId("cursor").style.top, byId("cursor").style.left] = placeOf(match).map((share) => `${100 * share}%`);
}

const placeOf = (point) => point.at.map((number, side) => (number + 0.5) / shown.extent[side]);
const pointInWords = ({ at, similarity }) => `Source sentence ${at[0]} and target sentence ${at[1]}: similarity ${similarity.toFixed(2)}`;

function choosePoint(point) {
  choose(point, pointInWords(point));
  byId("sides").scrollIntoView({ block: "nearest" });
}

function passageInWords(passage) {
  const { similarity } = passage;
  const kind = similarity >= 0.98 ? "word for word" : similarity >= 0.4 ? "reworded" : "summed up";
  return `Passage ${shown.details.passages.indexOf(passage) + 1}: ${kind}`;
}

function choosePassage(passage) {
  choose(passage, `${passageInWords(passage)}. The two sides share ${percent(passage.similarity)} of their words.`);
}

function listed(matches, inWords, act) {
  return matches.map((match) => {
    const button = element("button", {}, inWords(match));
    button.addEventListener("click", () => act(match));
    return element("li", {}, button);
  });
}

// Without a heat map, the points are all that is known of the plan.
function drawPlan({ heat, points, facts }) {
  const canvas = byId("map").firstChild;
  [canvas.height, canvas.width] = heat ? heat.shape : [56, 56];
  const context = canvas.getContext("2d");
  context.fillStyle = "#3b78d0";
  function paint(row, column, strength) {
    context.globalAlpha = strength;
    context.fillRect(Math.floor(column), Math.floor(row), 1, 1);
  }
  if (heat) Array.from(atob(heat.levels)).forEach((level, cell) => paint(cell / canvas.width, cell % canvas.width, level.charCodeAt(0) / 255));
  else for (const point of points) paint(...placeOf(point).map((share) => 56 * share), 1);
  const note = heat?.note ?? "The dots are the pairs of kept sentences. opt-prep explain shows the whole plan.";
  byId("map").nextElementSibling.textContent = `The source runs down and the target across. ${note} A click goes to the nearest pair.`;
  byId("facts").textContent = facts;
  const aligned = points.filter((point) => point.aligned).sort((a, b) => b.similarity - a.similarity);
  const items = listed(aligned, pointInWords, choosePoint);
  byId("alignments").replaceChildren(...(items.length ? items : [element("li", {}, "No kept sentences share a word.")]));
}

function showPair(pair) {
  const details = stored("p", pair.stored);
  const pieces = [0, 1].map((side) => drawSide(pair, details, side));
  shown = { pair, details, pieces, extent: details.heat?.extent ?? details.counts };
  const found = details.found === null ? "" : details.found ? counted(details.found, "matching passage") : "No passage matches";
  const title = pair.id === pair.names.join(":") || index.single ? [] : ["Pair ", isolated(pair.id), found && ": "];
  byId("pair").querySelector("h1").replaceChildren(...title, found || (title.length ? "" : "One pair"));
  byId("warning").textContent = details.excerpts ? `Only the kept sentences are shown: ${details.excerpts}.` : "";
  byId("warning").replaceChildren(...visible(byId("warning").textContent));
  byId("warning").hidden = !details.excerpts;
  byId("key").lastChild.hidden = !details.labelled.flat().length;
  byId("passages").replaceChildren(...listed(details.passages, passageInWords, choosePassage));
  byId("status").textContent = details.passages.length ? "Choose a passage, or click its text, to see both sides of it." : "";
  byId("cursor").hidden = true;
  drawPlan(details);
  details.passages[0]?.spans.forEach(([start], side) => {
    const first = pieces[side].find((piece) => piece.end > start);
    if (first) bringIntoView(panes[side], [first.node]);
  });
}

panes.forEach((pane, side) =>
  pane.addEventListener("click", (event) => {
    const piece = shown.pieces[side].find(({ node }) => node.contains(event.target));
    if (!piece || !getSelection().isCollapsed) return;
    const holds = ({ spans }) => spans[side][0] <= piece.start && piece.start < spans[side][1];
    const [passage, point] = [shown.details.passages.find(holds), shown.details.points.find((each) => each.aligned && holds(each))];
    if (passage) choosePassage(passage);
    else if (point) choosePoint(point);
  }),
);

byId("map").addEventListener("click", (event) => {
  const frame = byId("map").getBoundingClientRect();
  const [down, across] = [(event.clientY - frame.top) / frame.height, (event.clientX - frame.left) / frame.width];
  // A strong pair draws clicks from further away than a faint one beside it.
  const distance = (point) => (Math.hypot(placeOf(point)[0] - down, placeOf(point)[1] - across) + 0.01) / point.similarity;
  const { points } = shown.details;
  if (points.length) choosePoint(points.reduce((best, point) => (distance(point) < distance(best) ? point : best)));
});
