// Users' text as nodes. Nothing here parses markup.
const byId = (id) => document.getElementById(id);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
// Only none and all round to 0 and 100.
const percent = (share) => `${share > 0 && share < 1 ? Math.min(Math.max(Math.round(100 * share), 1), 99) : 100 * share}%`;
const DIRECTION_CONTROLS = /([\u202a-\u202e\u2066-\u2069])/;
const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/g;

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

// By most of its letters. A browser would go by the first.
function directionOf(text) {
  const leftward = text.match(RIGHT_TO_LEFT)?.length ?? 0;
  return leftward && 2 * leftward > (text.match(/\p{L}/gu)?.length ?? 0) ? "rtl" : "ltr";
}

function isolated(text) {
  return element("bdi", { dir: directionOf(text) }, ...visible(text));
}

// The file's own name leads, and its folder follows in small print.
function nameOf(path, otherwise) {
  if (path === null) return element("span", { class: "name" }, isolated(otherwise));
  const cut = path.replace(/\/+$/, "").search(/[^/\\]*$/);
  const folder = cut ? [element("small", {}, "in ", isolated(path.slice(0, cut)))] : [];
  return element("span", { class: "name" }, isolated(path.slice(cut)), ...folder);
}

// Offsets count code points, which a string's own indices do not.
function slicer(text) {
  if (!/[\ud800-\udbff]/.test(text)) return (start, end) => text.slice(start, end);
  const letters = Array.from(text);
  return (start, end) => letters.slice(start, end).join("");
}

// A run that was told nothing says "en", whatever its documents' script.
function languageOf(text, direction, lang) {
  if (direction === "ltr" || /^(ar|fa|he|ur|yi|ps)/.test(lang)) return lang;
  return /[\u0590-\u05ff]/.test(text) ? "he" : "ar";
}

// Fills the pane. `marks` are [start, end, class]; returns the pieces between their edges, in order.
function drawText(pane, { text, sentences }, marks, lang) {
  const slice = slicer(text);
  const events = marks.flatMap(([start, end, name]) => [[start, name, 1], [end, name, -1]]).sort((a, b) => a[0] - b[0]);
  const [open, pieces, paragraphs] = [new Map(), [], []];
  let next = 0;
  function fill(parent, start, end) {
    while (start < end) {
      for (; next < events.length && events[next][0] <= start; next++) {
        open.set(events[next][1], (open.get(events[next][1]) ?? 0) + events[next][2]);
      }
      const stop = Math.min(events[next]?.[0] ?? end, end);
      const names = [...open].filter(([, depth]) => depth > 0).map(([name]) => name);
      const node = element("span", { class: names.join(" ") }, ...visible(slice(start, stop)));
      parent.append(node);
      pieces.push({ start, end: stop, node });
      start = stop;
    }
  }
  let done = 0;
  for (let place = 0; place < sentences.length; place += 2) {
    const [start, end] = [sentences[place], sentences[place + 1]];
    const between = slice(done, start);
    if (paragraphs.length) fill(paragraphs.at(-1), done, start);
    if (!paragraphs.length || /[\n\r]/.test(between)) paragraphs.push(element("p", /\n\s*\n/.test(between) ? { class: "apart" } : {}));
    if (!place) fill(paragraphs[0], 0, start);
    const dir = directionOf(slice(start, end));
    const sentence = element("span", { class: "sentence", dir, lang: languageOf(slice(start, end), dir, lang) });
    fill(sentence, start, (done = end));
    paragraphs.at(-1).append(sentence);
  }
  paragraphs.at(-1)?.append(...visible(slice(done)));
  const nodes = document.createDocumentFragment();
  for (const paragraph of paragraphs) nodes.appendChild(paragraph).dir = directionOf(paragraph.textContent);
  pane.replaceChildren(paragraphs.length ? nodes : element("small", {}, "This document is empty."));
  pane.lang = lang;
  pane.scrollTop = 0;
  return pieces;
}
