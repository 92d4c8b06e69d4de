// The address holds the view and the filters, so that Back, a reload and a link all restore them.
const LIST_KEYS = { n: "#next", p: "#previous", r: "#right", w: "#wrong", escape: ".back" };
let state = {};
// The document and the pair that were last open. Each list returns to its own.
let visited = {};

function addressOf(changes) {
  const entries = Object.entries({ ...state, pair: "", document: "", ...changes });
  return `#${new URLSearchParams(entries.filter(([, value]) => value))}`;
}

function stateOf(address) {
  return Object.fromEntries(new URLSearchParams(address.slice(1)));
}

function firstRow() {
  return Math.min(Math.max(parseInt(state.from) || 0, 0), passing.length);
}

function changeFilters(changes) {
  state = stateOf(addressOf({ ...changes, from: "" }));
  history.replaceState(null, "", addressOf({}));
  applyFilters();
  drawOverview(0);
}

function drawVerdict() {
  LABELS.forEach((id, label) => (byId(id).ariaPressed = markOf(shown.pair) === label));
}

function linkToPair(link, pair) {
  if (pair) link.href = addressOf({ pair: pair.link });
  else link.removeAttribute("href");
}

// Neighbours go by rank, since the pair itself may no longer pass the filters.
function openPair(pair) {
  showPair(pair);
  drawVerdict();
  const list = listsPairs() ? passing : pairs;
  linkToPair(byId("previous"), list.findLast((other) => other.rank < pair.rank));
  linkToPair(byId("next"), list.find((other) => other.rank > pair.rank));
}

function returnToList() {
  const last = visited[currentList().noun];
  const place = last ? passing.indexOf(passing.find((row) => row.rank >= last.rank) ?? passing.at(-1)) : -1;
  const first = place < 0 ? firstRow() : place - (place % ROWS_AT_ONCE);
  state.from = first;
  history.replaceState(null, "", addressOf({}));
  drawOverview(first);
  visited = {};
  if (place >= 0) document.querySelectorAll(".rows a")[place - first].focus();
}

function route() {
  const wasAtList = !byId("overview").hidden;
  const earlierFirst = firstRow();
  state = stateOf(location.hash);
  const pair = pairs.find(({ link }) => link === state.pair);
  const entry = documents.find(({ link }) => link === state.document);
  const view = byId(pair ? "pair" : entry ? "document" : "overview");
  for (const main of document.querySelectorAll("main")) main.hidden = main !== view;
  viewKeys = {};
  applyFilters();
  if (!pair && !entry) {
    if (state.pair || state.document) tell("That link leads to a text that is not on this page, or that has changed.");
    returnToList();
    if (wasAtList && firstRow() !== earlierFirst) showFirstRow();
    return;
  }
  visited[view.id] = pair ?? entry;
  view.querySelector(".back").href = addressOf({});
  view.querySelector(".back").textContent = listsPairs() ? "All pairs" : "All documents";
  whenLoaded(() => {
    if (pair) openPair(pair);
    else showDocument(entry);
    view.querySelector("h1").focus();
    scrollTo(0, 0);
  });
}

function showFirstRow() {
  document.querySelector(".rows a")?.focus({ preventScroll: true });
  byId("count").scrollIntoView({ block: "start" });
}

function redrawMarks() {
  if (!byId("pair").hidden) drawVerdict();
  if (byId("overview").hidden) return;
  applyFilters();
  drawList(firstRow());
}

// The same mark again takes it back.
function toggleMark(label) {
  setMark(shown.pair, markOf(shown.pair) === label ? null : label);
  drawVerdict();
}

async function loadChosenFile(input) {
  loadMarks(await input.files[0].text());
  input.value = "";
  redrawMarks();
}

function listen() {
  const on = (id, type, act) => byId(id).addEventListener(type, ({ target }) => act(target));
  on("search", "input", ({ value }) => changeFilters({ search: value }));
  on("threshold", "input", ({ value }) => changeFilters({ least: Number(value) }));
  on("which", "change", ({ value }) => changeFilters({ which: value }));
  on("explained", "change", ({ checked }) => changeFilters({ explained: checked && "hidden" }));
  on("unmarked", "change", ({ checked }) => changeFilters({ unmarked: checked && "only" }));
  on("groups", "toggle", drawGroups);
  on("load", "click", () => byId("marks-file").click());
  on("marks-file", "change", loadChosenFile);
  LABELS.forEach((id, label) => on(id, "click", () => toggleMark(label)));
  for (const node of document.querySelectorAll(".save")) node.addEventListener("click", () => whenLoaded(saveMarks));
  addEventListener("keydown", (event) => {
    const selector = LIST_KEYS[plainKeyOf(event)];
    if (selector) document.querySelector(`main:not([hidden]) ${selector}`)?.click();
  });
  addEventListener("hashchange", route);
  addEventListener("storage", redrawMarks);
  addEventListener("beforeprint", () => {
    if (!byId("overview").hidden) drawList(0, passing.length);
  });
  addEventListener("afterprint", redrawMarks);
}

byId("overview").querySelector("h1").replaceChildren(...visible(document.title));
byId("notes").replaceChildren(...listItems([...index.notes, ...index.unsought, index.shareNote].filter(Boolean)));
byId("views").hidden = !index.documents;
byId("ignored").hidden = !index.ignored.length;
byId("ignored").querySelector("summary").textContent = `Ignored in every document: ${counted(index.ignored.length, "line")} of text`;
byId("ignored").querySelector("ul").append(...index.ignored.map((line) => element("li", {}, isolated(line))));
listen();
route();
