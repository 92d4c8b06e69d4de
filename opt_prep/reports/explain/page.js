"use strict";
const { heat, sides } = JSON.parse(document.getElementById("data").textContent);
const roles = ["source", "target"];
const lists = roles.map((role) => document.getElementById(role));
const items = lists.map((list) => Array.from(list.children));
const [map, cursor, footer] = ["map", "cursor", "status"].map((id) => document.getElementById(id));
// The sentence that was clicked last. It is shown whenever the pointer is on no other.
let pinned = null;
let undo = [];

function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

// A sentence as text nodes, with a mark around each word that the partner has too.
function marked(side, sentence, partner) {
  const shared = new Set((sides[1 - side].words[partner] ?? []).filter((_, place) => place % 3 === 2));
  // Offsets count code points, which a string's own indices do not.
  const letters = Array.from(items[side][sentence].textContent);
  const words = sides[side].words[sentence];
  const nodes = document.createDocumentFragment();
  let done = 0;
  for (let place = 0; place < words.length; place += 3) {
    if (!shared.has(words[place + 2])) continue;
    const start = Math.max(words[place], done);
    nodes.append(letters.slice(done, start).join(""));
    done = words[place + 1];
    nodes.append(element("mark", letters.slice(start, done).join("")));
  }
  nodes.append(letters.slice(done).join(""));
  return nodes;
}

function light(side, sentence, partner) {
  const item = items[side][sentence];
  const paragraph = item.firstChild;
  const before = Array.from(paragraph.childNodes);
  paragraph.replaceChildren(marked(side, sentence, partner));
  item.classList.add("active");
  undo.push(() => {
    paragraph.replaceChildren(...before);
    item.classList.remove("active");
  });
}

function show(side, sentence) {
  const partner = sides[side].partners[sentence];
  const facts = `${roles[side]} ${sentence}, score ${sides[side].scores[sentence]}`;
  clear();
  light(side, sentence, partner);
  if (partner < 0) {
    footer.replaceChildren(element("small", `${facts}: no partner`));
    return;
  }
  light(1 - side, partner, sentence);
  const link = `${facts}: partner is ${roles[1 - side]} ${partner}, similarity ${sides[side].similarities[sentence]}`;
  footer.replaceChildren(element("small", link), element("bdi", marked(1 - side, partner, sentence)));
  const [row, column] = side === 0 ? [sentence, partner] : [partner, sentence];
  cursor.style.top = `${(100 * (row + 0.5)) / (heat.height * heat.steps[0])}%`;
  cursor.style.left = `${(100 * (column + 0.5)) / (heat.width * heat.steps[1])}%`;
  cursor.hidden = false;
}

function clear() {
  for (const step of undo) step();
  undo = [];
  cursor.hidden = true;
}

function moveTo(side, sentence, top) {
  lists[side].scrollTop += items[side][sentence].getBoundingClientRect().top - top;
}

function reveal(side, sentence) {
  const frame = lists[side].getBoundingClientRect();
  moveTo(side, sentence, frame.top + frame.height / 3);
}

function pin(side, sentence) {
  pinned = [side, sentence];
  show(side, sentence);
  const partner = sides[side].partners[sentence];
  const top = Math.max(items[side][sentence].getBoundingClientRect().top, lists[1 - side].getBoundingClientRect().top);
  if (partner >= 0) moveTo(1 - side, partner, top);
}

function jump(sentence) {
  reveal(0, sentence);
  pin(0, sentence);
}

// Redrawing a sentence would undo what the reader has selected to copy.
function selectingText(event) {
  return event.buttons > 0 || !getSelection().isCollapsed;
}

lists.forEach((list, side) => {
  const numbers = new Map(items[side].map((item, number) => [item, number]));
  let pointed;
  const on = (name, act) =>
    list.addEventListener(name, (event) => {
      const sentence = numbers.get(event.target.closest("li"));
      if (sentence !== undefined && !selectingText(event)) act(sentence, event);
    });
  on("mousemove", (sentence) => {
    if (sentence !== pointed) show(side, (pointed = sentence));
  });
  on("focusin", (sentence, event) => event.target.matches(":focus-visible") && show(side, sentence));
  on("click", (sentence) => pin(side, sentence));
  on("keydown", (sentence, event) => event.key === "Enter" && pin(side, sentence));
  list.addEventListener("mouseleave", (event) => {
    if (selectingText(event)) return;
    pointed = undefined;
    if (pinned) show(...pinned);
    else clear();
  });
});

// A cell may stand for many sentences: go to the best of them whose partner lies in it.
map.addEventListener("click", (event) => {
  if (!heat.height || !heat.width) return;
  const frame = map.getBoundingClientRect();
  const cell = (offset, count) => Math.min(Math.max(Math.floor(offset * count), 0), count - 1);
  const top = cell((event.clientY - frame.top) / frame.height, heat.height) * heat.steps[0];
  const left = cell((event.clientX - frame.left) / frame.width, heat.width) * heat.steps[1];
  const { partners, scores } = sides[0];
  let best = -1;
  for (let row = top; row < Math.min(top + heat.steps[0], partners.length); row++) {
    const inside = partners[row] >= left && partners[row] < left + heat.steps[1];
    if (inside && (best < 0 || scores[row] > scores[best])) best = row;
  }
  if (best >= 0) return jump(best);
  reveal(0, top);
  reveal(1, left);
});

function drawHeatMap() {
  const canvas = map.querySelector("canvas");
  [canvas.width, canvas.height] = [heat.width, heat.height];
  const image = new ImageData(heat.width, heat.height);
  Array.from(atob(heat.levels)).forEach((level, cell) => image.data.set([20, 71, 140, level.charCodeAt(0)], 4 * cell));
  canvas.getContext("2d").putImageData(image, 0, 0);
}

if (heat.height && heat.width) drawHeatMap();
const buttons = document.querySelectorAll("#alignments button");
for (const button of buttons) button.addEventListener("click", () => jump(Number(button.dataset.source)));
const hint = footer.textContent;
buttons[0]?.click();
footer.replaceChildren(hint);
