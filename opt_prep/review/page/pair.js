// One pair side by side. What comes in twos, such as `spans` or `names`, is by side.
const ROLES = ["source", "target"];
const panes = ROLES.map(byId);
// By a pair's standing. Where it has none, the order of the two means nothing.
const ROLE_WORDS = {
  checked: ["The document under check", "What it is checked against"],
  original: ["The document under check", "The original, which is known to be first"],
};
// The map of passages has at least so many cells each way.
const MAP_CELLS = 10;
// The pair that is open: its entry, details, texts and their parts, and what is chosen in it.
let shown = null;

function sideName(pair, side) {
  if (pair.names[side] !== null) return nameOf(pair.names[side]);
  return element("span", { class: "name" }, isolated(`The ${ROLES[side]} of ${pair.id}`));
}

// For use in a sentence.
function shortName(side) {
  const names = shown.pair.names.map((path) => path && fileNameOf(path));
  return names[side] && names[0] !== names[1] ? names[side] : `the ${side ? "second" : "first"} document`;
}

function isExplained(pair) {
  return !pair.amount && Boolean(pair.shares?.some((shares) => shares.explained));
}

function shareInWords(side) {
  const { pair } = shown;
  if (!pair.shares) return ["How much of it matches is not known."];
  const shares = pair.shares[side];
  const other = isolated(shortName(1 - side));
  if (!shares.matched) {
    const isSetApart = kindsApart(shares).some((kind) => kind !== "common");
    const words = isSetApart ? ["Nothing in it counts as a match with ", other, "."] : ["No match with ", other, " was found."];
    return [...words, ...apartInFull(shares)];
  }
  const amount = shares.matched === 1 ? "All" : percent(shares.matched);
  const bounded = pair.isUpperBound ? `At most ${percent(shares.matched)}` : amount;
  return [`${bounded} of it matches `, other, ".", ...apartInFull(shares)];
}

function drawSide(side) {
  const { pair, details, texts } = shown;
  const { stretches, changed, kept, labelled } = details.sides[side];
  const partners = details.passages.flatMap((passage) => passage.partners.map((spans) => spans[side]));
  const parts = drawText(panes[side], texts[side], [
    ...stretches.map((stretch) => stretchMark(stretch)),
    ...marksOf(changed, "changed"),
    ...marksOf(partners, "partner"),
    ...marksOf(kept, "kept"),
    ...marksOf(labelled, "labelled"),
    ...marksOf(details.points.flatMap((point) => point.words?.[side] ?? []), "word"),
  ]);
  numberStretches(parts, stretches);
  panes[side].previousElementSibling.replaceChildren(
    element("small", {}, ROLE_WORDS[pair.standing]?.[side] ?? ""),
    element("h2", {}, sideName(pair, side)),
    element("p", { class: "share" }, ...shareInWords(side)),
  );
  return parts;
}

// `spans[side]` lists what to outline. The side that the reader has just clicked stays where it is.
function outline(spans, clickedSide) {
  const nodes = spans.map((ofSide, side) => ofSide.flatMap((span) => nodesIn(shown.parts[side], span)));
  activate(nodes.flat());
  nodes.forEach((ofSide, side) => {
    if (side !== clickedSide) bringIntoView(panes[side], ofSide);
  });
}

function bySide(partners) {
  return [0, 1].map((side) => partners.map((spans) => spans[side]));
}

function announce(passage, words) {
  shown.passage = passage;
  for (const node of document.querySelectorAll("#way button")) {
    node.ariaPressed = passage?.buttons.includes(node) ?? false;
  }
  if (passage) bringIntoView(byId("passages"), [passage.buttons[0]]);
  byId("status").replaceChildren(...visible(words));
  byId("cursor").hidden = true;
}

