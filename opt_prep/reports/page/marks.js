// The reviewer's marks: kept in the browser, and saved as a table of pairs.
// Each is an item of its own, under a hash of the two texts, so that no other run or tab can spoil it.
const unstored = new Map();
const itemOf = (pair) => `opt-prep mark ${pair.key}`;
let hiding = null;

function tell(words) {
  Object.assign(byId("saved"), { textContent: words, hidden: false });
  clearTimeout(hiding);
  hiding = setTimeout(() => (byId("saved").hidden = true), 10000);
}

function markOf(pair) {
  try {
    return unstored.has(pair.key) ? unstored.get(pair.key) : JSON.parse(localStorage.getItem(itemOf(pair)));
  } catch {
    return null;
  }
}

function setMark(pair, label) {
  try {
    if (label === null) localStorage.removeItem(itemOf(pair));
    else localStorage.setItem(itemOf(pair), label);
  } catch {
    unstored.set(pair.key, label);
    tell("This browser does not keep marks. Save them before you leave the page.");
  }
}

function asGiven({ text, sentences, listed }) {
  const slice = slicer(text);
  return listed ? sentences.flatMap((start, place) => (place % 2 ? [] : [slice(start, sentences[place + 1])])) : text;
}

function saveMarks() {
  const marked = pairs.filter((pair) => markOf(pair) !== null);
  if (!marked.length) return tell("No pair is marked yet. Open one, and mark it right or wrong.");
  const details = marked.map((pair) => stored("p", pair.stored));
  const whole = details.every((each) => !each.excerpts);
  const lines = marked.map((pair, place) => {
    const row = { id: pair.id, source_id: details[place].ids[0], target_id: details[place].ids[1], label: markOf(pair), key: pair.key };
    if (whole) ROLES.forEach((role, side) => (row[role] = asGiven(stored("d", details[place].documents[side]))));
    return `${JSON.stringify(row)}\n`;
  });
  const address = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  element("a", { href: address, download: "marks.jsonl" }).click();
  const needs = whole ? "" : " It has only ids, since some documents are missing here, so give them --docs too.";
  tell(`Saved ${counted(marked.length, "mark")} as marks.jsonl, for opt-prep select or evaluate.${needs}`);
}

// A row without a key is known by its two texts.
function pairOfRow(row) {
  const texts = (each) => JSON.stringify(stored("p", each.stored).documents.map((number) => asGiven(stored("d", number))));
  if (row.key) return pairs.find((each) => each.key === row.key);
  return pairs.find((each) => each.id === row.id && texts(each) === JSON.stringify([row.source, row.target]));
}

function loadMarks(text) {
  let rows;
  try {
    rows = text.trim().split(/\r?\n+/).map((line) => JSON.parse(line));
    if (!rows.every((row) => [0, 1].includes(row.label))) throw new TypeError();
  } catch {
    return tell("That is no file of marks. Choose a marks.jsonl that this page has saved.");
  }
  const found = rows.map((row) => [pairOfRow(row), row.label]).filter(([pair]) => pair);
  for (const [pair, label] of found) setMark(pair, label);
  const others = rows.length - found.length;
  tell(`Loaded ${counted(found.length, "mark")}.${others ? ` The pairs of ${others.toLocaleString("en")} more are not on this page.` : ""}`);
}
