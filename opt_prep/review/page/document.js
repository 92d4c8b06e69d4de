// One document, with each stretch that matches and where it came from.
const COLOURS = 6;
// The document that is open: its view, the parts of its text, and the passage that is chosen.
let reading = null;

function answerInWords(entry) {
  if (!entry.shares) return ["How much of it matches is not known."];
  const nothing = "No match that counts was found.";
  const answer = entry.amount ? `${percent(entry.amount)} of it matches other documents.` : nothing;
  const original = entry.isOriginal ? " It is known to be first, so this is what others have of it." : "";
  return [answer, ...apartInFull(entry.shares), original];
}

function whyNoText(entry) {
  if (!entry.shares) return "Its text is not on this page.";
  const hasMatches = Object.keys(entry.shares).some((kind) => kind !== "common");
  const cause = hasMatches
    ? "None of its pairs is among those that this page has room for (--top)"
    : "It is in no pair on this page";
  return `${cause}, so its text is left out. opt-prep report --document writes a page for it alone.`;
}

function colourOf(source) {
  const place = reading.view.sources.findIndex(({ name }) => name === source);
  return place < 0 ? "" : `from-${place % COLOURS}`;
}

function sourceItem({ name, share }) {
  return element("li", { class: colourOf(name) }, element("b", {}, percent(share)), nameOf(index.names[name]));
}

function drawExcerpt(passage) {
  const { text, lang, changed } = passage.excerpt;
  const pane = element("div", { class: "excerpt" });
  const partners = passage.partners.map(([, there]) => there);
  const marks = [...marksOf(changed, "changed"), ...marksOf(partners, "partner")];
  passage.excerptParts = drawText(pane, { text, lang, sentences: [[0, lengthOf(text)]] }, marks);
  return pane;
}

function passageItem(passage, number) {
  const counts = passage.kind === "matched";
  const colour = counts ? colourOf(passage.source) : passage.kind;
  const name = nameOf(index.names[passage.source]);
  const head = button(() => goToPassage(passage), { class: colour }, `${number + 1}. `, name);
  const facts = element("small", {}, passage.facts.join("; "), ". ");
  if (passage.pair) facts.append(element("a", { href: addressOf({ pair: passage.pair }) }, "Side by side"));
  const isSetApart = !counts && passage.kind !== "possible";
  const verdict = isSetApart ? `It does not count, since it is ${APART[passage.kind].full}.` : passage.sureness;
  passage.item = element("li", {}, head, facts, element("small", {}, verdict));
  if (passage.excerpt) passage.item.append(drawExcerpt(passage));
  return passage.item;
}

function nodesOfStretches(passage) {
  const { parts, view } = reading;
  return nodesOfPassage(parts, view.stretches, view.passages.indexOf(passage));
}

function showBeside(passage) {
  const aside = passage.item.closest("aside");
  reading.chosen = passage;
  if (passage.kind !== "matched") byId("apart").open = true;
  aside.scrollTop += passage.item.getBoundingClientRect().top - aside.getBoundingClientRect().top;
}

function goToPassage(passage) {
  if (!passage) return;
  const nodes = nodesOfStretches(passage);
  activate([...nodes, passage.item]);
  nodes[0]?.scrollIntoView({ block: "start" });
  showBeside(passage);
}

// Shows the text of the source that answers to this place.
function chooseSentence(passage, place) {
  const partners = partnersAt(passage.partners, 0, place);
  const inDocument = partners.flatMap(([here]) => nodesIn(reading.parts, here));
  const inExcerpt = partners.flatMap(([, there]) => nodesIn(passage.excerptParts, there));
  activate([...(partners.length ? inDocument : nodesOfStretches(passage)), ...inExcerpt, passage.item]);
  showBeside(passage);
  const aside = passage.item.closest("aside");
  const bottom = Math.min(aside.getBoundingClientRect().bottom, innerHeight);
  if (inExcerpt.at(-1)?.getBoundingClientRect().bottom > bottom) bringIntoView(aside, inExcerpt);
}

function drawReading(view) {
  const { passages, stretches } = view;
  reading = { view, chosen: null };
  reading.parts = drawText(byId("whole"), stored("text", view.text), [
    ...stretches.map((stretch) => stretchMark(stretch, colourOf(passages[stretch.passage]?.source))),
    ...passages.flatMap((passage) => marksOf(passage.changed, "changed")),
    ...passages.flatMap((passage) => marksOf(passage.partners.map(([here]) => here), "partner")),
  ]);
  numberStretches(reading.parts, stretches);
  const items = passages.map(passageItem);
  const counting = passages.filter((passage) => passage.kind === "matched");
  const apart = items.slice(counting.length);
  byId("sources").replaceChildren(...view.sources.map(sourceItem));
  byId("sources-heading").hidden = !view.sources.length;
  byId("stretches").replaceChildren(...items.slice(0, counting.length));
  byId("apart").hidden = !apart.length;
  byId("apart").open = !counting.length;
  byId("apart").querySelector("summary").textContent = `Not counted: ${counted(apart.length, "passage")}`;
  byId("apart").querySelector("ol").replaceChildren(...apart);
  byId("reading").querySelector("aside").hidden = !passages.length;
  viewKeys = {
    j: () => goToPassage(neighbourIn(passages, reading.chosen, 1)),
    k: () => goToPassage(neighbourIn(passages, reading.chosen, -1)),
  };
}

function showDocument(entry) {
  const hasText = entry.view !== undefined;
  const reasons = [
    ...(entry.amount ? [index.shareNote] : index.unsought),
    hasText ? "" : whyNoText(entry),
  ];
  byId("document").querySelector("h1").replaceChildren(nameOf(index.names[entry.name]));
  byId("answer").replaceChildren(...answerInWords(entry));
  byId("unread").replaceChildren(...listItems(entry.notes));
  byId("reasons").replaceChildren(...listItems(reasons.filter(Boolean)));
  byId("reading").hidden = !hasText;
  byId("legend").hidden = !hasText;
  if (hasText) drawReading(stored("view", entry.view));
}

byId("whole").addEventListener("click", (event) => {
  const place = placeOfClick(reading.parts, event);
  const stretch = reading.view.stretches.find(({ start, end }) => holds([start, end], place));
  const passage = reading.view.passages[stretch?.passage];
  if (passage) chooseSentence(passage, place);
});