function passageInWords(passage) {
  const pages = passage.pages.map((words, side) => words && `${words} of ${shortName(side)}`);
  const apart = passage.kind === "matched" ? "" : `not counted (${APART[passage.kind].brief})`;
  return [`${passage.manner}: ${passage.amounts[0]}`, ...pages, apart].filter(Boolean).join("; ");
}

function statusOf(passage) {
  const number = shown.details.passages.indexOf(passage) + 1;
  const [first, second] = passage.amounts;
  const inSecond = first === second ? "" : ` In ${shortName(1)}: ${second}.`;
  return `Passage ${number}, ${passageInWords(passage)}.${inSecond} ${passage.sureness}`;
}

// The spaces between its pieces are outlined too, but not a sentence that has no partner.
function showPassage(passage) {
  const number = shown.details.passages.indexOf(passage);
  const spans = bySide(passage.partners).map((partners, side) => {
    const stretches = shown.details.sides[side].stretches.filter((stretch) => stretch.passage === number);
    return stretches.length ? stretches.map(({ start, end }) => [start, end]) : partners;
  });
  shown.partner = null;
  outline(spans);
  announce(passage, statusOf(passage));
}

function choosePassage(passage) {
  if (!passage) return;
  showPassage(passage);
  const areStacked = panes[1].getBoundingClientRect().top > panes[0].getBoundingClientRect().bottom;
  if (areStacked) byId("way").scrollIntoView({ block: "start" });
}

function choosePartners(passage, partners, clickedSide) {
  shown.partner = partners.at(-1);
  outline(bySide(partners), clickedSide);
  announce(passage, statusOf(passage));
}

function chooseNextPartner() {
  const partner = neighbourIn(shown.details.passages.flatMap((passage) => passage.partners), shown.partner, 1);
  const isFirstStep = shown.passage?.partners.length && !shown.partner;
  const chosen = isFirstStep ? shown.passage.partners[0] : partner;
  const passage = shown.details.passages.find(({ partners }) => partners.includes(chosen));
  if (passage) choosePartners(passage, [chosen]);
}

// A run of equal words can be longer than the pane, so the other side goes to the same place in it.
function followInLongRun(spans, side, place) {
  const [start, end] = spans[side];
  const [otherStart, otherEnd] = spans[1 - side];
  const otherPlace = Math.floor(otherStart + ((place - start) * (otherEnd - otherStart)) / (end - start));
  const pane = panes[1 - side];
  const nodes = nodesIn(shown.parts[1 - side], spans[1 - side]);
  const height = nodes.at(-1)?.getBoundingClientRect().bottom - nodes[0]?.getBoundingClientRect().top;
  if (height > pane.clientHeight) bringIntoView(pane, nodesIn(shown.parts[1 - side], [otherPlace, otherPlace + 1]));
}

function chooseAt(side, place) {
  const { passages, sides, points } = shown.details;
  const stretch = sides[side].stretches.find(({ start, end }) => holds([start, end], place));
  const passage = passages[stretch?.passage];
  const partners = partnersAt(passage?.partners ?? [], side, place);
  const point = points.find(({ isAligned, spans }) => isAligned && holds(spans[side], place));
  if (partners.length) {
    choosePartners(passage, partners, side);
    followInLongRun(partners.find((spans) => holds(spans[side], place)), side, place);
  } else if (passage) {
    choosePassage(passage);
  } else if (point && (byId("kept").checked || byId("plan").open)) {
    choosePoint(point);
  }
}

// Takes the free cell that is nearest to this place, so that no dot hides another.
function takeCell(isTaken, size, down, across) {
  let best = null;
  for (let cell = 0; cell < size * size; cell++) {
    const row = Math.floor(cell / size);
    const column = cell % size;
    const distance = Math.hypot(row + 0.5 - down * size, column + 0.5 - across * size);
    if (!isTaken[cell] && !(best?.distance <= distance)) best = { cell, row, column, distance };
  }
  isTaken[best.cell] = true;
  return best;
}

