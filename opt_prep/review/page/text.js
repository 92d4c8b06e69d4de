// Users' text as nodes. Nothing here parses markup.
// A span is a start and an end, in code points. It does not hold its end.
const DIRECTION_CONTROLS = /([\u202a-\u202e\u2066-\u2069])/;
const OTHER_CONTROLS = /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]/g;
const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/;
// A line this long was broken only to fit, unless the next is indented.
const WRAPPED = /(?<=\S[^\n]{54})\r?\n(?=\S)/g;

function byId(id) {
  return document.getElementById(id);
}

function inFigures(count) {
  return count.toLocaleString("en");
}

function counted(count, noun) {
  return `${inFigures(count)} ${noun}${count === 1 ? "" : "s"}`;
}

// Only none and all round to 0 and 100.
function percent(share) {
  const rounded = Math.round(100 * share);
  const isBetween = share > 0 && share < 1;
  return `${isBetween ? Math.min(Math.max(rounded, 1), 99) : rounded}%`;
}

function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function button(act, attributes, ...children) {
  const node = element("button", attributes, ...children);
  node.addEventListener("click", act);
  return node;
}

// A character that would reverse the text is shown, not obeyed.
function visible(text) {
  return text.split(DIRECTION_CONTROLS).map((part, place) => {
    if (place % 2 === 0) return part.replace(OTHER_CONTROLS, " ");
    const name = `U+${part.charCodeAt(0).toString(16).toUpperCase()}`;
    const title = "A hidden character that changes the direction of the text";
    return element("bdi", { class: "control", title }, name);
  });
}

function listItems(lines) {
  return lines.map((line) => element("li", {}, ...visible(line)));
}

// By its words, since foreign terms are long. A browser would go by the first letter alone.
function directionOf(text) {
  if (!RIGHT_TO_LEFT.test(text)) return "ltr";
  const words = text.match(/[\p{L}\p{M}]+/gu) ?? [];
  const leftward = words.filter((word) => RIGHT_TO_LEFT.test(word)).length;
  const weight = RIGHT_TO_LEFT.test(words[0] ?? "") ? 5 : 3;
  return weight * leftward >= words.length ? "rtl" : "ltr";
}

function isolated(text) {
  return element("bdi", { dir: directionOf(text) }, ...visible(text));
}

function fileNameOf(path) {
  return path.slice(path.replace(/\/+$/, "").search(/[^/\\]*$/));
}

// The file's name leads, and its folder follows in small print.
function nameOf(path) {
  const name = fileNameOf(path);
  const folder = path.slice(index.sharedFolder, path.length - name.length);
  const node = element("span", { class: "name" }, isolated(name));
  if (folder) node.append(element("small", {}, "in ", isolated(folder)));
  return node;
}

// Offsets count code points, which a string's own indices do not.
function slicer(text) {
  if (!/[\ud800-\udbff]/.test(text)) return (start, end) => text.slice(start, end);
  const letters = Array.from(text);
  return (start, end) => letters.slice(start, end).join("");
}

function lengthOf(text) {
  return Array.from(text).length;
}

// A document may hold sentences in another script than its own.
function languageOf(text, direction, lang) {
  if (direction === "ltr" || /^(ar|fa|he|ur|yi|ps)/.test(lang)) return lang;
  return /[\u0590-\u05ff]/.test(text) ? "he" : "ar";
}

// A mark gives a class to a span. Marks may overlap.
function marksOf(spans, className) {
  return spans.map(([start, end]) => ({ start, end, className }));
}

// Writes a text from its start, as one node for each part between the edges of marks.
class MarkedText {
  parts = [];
  written = 0;
  #slice;
  #edges;
  #nextEdge = 0;
  #depths = new Map();

  constructor(slice, marks) {
    this.#slice = slice;
    this.#edges = marks.flatMap(({ start, end, className }) => [
      { place: start, className, step: 1 },
      { place: end, className, step: -1 },
    ]);
    this.#edges.sort((a, b) => a.place - b.place);
  }

  writeUpTo(end, parent) {
    while (this.written < end) {
      this.#passEdges();
      const stop = Math.min(this.#edges[this.#nextEdge]?.place ?? end, end);
      const classes = [...this.#depths.keys()].join(" ");
      const node = element("span", { class: classes }, ...visible(this.#slice(this.written, stop)));
      parent.append(node);
      this.parts.push({ start: this.written, end: stop, node });
      this.written = stop;
    }
  }

  #passEdges() {
    while (this.#edges[this.#nextEdge]?.place <= this.written) {
      const { className, step } = this.#edges[this.#nextEdge];
      const depth = (this.#depths.get(className) ?? 0) + step;
      if (depth) this.#depths.set(className, depth);
      else this.#depths.delete(className);
      this.#nextEdge++;
    }
  }
}

// Fills the pane, and returns the parts of the text in order.
function drawText(pane, { text, sentences, isList, lang }, marks) {
  const unwrapped = text.replace(WRAPPED, (lineEnd) => " ".padEnd(lineEnd.length, "\u200b"));
  const slice = slicer(isList ? text : unwrapped);
  const writer = new MarkedText(slice, marks);
  const paragraphs = [element("p", {})];
  for (const [start, end] of sentences) {
    const untilBlankLine = slice(writer.written, start).match(/^(?<before>[^]*?)\s*\n\s*\n/);
    if (untilBlankLine) {
      const gapEnd = writer.written + lengthOf(untilBlankLine[0]);
      writer.writeUpTo(writer.written + lengthOf(untilBlankLine.groups.before), paragraphs.at(-1));
      writer.writeUpTo(gapEnd, paragraphs.at(-1).appendChild(element("span", { class: "gap" })));
      paragraphs.push(element("p", {}));
    }
    writer.writeUpTo(start, paragraphs.at(-1));
    const words = slice(start, end);
    const dir = directionOf(words);
    const sentence = element("span", { class: "sentence", dir, lang: languageOf(words, dir, lang) });
    writer.writeUpTo(end, paragraphs.at(-1).appendChild(sentence));
  }
  paragraphs.at(-1).append(...visible(slice(writer.written).trimEnd()));
  const nodes = document.createDocumentFragment();
  for (const paragraph of paragraphs) {
    paragraph.dir = directionOf(paragraph.textContent);
    nodes.append(paragraph);
  }
  pane.replaceChildren(sentences.length ? nodes : element("small", {}, "This document is empty."));
  pane.lang = lang;
  pane.scrollTop = 0;
  return writer.parts;
}

function nodesIn(parts, [start, end]) {
  let first = 0;
  let last = parts.length;
  while (first < last) {
    const middle = (first + last) >> 1;
    if (parts[middle].end > start) last = middle;
    else first = middle + 1;
  }
  while (parts[last]?.start < end) last++;
  return parts.slice(first, last).map((part) => part.node);
}

// Where in the text a click fell. There is no such place if the click ended a selection.
function placeOfClick(parts, event) {
  if (!getSelection().isCollapsed) return undefined;
  return parts.find(({ node }) => node.contains(event.target))?.start;
}

function holds([start, end], place) {
  return start <= place && place < end;
}
