// The reviewer's marks: kept in the browser, and saved as a table of pairs.
// Each is an item of its own, under a hash of the two texts, so that no other run or tab can spoil it.
// A mark is a place in this list, or null.
const LABELS = ["wrong", "right"];
const MESSAGE_MILLISECONDS = 10000;
// The marks that the browser refused to keep.
const unstored = new Map();
let messageTimer = null;

function tell(words) {
  const message = byId("saved");
  message.textContent = words;
  message.hidden = false;
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => (message.hidden = true), MESSAGE_MILLISECONDS);
}

function storageKeyOf(pair) {
  return `opt-prep mark ${pair.key}`;
}

function markOf(pair) {
  if (unstored.has(pair.key)) return unstored.get(pair.key);
  try {
    return JSON.parse(localStorage.getItem(storageKeyOf(pair)));
  } catch {
    return null;
  }
}

function setMark(pair, label) {
  try {
    if (label === null) localStorage.removeItem(storageKeyOf(pair));
    else localStorage.setItem(storageKeyOf(pair), label);
  } catch {
    unstored.set(pair.key, label);
    tell("This browser does not keep marks. Save them before you leave the page.");
  }
}

// Each of the two is a text or a list of sentences, as it was given.
function documentsOf(details) {
  return details.sides.map((side) => {
    const { text, sentences, isList } = stored("text", side.text);
    const slice = slicer(text);
    return isList ? sentences.map(([start, end]) => slice(start, end)) : text;
  });
}

function saveMarks() {
  const marked = pairs.filter((pair) => markOf(pair) !== null);
  if (!marked.length) return tell("No pair is marked yet. Open one, and mark it right or wrong.");
  const details = marked.map((pair) => stored("pair", pair.stored));
  const hasTexts = details.every(({ missing }) => !missing);
  const lines = marked.map((pair, place) => {
    const [source_id, target_id] = details[place].ids;
    const [source, target] = hasTexts ? documentsOf(details[place]) : [];
    const row = { id: pair.id, source_id, target_id, label: markOf(pair), key: pair.key, source, target };
    return `${JSON.stringify(row)}\n`;
  });
  const address = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  element("a", { href: address, download: "marks.jsonl" }).click();
  const needs = hasTexts ? "" : " It has only ids, since some documents are missing here, so give them --docs too.";
  tell(`Saved ${counted(marked.length, "mark")} as marks.jsonl, for opt-prep select or evaluate.${needs}`);
}

// A row without a key is known by its two texts.
function pairOfRow(row) {
  if (row.key) return pairs.find((pair) => pair.key === row.key);
  const texts = JSON.stringify([row.source, row.target]);
  return pairs.find((pair) => pair.id === row.id && JSON.stringify(documentsOf(stored("pair", pair.stored))) === texts);
}

// Null if the text is no file of marks.
function rowsOfMarks(text) {
  try {
    const rows = text.trim().split(/\r?\n+/).map((line) => JSON.parse(line));
    return rows.every((row) => [0, 1].includes(row.label)) ? rows : null;
  } catch {
    return null;
  }
}

function loadMarks(text) {
  const rows = rowsOfMarks(text);
  if (!rows) return tell("That is no file of marks. Choose a marks.jsonl that this page has saved.");
  let loaded = 0;
  for (const row of rows) {
    const pair = pairOfRow(row);
    if (!pair) continue;
    setMark(pair, row.label);
    loaded++;
  }
  const rest = loaded < rows.length ? ` The pairs of ${inFigures(rows.length - loaded)} more are not on this page.` : "";
  tell(`Loaded ${counted(loaded, "mark")}.${rest}`);
}
