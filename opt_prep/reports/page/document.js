// One document, with each stretch that matches and where it came from.
const COLOURS = 6;
const APART = { quoted: "in quotation marks or a block quote", references: "in the list of references", common: "template text" };
const colourOf = (place) => `from-${place % COLOURS}`;

function sharesApart(own) {
  return Object.keys(APART).filter((kind) => own[kind] > 0).map((kind) => [kind, percent(own[kind])]);
}

function answerInWords(own) {
  if (!own.known) return ["How much of it matches is not known."];
  const apart = sharesApart(own).flatMap(([kind, share]) => [` Another ${share} is `, element("span", { class: kind }, APART[kind]), "."]);
  const nothing = apart.length ? "Nothing in its own running text matches." : "Nothing that was read of it matches another document.";
  return [own.amount ? `${percent(own.amount)} of it lies in passages that other documents have.` : nothing, ...apart];
}

function stretchItem(passage, count, colour, pages) {
  const { excerpt, compared } = passage;
  const other = element("div", { class: "excerpt" });
  drawText(other, { text: excerpt, sentences: [0, Array.from(excerpt).length], lang: passage.lang }, shifted(compared.changed[1], 0, "changed"));
  const places = [["here", pagesInWords(pages, passage.span)], ["there", pagesInWords(passage.pages, passage.other)]];
  const facts = [counted(compared.sizes[0], "word"), compared.likeness, ...places.filter((each) => each[1]).map((each) => each.reverse().join(" "))];
  const pair = passage.pair ? [" ", element("a", { href: addressOf({ pair: passage.pair }) }, "Side by side")] : [];
  const head = button(() => chooseStretch(passage, true), { class: colour }, `${count}. `, nameOf(index.names[passage.source]));
  return element("li", {}, head, element("small", {}, facts.join("; "), ...pair), other);
}

let reading = null;

function chooseStretch(passage, fromList) {
  for (const node of document.querySelectorAll(".active")) node.classList.remove("active");
  const nodes = nodesIn(reading.pieces, passage.span);
  for (const node of [...nodes, passage.item]) node.classList.add("active");
  if (fromList) nodes[0]?.scrollIntoView({ block: "start" });
  const aside = passage.item.closest("aside");
  aside.scrollTop += passage.item.getBoundingClientRect().top - aside.getBoundingClientRect().top;
}

function showDocument(own) {
  const view = own.view === null ? null : stored("v", own.view);
  byId("document").querySelector("h1").replaceChildren(nameOf(index.names[own.name]));
  byId("answer").replaceChildren(...answerInWords(own), own.isOriginal ? " It is known to be first, so this is what others have of it." : "");
  byId("unread").replaceChildren(...own.notes.map((note) => element("li", {}, ...visible(note))));
  byId("reading").hidden = !view;
  if (!view) return;
  const [content, passages] = [stored("d", view.text), view.passages];
  const slice = slicer(content.text);
  const order = [...new Set([...view.sources.map(([source]) => source), ...passages.map((each) => each.source)])];
  for (const passage of passages) {
    passage.excerpt ??= slicer(stored("d", passage.text).text)(...passage.other);
    passage.compared = compare([slice(...passage.span), passage.excerpt], passage.kind);
  }
  const colours = passages.map((each) => colourOf(order.indexOf(each.source)));
  const marks = view.stretches.flatMap(([start, end, kind, place]) => {
    const changed = place === null ? [] : shifted(passages[place].compared.changed[0], passages[place].span[0], "changed");
    const inside = changed.map(([from, to, name]) => [Math.max(from, start), Math.min(to, end), name]).filter(([from, to]) => from < to);
    return [[start, end, kind === "matched" ? `match ${colours[place]}` : kind], ...inside];
  });
  reading = { pieces: drawText(byId("whole"), content, marks), passages, stretches: view.stretches };
  for (const [start, end, , place] of view.stretches) if (place !== null) number(reading.pieces, [start, end], place + 1);
  const sources = view.sources.map(([source, share], place) => element("li", { class: colourOf(place) }, element("b", {}, percent(share)), nameOf(index.names[source])));
  byId("sources").replaceChildren(...sources);
  byId("stretches").replaceChildren(...passages.map((each, place) => (each.item = stretchItem(each, place + 1, colours[place], content.pages))));
  byId("reading").querySelector("aside").hidden = !passages.length;
}

byId("whole").addEventListener("click", (event) => {
  const piece = reading.pieces.find(({ node }) => node.contains(event.target));
  const stretch = piece && reading.stretches.find(([start, end, , place]) => start <= piece.start && piece.start < end && place !== null);
  if (stretch && getSelection().isCollapsed) chooseStretch(reading.passages[stretch[3]], false);
});
