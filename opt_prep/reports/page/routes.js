// The address holds the view and the filters, so that Back, a reload and a link all restore them.
let state = {};
// The document or pair that was last open, to which the list returns.
let visited = null;

function addressOf(changes) {
  const entries = Object.entries({ ...state, pair: "", document: "", ...changes }).filter(([, value]) => value);
  return `#${new URLSearchParams(entries)}`;
}

function changeFilters(changes) {
  state = Object.fromEntries(new URLSearchParams(addressOf({ ...changes, from: "" }).slice(1)));
  history.replaceState(null, "", addressOf({}));
  applyFilters();
  drawOverview(0);
}

function drawVerdict() {
  ["wrong", "right"].forEach((id, label) => (byId(id).ariaPressed = markOf(shown.pair) === label));
}

function openPair(pair) {
  showPair(pair);
  drawVerdict();
  const list = listsPairs() ? passing : pairs;
  for (const [id, step] of [["previous", -1], ["next", 1]]) {
    const neighbour = list[list.indexOf(pair) + step];
    if (neighbour) byId(id).href = addressOf({ pair: neighbour.link });
    else byId(id).removeAttribute("href");
  }
}

function returnToList() {
  const place = passing.indexOf(visited);
  const first = place < 0 ? Math.min(Math.max(parseInt(state.from) || 0, 0), passing.length) : place - (place % ROWS_AT_ONCE);
  history.replaceState(null, "", addressOf({ from: (state.from = first) }));
  drawOverview(first);
  document.querySelectorAll(".rows a")[place - first]?.focus();
  visited = null;
}

function route() {
  state = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const [pair, own] = [pairs.find((each) => each.link === state.pair), documents.find((each) => each.link === state.document)];
  const view = byId(pair ? "pair" : own ? "document" : "overview");
  for (const main of document.querySelectorAll("main")) main.hidden = main !== view;
  if ((state.pair || state.document) && !(pair || own)) tell("That link leads to a text that is not on this page, or that has changed.");
  applyFilters();
  if (!(pair || own)) return returnToList();
  visited = pair ?? own;
  Object.assign(view.querySelector(".back"), { href: addressOf({}), textContent: listsPairs() ? "All pairs" : "All documents" });
  whenLoaded(() => {
    if (pair) openPair(pair);
    else showDocument(own);
    view.querySelector("h1").focus();
    scrollTo(0, 0);
  });
}

function redrawMarks() {
  if (!byId("overview").hidden) drawList(parseInt(state.from) || 0);
  else if (!byId("pair").hidden) drawVerdict();
}

function listen() {
  const on = (id, type, act) => byId(id).addEventListener(type, ({ target }) => act(target));
  on("search", "input", ({ value }) => changeFilters({ search: value }));
  on("threshold", "input", ({ value }) => changeFilters({ least: Number(value) }));
  on("which", "change", ({ value }) => changeFilters({ which: value }));
  on("explained", "change", ({ checked }) => changeFilters({ explained: checked && "hidden" }));
  on("groups", "toggle", drawGroups);
  on("load", "click", () => byId("marks-file").click());
  on("marks-file", "change", async (input) => (loadMarks(await input.files[0].text()), (input.value = ""), redrawMarks()));
  // The same mark again takes it back.
  ["wrong", "right"].forEach((id, label) => on(id, "click", () => (setMark(shown.pair, markOf(shown.pair) === label ? null : label), drawVerdict())));
  for (const node of document.querySelectorAll(".save")) node.addEventListener("click", () => whenLoaded(saveMarks));
  addEventListener("keydown", (event) => {
    const selector = { n: "#next", p: "#previous", r: "#right", w: "#wrong", escape: ".back" }[event.key?.toLowerCase()];
    if (selector && !(event.ctrlKey || event.metaKey || event.altKey)) document.querySelector(`main:not([hidden]) ${selector}`)?.click();
  });
  addEventListener("hashchange", route);
  addEventListener("storage", redrawMarks);
  addEventListener("beforeprint", () => byId("overview").hidden || drawList(0, passing.length));
  addEventListener("afterprint", redrawMarks);
}

byId("overview").querySelector("h1").replaceChildren(...visible(document.title));
byId("notes").replaceChildren(...index.notes.map((note) => element("li", {}, ...visible(note))));
byId("views").hidden = !index.documents;
byId("ignored").hidden = !index.ignored.length;
byId("ignored").firstChild.textContent = `Ignored in every document: ${counted(index.ignored.length, "line")} of text`;
byId("ignored").lastChild.append(...index.ignored.map((line) => element("li", {}, isolated(line))));
listen();
route();
