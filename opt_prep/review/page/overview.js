// The lists of documents and of pairs, and their filters.
const BINS = 20;
const ROWS_AT_ONCE = 100;
const NAMES_A_GROUP = 12;
// The rows that pass the filters, and those filters in words.
let passing = [];
let filterInWords = "";

function listsPairs() {
  return state.view === "pairs" || !index.documents;
}

function currentList() {
  if (listsPairs()) return { noun: "pair", rows: pairs, drawRow: pairRow };
  return { noun: "document", rows: documents, drawRow: documentRow };
}

function amountInWords(amount) {
  return isByShare ? percent(amount) : amount.toFixed(2);
}

// As it is printed, so that a row which reads 70% passes a filter of 70%.
function reaches(amount, least) {
  return parseFloat(amountInWords(amount)) >= parseFloat(amountInWords(least));
}

function withoutSharedFolder(name) {
  return isolated(name.slice(index.sharedFolder));
}

function amountCell(amount, isKnown, prefix = "") {
  const cell = element("span", { class: "amount" }, isKnown ? prefix + amountInWords(amount) : "?");
  cell.style.setProperty("--amount", `${100 * amount}%`);
  return cell;
}

function sideCell(pair, side) {
  const shares = pair.shares?.[side];
  const isOriginal = pair.standing === "original" && side === 1;
  const matched = shares && `${pair.isUpperBound ? "at most " : ""}${percent(shares.matched ?? 0)} matches`;
  const facts = [isOriginal && "original", matched, ...apartInBrief(shares)];
  return element("span", {}, sideName(pair, side), element("small", {}, facts.filter(Boolean).join(", ")));
}

function mannerOf(pair) {
  if (pair.isUpperBound || !pair.shares) return "the texts are missing";
  if (isExplained(pair)) return "An original explains it";
  return pair.amount ? pair.manner : "nothing counts";
}

function pairRow(pair) {
  const cells = [
    amountCell(pair.amount, !isByShare || pair.shares, pair.isUpperBound && pair.amount ? "≤" : ""),
    sideCell(pair, 0),
    sideCell(pair, 1),
    element("small", { class: "manner" }, mannerOf(pair)),
    element("span", { class: "mark" }, LABELS[markOf(pair)] ?? ""),
  ];
  return element("li", {}, element("a", { href: addressOf({ pair: pair.link }) }, ...cells));
}

function documentRow(entry) {
  const facts = [entry.isOriginal && "known to be first", ...apartInBrief(entry.shares)];
  const notes = entry.notes.map((note) => element("small", { class: "alert" }, ...visible(note)));
  const sources = entry.sources.map(({ name, share }) =>
    element("small", {}, `${percent(share)} `, withoutSharedFolder(index.names[name])),
  );
  const cells = [
    amountCell(entry.amount, entry.shares),
    element("span", {}, nameOf(index.names[entry.name]), element("small", {}, facts.filter(Boolean).join(", ")), ...notes),
    element("span", {}, ...sources, element("small", {}, entry.moreSources ? `and ${entry.moreSources} more` : "")),
    element("small", { class: "manner" }, entry.manner ?? ""),
  ];
  return element("li", {}, element("a", { href: addressOf({ document: entry.link }) }, ...cells));
}

// Documents that a chain of matches links, among the pairs that reach the threshold.
function linkedGroups(least) {
  const parents = new Map();
  function rootOf(name) {
    let root = name;
    while (parents.has(root) && parents.get(root) !== root) root = parents.get(root);
    parents.set(name, root);
    return root;
  }
  for (const { names, shares, amount } of pairs) {
    const links = shares && amount > 0 && reaches(amount, least) && !names.includes(null);
    if (links) parents.set(rootOf(names[1]), rootOf(names[0]));
  }
  const groups = new Map();
  for (const name of [...parents.keys()]) {
    const root = rootOf(name);
    if (!groups.has(root)) groups.set(root, []);
    groups.get(root).push(name);
  }
  return [...groups.values()].sort((a, b) => b.length - a.length);
}

function groupItem(heading, names, count) {
  const some = names.slice(0, NAMES_A_GROUP).flatMap((name, place) => [place ? ", " : " ", withoutSharedFolder(name)]);
  const more = count > NAMES_A_GROUP ? `, and ${inFigures(count - NAMES_A_GROUP)} more` : "";
  return element("li", {}, heading, ...some, more);
}

function drawGroups() {
  const groups = linkedGroups((state.least ?? 0) / 100);
  const items = groups.slice(0, ROWS_AT_ONCE).map((names) => {
    const isChosen = names.includes(state.group);
    const choose = () => changeFilters({ group: isChosen ? "" : names[0] });
    const heading = button(choose, { "aria-pressed": isChosen }, counted(names.length, "document"));
    return groupItem(heading, names, names.length);
  });
  if (groups.length > ROWS_AT_ONCE) {
    items.push(element("li", {}, `And ${counted(groups.length - ROWS_AT_ONCE, "smaller group")}.`));
  }
  items.push(...index.groups.map(({ heading, names, count }) => groupItem(isolated(heading), names, count)));
  byId("groups").querySelector("ul").replaceChildren(...(items.length ? items : listItems(["None."])));
}

