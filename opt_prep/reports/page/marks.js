// The reviewer's marks: kept in the browser, and saved as a table of pairs.
const marksKey = `opt-prep marks ${index.key}`;
// Ids need not be unique, and a rank changes with --top, so a pair goes by its row in the shards.
const rowOf = (pair) => index.rows[pair.rank];
let marks = {};

function loadMarks() {
  try {
    marks = JSON.parse(localStorage.getItem(marksKey)) ?? marks;
  } catch {
    // Storing says so, if it fails too.
  }
}

// The same mark again takes it back.
function toggleMark(pair, label) {
  loadMarks();
  if (marks[rowOf(pair)] === label) delete marks[rowOf(pair)];
  else marks[rowOf(pair)] = label;
  try {
    localStorage.setItem(marksKey, JSON.stringify(marks));
  } catch {
    byId("saved").textContent = "This browser does not keep marks. Save them before you leave the page.";
  }
}

function asGiven({ text, sentences, listed }) {
  const slice = slicer(text);
  return listed ? sentences.flatMap((start, place) => (place % 2 ? [] : [slice(start, sentences[place + 1])])) : text;
}

function saveMarks() {
  const marked = pairs.filter((pair) => rowOf(pair) in marks);
  if (!marked.length) return byId("saved").replaceChildren("No pair is marked yet. Open one, and mark it right or wrong.");
  const details = marked.map((pair) => stored("p", pair.stored));
  const whole = details.every((each) => !each.excerpts);
  const lines = marked.map((pair, place) => {
    const row = { id: pair.id, source_id: details[place].ids[0], target_id: details[place].ids[1], label: marks[rowOf(pair)] };
    if (whole) ROLES.forEach((role, side) => (row[role] = asGiven(stored("d", details[place].documents[side]))));
    return `${JSON.stringify(row)}\n`;
  });
  const address = URL.createObjectURL(new Blob(lines, { type: "application/jsonl" }));
  element("a", { href: address, download: "marks.jsonl" }).click();
  const needs = whole ? "" : " It has only ids, since some documents are missing here, so give them --docs too.";
  byId("saved").textContent = `Saved ${counted(marked.length, "mark")} as marks.jsonl, for opt-prep select or evaluate.${needs}`;
}
