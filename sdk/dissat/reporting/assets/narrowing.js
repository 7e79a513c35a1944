// Narrows the page to a topic, a period or a type, by counting every figure again. parts.html has the markup's rules.
const selects = [...document.querySelectorAll("#explore select")];
const wholePage = document.querySelector("main").cloneNode(true);
// For each row, 1 if it is in the chosen topic and period, or of the chosen type. Null where nothing is chosen.
let inPart = null;
let ofType = null;

const chosen = () => selects.filter((select) => select.value);
const chosenWords = () => chosen().map((select) => `${select.name} “${select.selectedOptions[0].text}”`).join(", ");

function rowsInAll(given) {
  if (!given.length) return null;
  const counts = new Uint8Array(turnCount);
  for (const select of given) for (const row of sets[select.selectedOptions[0].dataset.set]) counts[row] += 1;
  return counts.map((count) => count === given.length);
}

function narrowed(spots, byType) {
  return spots.filter((spot) => (!inPart || inPart[rowOf(spot)]) && (!ofType || !byType || ofType[spot]));
}

const countedBy = (figure) => narrowed(figure.counted, figure.countsComplaints);

function measure(figure) {
  const size = (spots) => (figure.unit === "conversation" ? conversationsIn(spots) : spots.length);
  const [counted, among] = [countedBy(figure), narrowed(figure.among, figure.unit === "complaint")];
  const [count, base, few] = [size(counted), size(among), conversationsIn(among) < index.fewest];
  return { count, base, few, rate: base ? count / base : 0, conversations: conversationsIn(counted) };
}

function recount(link) {
  const found = measure(figures[link.dataset.figure]);
  for (const part of link.querySelectorAll("[data-show]")) {
    const { show, noun } = part.dataset;
    part.textContent = show !== "rate" ? some(found[show], noun) : found.base ? percent(found.rate) : "";
  }
  link.style.setProperty("--rate", found.rate);
  if (link.matches(".bars > li > a")) link.parentElement.classList.toggle("few", found.few);
  if (!found.count) link.removeAttribute("href");
  return found;
}

// An example from outside the chosen part gives way to one from inside it.
function requote(quote) {
  const spots = countedBy(figures[quote.closest("[data-item]").querySelector("[data-figure]").dataset.figure]);
  if (spots.includes(Number(quote.dataset.row))) return;
  const [row, lines] = [spots.find((spot) => held.has(spot)), []];
  for (const item of [held.get(row - 1), held.get(row)]) {
    if (!item || conversationOf(item.spot) !== conversationOf(row)) continue;
    const [who, text] = [item.role === USER ? "User:" : "Assistant:", item.texts[0].replace(/^(.{220}).+/su, "$1…")];
    lines.push(make("p", item.role === USER ? "complaint" : "", make("b", "", who), " ", make("bdi", "said", text)));
  }
  quote.replaceChildren(...lines);
  quote.parentElement.querySelector(".about-quote")?.remove();
}

function recountAll(main) {
  for (const element of main.querySelectorAll(ofType ? ".whole, .any-type" : ".whole")) element.remove();
  const found = new Map([...main.querySelectorAll("[data-figure]")].map((link) => [link, recount(link)]));
  const of = (item) => found.get(item.querySelector("[data-figure]"));
  for (const item of main.querySelectorAll("[data-item]")) if (!of(item)?.[item.dataset.item]) item.remove();
  for (const list of main.querySelectorAll("[data-sort]")) {
    list.append(...[...list.children].sort((a, b) => of(b)[list.dataset.sort] - of(a)[list.dataset.sort]));
  }
  for (const chart of main.querySelectorAll(".bars")) {
    chart.style.setProperty("--top", Math.max(0.01, ...[...chart.children].map((bar) => of(bar).rate)));
  }
  for (const list of main.querySelectorAll("ol, ul, tbody")) {
    if (!list.children.length) (list.closest("table") ?? list).replaceWith(make("p", "note", "None in this part of the logs."));
  }
  main.querySelectorAll("blockquote").forEach(requote);
}

function foldSmallerCauses(main) {
  const [list, button] = [main.querySelector(".causes"), main.querySelector("#all-causes")];
  const smaller = list ? [...list.children].slice(list.dataset.limit) : [];
  for (const item of smaller) item.classList.add("smaller");
  if (!smaller.length) button?.remove();
  button?.addEventListener("click", () => {
    for (const item of smaller) item.classList.remove("smaller");
    smaller[0].querySelector("a").focus();
    button.remove();
  });
}

function narrow() {
  inPart = rowsInAll(chosen().filter((select) => select.name !== "type"));
  ofType = rowsInAll(chosen().filter((select) => select.name === "type"));
  const [main, status] = [wholePage.cloneNode(true), document.getElementById("narrowed")];
  status.replaceChildren();
  if (chosen().length) {
    recountAll(main);
    const all = Object.assign(make("a", "", "Show everything"), { href: "#" });
    status.append(`Narrowed to ${chosenWords()}. Ranges, tests and comparisons are only shown for the whole. `, all);
  }
  foldSmallerCauses(main);
  document.querySelector("main").replaceWith(main);
}