function placeBox(node, top, left, height, width) {
  for (const [name, share] of Object.entries({ top, left, height, width })) node.style[name] = `${100 * share}%`;
  return node;
}

// Each passage has a button in the list. On the map it has a shadow of its extent, and a dot to click.
function drawWay() {
  const { passages } = shown.details;
  const lengths = shown.texts.map(({ sentences }) => sentences.at(-1)?.[1] || 1);
  const slice = slicer(shown.texts[0].text);
  const size = Math.max(MAP_CELLS, Math.ceil(Math.sqrt(passages.length)));
  const isTaken = [];
  const shadows = [];
  passages.forEach((passage, number) => {
    const choose = () => choosePassage(passage);
    const [start, end] = passage.partners[0]?.[0] ?? passage.spans[0];
    const opening = element("small", {}, "“", isolated(slice(start, Math.min(end, start + 80))), "…”");
    const item = button(choose, {}, `${number + 1}. `, ...visible(passageInWords(passage)), ". ", opening);
    const [top, bottom] = passage.spans[0].map((edge) => edge / lengths[0]);
    const [left, right] = passage.spans[1].map((edge) => edge / lengths[1]);
    const { row, column } = takeCell(isTaken, size, (top + bottom) / 2, (left + right) / 2);
    const dot = button(choose, { "aria-label": `Passage ${number + 1}`, class: passage.kind === "matched" ? "" : "apart" });
    placeBox(dot, row / size, column / size, 1 / size, 1 / size);
    shadows.push(placeBox(element("i", {}), top, left, bottom - top, right - left));
    passage.buttons = [item, dot];
  });
  byId("passages").replaceChildren(...passages.map(({ buttons: [item] }) => element("li", {}, item)));
  byId("places").replaceChildren(...shadows, ...passages.map(({ buttons: [, dot] }) => dot));
  byId("way").hidden = !passages.length;
}

function drawPairHeading() {
  const { pair, details } = shown;
  const counting = details.passages.filter((passage) => passage.kind === "matched").length;
  const apart = details.passages.length - counting;
  const amounts = [counting && counted(counting, "matching passage"), apart && `${counted(apart, "passage")} not counted`];
  const finding = details.missing ? "The documents are missing" : amounts.filter(Boolean).join(", ") || "No passage was found";
  const hasOwnId = pair.id !== pair.names.join(":") && !index.isAlone;
  byId("pair").querySelector("h1").replaceChildren(...(hasOwnId ? ["Pair ", isolated(pair.id), ": "] : []), finding);
  const warnings = [
    details.missing && `Only the kept sentences are shown: ${details.missing}.`,
    isExplained(pair) && "An original explains what these two share.",
    !details.missing && !pair.amount && !isExplained(pair) && index.unsought.join(" "),
    pair.amount && index.shareNote,
  ];
  byId("warning").replaceChildren(...visible(warnings.filter(Boolean).join(" ")));
  byId("warning").hidden = !warnings.some(Boolean);
  byId("key").querySelector(".labelled").hidden = !details.sides.some(({ labelled }) => labelled.length);
}

function showPair(pair) {
  const details = stored("pair", pair.stored);
  shown = { pair, details, texts: details.sides.map(({ text }) => stored("text", text)) };
  shown.parts = [0, 1].map(drawSide);
  drawPairHeading();
  drawWay();
  drawPlan();
  if (details.strongest === null) announce(null, "");
  else showPassage(details.passages[details.strongest]);
  viewKeys = {
    j: () => choosePassage(neighbourIn(details.passages, shown.passage, 1)),
    k: () => choosePassage(neighbourIn(details.passages, shown.passage, -1)),
    s: chooseNextPartner,
  };
}

panes.forEach((pane, side) => {
  pane.addEventListener("click", (event) => chooseAt(side, placeOfClick(shown.parts[side], event)));
});

byId("kept").addEventListener("change", ({ target }) => byId("sides").classList.toggle("with-kept", target.checked));
