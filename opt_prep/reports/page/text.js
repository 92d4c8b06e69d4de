// Users' text as nodes. Nothing here parses markup.
const byId = (id) => document.getElementById(id);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
// Only none and all round to 0 and 100.
const percent = (share) => `${share > 0 && share < 1 ? Math.min(Math.max(Math.round(100 * share), 1), 99) : Math.round(100 * share)}%`;
const DIRECTION_CONTROLS = /([\u202a-\u202e\u2066-\u2069])/;
const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/;
// A line this long was broken only to fit, unless the next is indented.
const WRAPPED = /(?<=\S[^\n]{54})\r?\n(?=\S)/g;

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

// A character that would reverse the text is shown, not obeyed.
function visible(text) {
  return text.split(DIRECTION_CONTROLS).map((part, place) => {
    if (place % 2 === 0) return part.replace(/[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]/g, " ");
    const name = `U+${part.charCodeAt(0).toString(16).toUpperCase()}`;
    return element("bdi", { class: "control", title: "A hidden character that changes the direction of the text" }, name);
  });
}

// By its words, since foreign terms are long. A browser would go by the first letter alone.
function directionOf(text) {
  if (!RIGHT_TO_LEFT.test(text)) return "ltr";
  const ways = (text.match(/[\p{L}\p{M}]+/gu) ?? []).map((word) => RIGHT_TO_LEFT.test(word));
  const leftward = ways.filter(Boolean).length;
  return (ways[0] ? 5 : 3) * leftward >= ways.length ? "rtl" : "ltr";
}

function isolated(text) {
  return element("bdi", { dir: directionOf(text) }, ...visible(text));
}

function button(act, attributes, ...children) {
  const made = element("button", attributes, ...children);
  made.addEventListener("click", act);
  return made;
}

// The file's own name leads, and its folder follows in small print.
function nameOf(path, otherwise) {
  if (path === null) return element("span", { class: "name" }, isolated(otherwise));
  const cut = path.replace(/\/+$/, "").search(/[^/\\]*$/);
  const own = path.slice(index.sharedFolder, cut);
  const folder = own ? [element("small", {}, "in ", isolated(own))] : [];
  return element("span", { class: "name" }, isolated(path.slice(cut)), ...folder);
}

// Offsets count code points, which a string's own indices do not.
function slicer(text) {
  if (!/[\ud800-\udbff]/.test(text)) return (start, end) => text.slice(start, end);
  const letters = Array.from(text);
  return (start, end) => letters.slice(start, end).join("");
}

// A document may hold sentences in another script than its own.
function languageOf(text, direction, lang) {
  if (direction === "ltr" || /^(ar|fa|he|ur|yi|ps)/.test(lang)) return lang;
  return /[\u0590-\u05ff]/.test(text) ? "he" : "ar";
}

// Fills the pane. `marks` are [start, end, class]; returns the pieces between their edges, in order.
function drawText(pane, { text, sentences, listed, lang }, marks) {
  const slice = slicer(listed ? text : text.replace(WRAPPED, (end) => " ".padEnd(end.length, "\u200b")));
  const events = marks.flatMap(([start, end, name]) => [[start, name, 1], [end, name, -1]]).sort((a, b) => a[0] - b[0]);
  const [open, pieces, paragraphs] = [new Map(), [], [element("p", {})]];
  let [next, done] = [0, 0];
  function fill(parent, end) {
    while (done < end) {
      for (; next < events.length && events[next][0] <= done; next++) {
        const [, name, change] = events[next];
        if (open.set(name, (open.get(name) ?? 0) + change).get(name) === 0) open.delete(name);
      }
      const stop = Math.min(events[next]?.[0] ?? end, end);
      const node = element("span", { class: [...open.keys()].join(" ") }, ...visible(slice(done, stop)));
      parent.append(node);
      pieces.push({ start: done, end: stop, node });
      done = stop;
    }
  }
  for (let place = 0; place < sentences.length; place += 2) {
    const [start, end] = [sentences[place], sentences[place + 1]];
    const gap = slice(done, start).match(/^([^]*?)\s*\n\s*\n/);
    if (gap) {
      const after = done + Array.from(gap[0]).length;
      fill(paragraphs.at(-1), done + Array.from(gap[1]).length);
      fill(paragraphs.at(-1).appendChild(element("span", { class: "gap" })), after);
      paragraphs.push(element("p", {}));
    }
    fill(paragraphs.at(-1), start);
    const dir = directionOf(slice(start, end));
    fill(paragraphs.at(-1).appendChild(element("span", { class: "sentence", dir, lang: languageOf(slice(start, end), dir, lang) })), end);
  }
  paragraphs.at(-1).append(...visible(slice(done).trimEnd()));
  const nodes = document.createDocumentFragment();
  for (const paragraph of paragraphs) nodes.appendChild(paragraph).dir = directionOf(paragraph.textContent);
  pane.replaceChildren(sentences.length ? nodes : element("small", {}, "This document is empty."));
  pane.lang = lang;
  pane.scrollTop = 0;
  return pieces;
}

function nodesIn(pieces, [start, end]) {
  let [first, last] = [0, pieces.length];
  while (first < last) {
    const middle = (first + last) >> 1;
    if (pieces[middle].end > start) last = middle;
    else first = middle + 1;
  }
  while (pieces[last]?.start < end) last++;
  return pieces.slice(first, last).map((piece) => piece.node);
}

// The number stands before the text, on paper too.
function number(pieces, span, count) {
  const { dataset } = nodesIn(pieces, span)[0] ?? { dataset: {} };
  dataset.number = dataset.number ? `${dataset.number}, ${count}` : count;
}

function pagesInWords(starts, [start, end]) {
  const [first, last] = [start, end - 1].map((place) => starts.findLastIndex((each) => each <= place) + 1);
  return first ? (first === last ? `page ${first}` : `pages ${first} to ${last}`) : "";
}
