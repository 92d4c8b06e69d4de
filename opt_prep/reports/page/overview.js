// The ranked list, its filters, and the way between it and a pair.
const BINS = 20;
const ROWS_AT_ONCE = 100;
const NAMES_A_GROUP = 12;
const amountInWords = (amount) => (index.byShare ? percent(amount) : amount.toFixed(2));
let [passing, drawn, chosenGroup] = [pairs, ROWS_AT_ONCE, null];

function pairRow(pair) {
  const unknown = index.byShare && pair.shares[0] === null;
  const amount = element("span", { class: "amount" }, unknown ? "?" : amountInWords(pair.amount));
  amount.style.setProperty("--amount", `${100 * pair.amount}%`);
  const sides = [0, 1].map((side) => {
    const share = pair.shares[side] === null ? "" : `, ${percent(pair.shares[side])} matches`;
    return element("span", {}, sideName(pair, side), element("small", {}, ROLES[side] + share));
  });
  const mark = element("span", { class: "mark" }, ["wrong", "right"][marks[rowOf(pair)]] ?? "");
  return element("li", {}, element("a", { href: `#${pair.rank + 1}` }, amount, ...sides, mark));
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
  const some = names.slice(0, NAMES_A_GROUP).flatMap((name, place) => [place ? ", " : " ", isolated(name)]);
  return element("li", {}, heading, ...some, count > NAMES_A_GROUP ? `, and ${(count - NAMES_A_GROUP).toLocaleString("en")} more` : "");
}

function drawGroups() {
  const groups = linkedGroups(byId("threshold").value / 100);
  const linked = groups.slice(0, ROWS_AT_ONCE).map((names) => {
    const button = element("button", { "aria-pressed": chosenGroup?.has(names[0]) ?? false }, counted(names.length, "document"));
    button.addEventListener("click", () => {
      chosenGroup = button.ariaPressed === "true" ? null : new Set(names);
      for (const other of byId("groups").querySelectorAll("button")) other.ariaPressed = other === button && chosenGroup !== null;
      filter();
    });
    return groupItem(button, names, names.length);
  });
  const rest = groups.length > linked.length ? [element("li", {}, `And ${counted(groups.length - linked.length, "smaller group")}.`)] : [];
  const copies = index.groups.map(([words, names, count]) => groupItem(isolated(words), names, count));
  byId("groups").lastChild.replaceChildren(...linked, ...rest, ...copies);
  if (!linked.length && !copies.length) byId("groups").lastChild.append(element("li", {}, "None."));
}

function drawList() {
  byId("pairs").replaceChildren(...passing.slice(0, drawn).map(pairRow));
  byId("more").hidden = drawn >= passing.length;
  const part = drawn < passing.length ? `; the first ${drawn.toLocaleString("en")} are listed` : "";
  byId("count").textContent = `${passing.length.toLocaleString("en")} of ${counted(pairs.length, "pair")}${chosenGroup ? ", in one group" : ""}${part}.`;
}

function filter() {
  const least = byId("threshold").value / 100;
  const folded = (text) => text.normalize("NFC").toLowerCase();
  const wanted = folded(byId("search").value.trim());
  const isNamed = (pair) => !wanted || [pair.id, ...pair.names].some((name) => name !== null && folded(name).includes(wanted));
  passing = pairs.filter((pair) => pair.amount >= least && isNamed(pair) && (!chosenGroup || chosenGroup.has(pair.names[0])));
  document.querySelector("output").value = index.byShare ? `${byId("threshold").value}%` : least.toFixed(2);
  [...byId("spread").children].forEach((bar, bin) => bar.classList.toggle("below", (bin + 1) / BINS <= least && bin < BINS - 1));
  drawn = ROWS_AT_ONCE;
  drawList();
}

function drawSpread() {
  const counts = Array(BINS).fill(0);
  for (const { amount } of pairs) counts[Math.min(Math.floor(amount * BINS), BINS - 1)]++;
  const words = counts.map((count, bin) => `${counted(count, "pair")} from ${amountInWords(bin / BINS)}`);
  const bars = counts.map((count, bin) => {
    const bar = element("i", { title: words[bin] });
    bar.style.height = count ? `max(${(100 * count) / Math.max(...counts)}%, 3px)` : "0";
    return bar;
  });
  byId("spread").replaceChildren(...bars);
  byId("spread").ariaLabel = words.filter((_, bin) => counts[bin]).join("; ");
  byId("measure").textContent = index.byShare ? "Pairs by how much matches, on the side that matches more" : "Pairs by their score";
  byId("most").textContent = amountInWords(1);
}

function drawVerdict() {
  ["wrong", "right"].forEach((id, label) => (byId(id).ariaPressed = marks[rowOf(shown.pair)] === label));
}

function route() {
  const [pair, before] = [pairs[Number(location.hash.slice(1)) - 1], shown?.pair];
  [byId("overview").hidden, byId("pair").hidden] = [Boolean(pair), !pair];
  if (!pair) {
    shown = null;
    drawn = Math.max(drawn, passing.indexOf(before) + 1);
    drawList();
    return byId("pairs").children[passing.indexOf(before)]?.firstChild.focus();
  }
  whenLoaded(() => {
    showPair(pair);
    drawVerdict();
    for (const [id, step] of [["previous", -1], ["next", 1]]) {
      const neighbour = passing[passing.indexOf(pair) + step];
      if (neighbour) byId(id).href = `#${neighbour.rank + 1}`;
      else byId(id).removeAttribute("href");
    }
    byId("pair").querySelector("h1").focus();
    scrollTo(0, 0);
  });
}

function startReport() {
  loadMarks();
  byId("overview").querySelector("h1").replaceChildren(...visible(document.title));
  byId("notes").replaceChildren(...index.notes.map((note) => element("li", {}, ...visible(note))));
  byId("ignored").hidden = !index.ignored.length;
  byId("ignored").firstChild.textContent = `Ignored in every document: ${counted(index.ignored.length, "line")} of text`;
  byId("ignored").lastChild.append(...index.ignored.map((line) => element("li", {}, isolated(line))));
  byId("groups").firstChild.textContent = "Groups of documents that share text";
  byId("groups").addEventListener("toggle", drawGroups);
  byId("search").addEventListener("input", filter);
  byId("threshold").addEventListener("input", () => (filter(), byId("groups").open && drawGroups()));
  byId("more").addEventListener("click", () => {
    drawn += ROWS_AT_ONCE;
    drawList();
    byId("pairs").children[drawn - ROWS_AT_ONCE].firstChild.focus();
  });
  ["wrong", "right"].forEach((id, label) => byId(id).addEventListener("click", () => (toggleMark(shown.pair, label), drawVerdict())));
  for (const button of document.querySelectorAll(".save")) button.addEventListener("click", () => whenLoaded(saveMarks));
  addEventListener("keydown", (event) => {
    const id = { n: "next", p: "previous", r: "right", w: "wrong", escape: "back" }[event.key?.toLowerCase()];
    if (shown && id && !(event.ctrlKey || event.metaKey || event.altKey)) byId(id).click();
  });
  addEventListener("hashchange", route);
  drawSpread();
  filter();
  route();
}

if (index.single) {
  for (const node of document.querySelectorAll("nav, .keys")) node.hidden = true;
  byId("pair").hidden = false;
  whenLoaded(() => showPair(pairs[0]));
} else startReport();
