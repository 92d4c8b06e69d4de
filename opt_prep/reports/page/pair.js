// One pair side by side.
const ROLES = ["source", "target"];
const panes = ROLES.map(byId);
const pairs = index.pairs.map(([id, key, link, source, target, sourceShare, targetShare, score, standing, stored]) => {
  const [names, shares] = [[source, target].map((name) => index.names[name] ?? null), [sourceShare, targetShare]];
  const amount = index.byShare ? Math.max(sourceShare ?? 0, targetShare ?? 0) : score;
  return { id: id ?? names.join(":"), key, link, names, shares, score, standing, stored, amount };
});
// By a pair's standing. Among equals, the order of the two means nothing.
const ROLE_WORDS = {
  checked: ["Source: the document under check", "Target: what it is compared with"],
  original: ["The document under check", "The original, which is known to be first"],
};
const EXPLAINED = "An original explains all that these two share.";
let shown = null;

function sideName(pair, side) {
  return nameOf(pair.names[side], `The ${ROLES[side]} of ${pair.id}`);
}

function shareInWords(pair, details, side, content) {
  const share = pair.shares[side];
  const other = pair.standing === "checked" ? `the ${ROLES[1 - side]}` : "the other";
  if (share === null) return "How much of it matches is not known.";
  if (!content.sentences.length || share === 0) return `Nothing in it matches ${other}.`;
  const apart = content.ignored.length ? ", apart from what is ignored," : "";
  const differing = details.passages.reduce((sum, each) => sum + each.compared.differing[side], 0);
  if (differing) return `${percent(share)} of it${apart} lies in passages, where ${counted(differing, "word")} ${differing > 1 ? "differ" : "differs"}.`;
  return `${share === 1 ? "All" : percent(share)} of it${apart} matches ${other}.`;
}

function drawSide(pair, details, side, content) {
  const named = (ranges, name) => shifted(ranges, 0, name);
  const pieces = drawText(panes[side], content, [
    ...named(details.passages.map((each) => each.spans[side]), "match"),
    ...details.passages.flatMap((each) => shifted(each.compared.changed[side], each.spans[side][0], "changed")),
    ...named(details.kept[side], "kept"),
    ...named(details.labelled[side], "labelled"),
    ...named(content.ignored, "ignored"),
    ...named(details.points.flatMap((each) => each.words?.[side] ?? []), "word"),
  ]);
  details.passages.forEach((each, place) => number(pieces, each.spans[side], place + 1));
  panes[side].previousElementSibling.replaceChildren(
    element("small", {}, ROLE_WORDS[pair.standing]?.[side] ?? ""),
    element("h2", {}, sideName(pair, side)),
    element("p", { class: "share" }, shareInWords(pair, details, side, content)),
  );
  return pieces;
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
    const nodes = nodesIn(shown.pieces[side], [start, end]);
    for (const node of nodes) node.classList.add("active");
    if (nodes.length) bringIntoView(panes[side], nodes);
  });
  for (const node of document.querySelectorAll("#way button")) node.ariaPressed = match.buttons?.includes(node) ?? false;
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

function passageInWords({ spans, compared }) {
  const pages = spans.map((span, side) => pagesInWords(shown.contents[side].pages, span));
  const where = pages.some(Boolean) ? [pages.map((each, side) => each && `${each} of the ${side ? "second" : "first"}`).filter(Boolean).join(", ")] : [];
  return [counted(compared.sizes[0], "word"), compared.likeness, ...where].join("; ");
}

function choosePassage(passage) {
  choose(passage, `Passage ${shown.details.passages.indexOf(passage) + 1}: ${passageInWords(passage)}.`);
  bringIntoView(byId("passages"), [passage.buttons[0]]);
  // Where the two sides stand one above the other, both must be on the screen.
  if (panes[1].getBoundingClientRect().top > panes[0].getBoundingClientRect().bottom) byId("way").scrollIntoView({ block: "start" });
}

// Each passage has a button in the list and one on the map.
function drawWay({ passages }, contents) {
  const lengths = contents.map(({ sentences }) => sentences.at(-1) || 1);
  passages.forEach((passage, place) => {
    const act = () => choosePassage(passage);
    const opening = element("small", {}, isolated(Array.from(passage.texts[0].slice(0, 160)).slice(0, 80).join("")));
    const spot = button(act, { "aria-label": `Passage ${place + 1}`, "aria-pressed": false });
    const [[top, bottom], [left, right]] = passage.spans.map((span, side) => span.map((edge) => (100 * edge) / lengths[side]));
    Object.assign(spot.style, { top: `min(${top}%, 100% - 9px)`, left: `min(${left}%, 100% - 9px)`, height: `${bottom - top}%`, width: `${right - left}%` });
    passage.buttons = [button(act, { "aria-pressed": false }, `${place + 1}. ${passageInWords(passage)} `, opening), spot];
  });
  byId("passages").replaceChildren(...passages.map((each) => element("li", {}, each.buttons[0])));
  byId("places").replaceChildren(...passages.map((each) => each.buttons[1]));
  byId("way").hidden = !passages.length;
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
  const items = aligned.map((point) => element("li", {}, button(() => choosePoint(point), {}, pointInWords(point))));
  byId("alignments").replaceChildren(...(items.length ? items : [element("li", {}, "No kept sentences share a word.")]));
}

function showPair(pair) {
  const details = stored("p", pair.stored);
  const contents = details.documents.map((number) => stored("d", number));
  const slices = contents.map(({ text }) => slicer(text));
  for (const passage of details.passages) {
    passage.texts = passage.spans.map((span, side) => slices[side](...span));
    passage.compared = compare(passage.texts, passage.kind);
  }
  const pieces = contents.map((content, side) => drawSide(pair, details, side, content));
  shown = { pair, details, contents, pieces, extent: details.heat?.extent ?? details.counts };
  const found = details.found === null ? "" : details.found ? counted(details.found, "matching passage") : "No passage matches";
  const title = pair.id === pair.names.join(":") || index.single ? [] : ["Pair ", isolated(pair.id), found && ": "];
  byId("pair").querySelector("h1").replaceChildren(...title, found || (title.length ? "" : "One pair"));
  const warning = details.excerpts ? `Only the kept sentences are shown: ${details.excerpts}.` : pair.standing === "explained" ? EXPLAINED : "";
  byId("warning").replaceChildren(...visible(warning));
  byId("warning").hidden = !warning;
  byId("key").querySelector(".labelled").hidden = !details.labelled.flat().length;
  drawWay(details, contents);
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

byId("kept").addEventListener("change", (event) => byId("sides").classList.toggle("with-kept", event.target.checked));

byId("map").addEventListener("click", (event) => {
  const frame = byId("map").getBoundingClientRect();
  const [down, across] = [(event.clientY - frame.top) / frame.height, (event.clientX - frame.left) / frame.width];
  // A strong pair draws clicks from further away than a faint one beside it.
  const distance = (point) => (Math.hypot(placeOf(point)[0] - down, placeOf(point)[1] - across) + 0.01) / point.similarity;
  const { points } = shown.details;
  if (points.length) choosePoint(points.reduce((best, point) => (distance(point) < distance(best) ? point : best)));
});
