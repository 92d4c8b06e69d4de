// The lists of documents and of pairs, and their filters.
const BINS = 20;
const ROWS_AT_ONCE = 100;
const NAMES_A_GROUP = 12;
const amountInWords = (amount) => (index.byShare ? percent(amount) : amount.toFixed(2));
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toUpperCase().toLowerCase();
const listsPairs = () => state.view === "pairs" || !index.documents;
let [passing, filterInWords] = [[], ""];

function amountCell(amount, known) {
  const cell = element("span", { class: "amount" }, known ? amountInWords(amount) : "?");
  cell.style.setProperty("--amount", `${100 * amount}%`);
  return cell;
}

function pairRow(pair) {
  const sides = [0, 1].map((side) => {
    const role = { checked: ROLES[side], original: side && "original" }[pair.standing];
    const facts = [role, pair.shares[side] !== null && `${percent(pair.shares[side])} matches`];
    return element("span", {}, sideName(pair, side), element("small", {}, facts.filter(Boolean).join(", ")));
  });
  if (pair.standing === "explained") sides[1].append(element("small", {}, EXPLAINED));
  const mark = element("span", { class: "mark" }, ["wrong", "right"][markOf(pair)] ?? "");
  const amount = amountCell(pair.amount, !index.byShare || pair.shares[0] !== null);
  return element("li", {}, element("a", { href: addressOf({ pair: pair.link }) }, amount, ...sides, mark));
}

function documentRow(own) {
  const apart = sharesApart(own).map(([kind, share]) => `${share} ${kind === "common" ? "template" : kind}`);
  const facts = element("small", {}, [own.isOriginal && "known to be first", ...apart].filter(Boolean).join(", "));
  const notes = own.notes.map((note) => element("small", { class: "alert" }, ...visible(note)));
  const [first, more] = own.sources;
  const sources = first.map(([name, share]) => element("small", {}, `${percent(share)} `, isolated(index.names[name].slice(index.sharedFolder))));
  const cells = [element("span", {}, nameOf(index.names[own.name]), facts, ...notes), element("span", {}, ...sources, element("small", {}, more ? `and ${more} more` : ""))];
  return element("li", {}, element("a", { href: addressOf({ document: own.link }) }, amountCell(own.amount, own.known), ...cells));
}

// Documents that a chain of passages links, among the pairs that reach the threshold.
function linkedGroups(least) {
  const parents = new Map();
  function root(name) {
    let top = name;
    while (parents.has(top) && parents.get(top) !== top) top = parents.get(top);
    parents.set(name, top);
    return top;
  }
  for (const { names, shares, amount } of pairs) {
    if (shares[0] && amount >= least && !names.includes(null)) parents.set(root(names[1]), root(names[0]));
  }
  const groups = new Map();
  for (const name of [...parents.keys()]) groups.get(root(name))?.push(name) ?? groups.set(root(name), [name]);
  return [...groups.values()].sort((a, b) => b.length - a.length);
}

function groupItem(heading, names, count) {
  const some = names.slice(0, NAMES_A_GROUP).flatMap((name, place) => [place ? ", " : " ", isolated(name.slice(index.sharedFolder))]);
  return element("li", {}, heading, ...some, count > NAMES_A_GROUP ? `, and ${(count - NAMES_A_GROUP).toLocaleString("en")} more` : "");
}

function drawGroups() {
  const groups = linkedGroups((state.least ?? 0) / 100);
  const linked = groups.slice(0, ROWS_AT_ONCE).map((names) => {
    const isChosen = names.includes(state.group);
    const choose = () => changeFilters({ group: isChosen ? "" : names[0] });
    return groupItem(button(choose, { "aria-pressed": isChosen }, counted(names.length, "document")), names, names.length);
  });
  const rest = groups.length > linked.length ? [element("li", {}, `And ${counted(groups.length - linked.length, "smaller group")}.`)] : [];
  const copies = index.groups.map(([words, names, count]) => groupItem(isolated(words), names, count));
  byId("groups").lastChild.replaceChildren(...linked, ...rest, ...copies);
  if (!linked.length && !copies.length) byId("groups").lastChild.append(element("li", {}, "None."));
}