function folded(text) {
  return text.normalize("NFKD").replace(/\p{M}/gu, "").toUpperCase().toLowerCase();
}

function searchedNamesOf(row) {
  const names = row.names ? [row.id, ...row.names] : [index.names[row.name]];
  row.searchedNames ??= folded(names.join(" "));
  return row.searchedNames;
}

// A group that the threshold has dissolved filters nothing.
function pairFilters(least) {
  const group = new Set(state.group ? linkedGroups(least).find((names) => names.includes(state.group)) : []);
  return [
    { isOn: group.size, words: `in the group of ${state.group}`, passes: (pair) => group.has(pair.names[0]) },
    { isOn: state.explained, words: "not explained by an original", passes: (pair) => !isExplained(pair) },
    { isOn: state.unmarked, words: "without a mark", passes: (pair) => markOf(pair) === null },
  ];
}

function documentFilters() {
  const matchesNothing = ({ shares }) => shares && !(shares.matched || shares.quoted || shares.references);
  return [
    { isOn: state.which === "unmatched", words: "matching nothing", passes: matchesNothing },
    { isOn: state.which === "unread", words: "not fully read", passes: (entry) => entry.notes.length },
  ];
}

function applyFilters() {
  const least = (state.least ?? 0) / 100;
  const sought = folded(state.search ?? "").split(/\s+/).filter(Boolean);
  const isSought = (row) => sought.every((word) => searchedNamesOf(row).includes(word));
  const filters = [
    { isOn: least > 0, words: `at least ${amountInWords(least)}`, passes: (row) => reaches(row.amount, least) },
    { isOn: sought.length, words: `named “${state.search?.trim()}”`, passes: isSought },
    ...(listsPairs() ? pairFilters(least) : documentFilters()),
  ].filter((filter) => filter.isOn);
  passing = currentList().rows.filter((row) => filters.every((filter) => filter.passes(row)));
  filterInWords = filters.map((filter) => `, ${filter.words}`).join("");
}

// A screen gets one stretch of rows, and paper all of them.
function drawList(first, count = ROWS_AT_ONCE) {
  const { noun, rows, drawRow } = currentList();
  const end = Math.min(first + count, passing.length);
  const items = document.createDocumentFragment();
  for (const row of passing.slice(first, end)) items.append(drawRow(row));
  for (const list of document.querySelectorAll(".rows")) list.replaceChildren(list.id === `${noun}s` ? items : "");
  const part = end - first < passing.length ? ` Rows ${inFigures(first + 1)} to ${inFigures(end)} are listed.` : "";
  const summary = `${inFigures(passing.length)} of ${counted(rows.length, noun)}${filterInWords}.${part}`;
  byId("count").replaceChildren(...visible(summary));
  byId("earlier").hidden = !first;
  byId("earlier").href = addressOf({ from: Math.max(first - count, 0) });
  byId("later").hidden = end === passing.length;
  byId("later").href = addressOf({ from: end });
  if (listsPairs()) byId("unmarked-count").textContent = inFigures(pairs.filter((pair) => markOf(pair) === null).length);
}

function drawSpread() {
  const { noun, rows } = currentList();
  const counts = Array(BINS).fill(0);
  for (const { amount } of rows) counts[Math.min(Math.floor(amount * BINS), BINS - 1)]++;
  const words = counts.map((count, bin) => `${counted(count, noun)} from ${amountInWords(bin / BINS)}`);
  const bars = counts.map((count, bin) => {
    const isBelow = (100 * (bin + 1)) / BINS <= state.least && bin < BINS - 1;
    const bar = element("i", { title: words[bin], class: isBelow ? "below" : "" });
    bar.style.height = count ? `max(${(100 * count) / Math.max(...counts)}%, 3px)` : "0";
    return bar;
  });
  byId("spread").replaceChildren(...bars);
  byId("spread").ariaLabel = words.filter((_, bin) => counts[bin]).join("; ");
  const ofPairs = isByShare ? "Pairs by how much matches, on the side that matches more" : "Pairs by their score";
  byId("measure").textContent = listsPairs() ? ofPairs : "Documents by how much of them matches";
  byId("most").textContent = amountInWords(1);
}

// The controls follow the address, and never the other way round.
function drawOverview(first) {
  byId("threshold").value = state.least ?? 0;
  const least = amountInWords(byId("threshold").value / 100);
  byId("threshold").ariaValueText = least;
  document.querySelector("output").value = least;
  if (byId("search").value !== (state.search ?? "")) byId("search").value = state.search ?? "";
  byId("which").querySelector("select").value = state.which ?? "";
  for (const name of ["explained", "unmarked"]) byId(name).querySelector("input").checked = Boolean(state[name]);
  for (const node of document.querySelectorAll(".pairs-only")) node.hidden = !listsPairs();
  byId("which").hidden = listsPairs();
  byId("explained").hidden = !(listsPairs() && pairs.some(isExplained));
  byId("order").hidden = !(listsPairs() && index.hasOriginals);
  for (const view of ["documents", "pairs"]) {
    const link = byId(`view-${view}`);
    link.href = addressOf({ view, from: "" });
    link.ariaCurrent = listsPairs() === (view === "pairs") ? "page" : null;
  }
  if (byId("groups").open) drawGroups();
  drawSpread();
  drawList(first);
}