// Each filter that is on, with its words. A group that the threshold has dissolved filters nothing.
function activeFilters() {
  const [least, words] = [(state.least ?? 0) / 100, folded(state.search ?? "").split(/\s+/).filter(Boolean)];
  const namesOf = (row) => (row.searched ??= folded((row.names ? [row.id, ...row.names] : [index.names[row.name]]).join(" ")));
  const group = new Set(listsPairs() && state.group ? linkedGroups(least).find((names) => names.includes(state.group)) : []);
  return [
    least > 0 && [`at least ${amountInWords(least)}`, (row) => row.amount >= least],
    words.length && [`named “${state.search.trim()}”`, (row) => words.every((word) => namesOf(row).includes(word))],
    group.size && [`in the group of ${state.group}`, (pair) => group.has(pair.names[0])],
    listsPairs() && state.explained && ["not explained by an original", (pair) => pair.standing !== "explained"],
    !listsPairs() && state.which === "unmatched" && ["matching nothing", (own) => own.known && !(own.amount || own.quoted || own.references)],
    !listsPairs() && state.which === "unread" && ["not fully read", (own) => own.notes.length],
  ].filter(Boolean);
}

function applyFilters() {
  const filters = activeFilters();
  passing = (listsPairs() ? pairs : documents).filter((row) => filters.every(([, passes]) => passes(row)));
  filterInWords = filters.map(([words]) => `, ${words}`).join("");
}

// A screen gets one stretch of rows, and paper all of them.
function drawList(first, count = ROWS_AT_ONCE) {
  const [noun, all, drawRow] = listsPairs() ? ["pair", pairs, pairRow] : ["document", documents, documentRow];
  const [rows, end] = [document.createDocumentFragment(), Math.min(first + count, passing.length)];
  for (const row of passing.slice(first, end)) rows.append(drawRow(row));
  for (const list of document.querySelectorAll(".rows")) list.replaceChildren(list.id === `${noun}s` ? rows : "");
  const part = end - first < passing.length ? ` Rows ${(first + 1).toLocaleString("en")} to ${end.toLocaleString("en")} are listed.` : "";
  byId("count").replaceChildren(...visible(`${passing.length.toLocaleString("en")} of ${counted(all.length, noun)}${filterInWords}.${part}`));
  Object.assign(byId("earlier"), { hidden: !first, href: addressOf({ from: Math.max(first - count, 0) }) });
  Object.assign(byId("later"), { hidden: end === passing.length, href: addressOf({ from: end }) });
}

function drawSpread() {
  const [noun, rows] = listsPairs() ? ["pair", pairs] : ["document", documents];
  const counts = Array(BINS).fill(0);
  for (const { amount } of rows) counts[Math.min(Math.floor(amount * BINS), BINS - 1)]++;
  const words = counts.map((count, bin) => `${counted(count, noun)} from ${amountInWords(bin / BINS)}`);
  const bars = counts.map((count, bin) => {
    const bar = element("i", { title: words[bin], class: (100 * (bin + 1)) / BINS <= state.least && bin < BINS - 1 ? "below" : "" });
    bar.style.height = count ? `max(${(100 * count) / Math.max(...counts)}%, 3px)` : "0";
    return bar;
  });
  byId("spread").replaceChildren(...bars);
  byId("spread").ariaLabel = words.filter((_, bin) => counts[bin]).join("; ");
  const ofPairs = index.byShare ? "Pairs by how much matches, on the side that matches more" : "Pairs by their score";
  byId("measure").textContent = listsPairs() ? ofPairs : "Documents by how much of them matches";
  byId("most").textContent = amountInWords(1);
}

// The controls follow the address, and never the other way round.
function drawOverview(first) {
  byId("threshold").value = state.least ?? 0;
  byId("threshold").ariaValueText = document.querySelector("output").value = amountInWords(byId("threshold").value / 100);
  if (byId("search").value !== (state.search ?? "")) byId("search").value = state.search ?? "";
  byId("which").lastChild.value = state.which ?? "";
  byId("explained").firstChild.checked = Boolean(state.explained);
  byId("which").hidden = listsPairs();
  byId("explained").hidden = !(listsPairs() && pairs.some((pair) => pair.standing === "explained"));
  for (const node of document.querySelectorAll(".pairs-only")) node.hidden = !listsPairs();
  for (const view of ["documents", "pairs"]) {
    Object.assign(byId(`view-${view}`), { href: addressOf({ view, from: "" }), ariaCurrent: listsPairs() === (view === "pairs") ? "page" : null });
  }
  if (byId("groups").open) drawGroups();
  drawSpread();
  drawList(first);
}
