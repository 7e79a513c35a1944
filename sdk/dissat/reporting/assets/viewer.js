// Shows the conversations behind a figure. The logs' text only ever goes into textContent.
"use strict";
const { figures, excerpts } = JSON.parse(document.getElementById("data").textContent);
const [dialog, list, count, more] = ["dialog", "#cases", "#count", "#more"].map((s) => document.querySelector(s));
const AT_ONCE = 20;
let waiting = [];

function add(parent, tag, className, text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

function show(parent, [number, marked]) {
  const { title, start, of, turns } = excerpts[number];
  const article = add(parent, "article", "");
  add(article, "h4", "said", turns.length < of ? `${title}: turns ${start + 1} to ${start + turns.length} of ${of}` : title);
  const box = add(article, "div", "turns");
  turns.forEach(([role, text, labels, dissatisfied], i) => {
    const row = add(box, "p", `turn ${role}${start + i === marked ? " marked" : ""}`);
    add(row, "span", "who", `${start + i + 1} ${role}`);
    const body = add(row, "span", "");
    add(body, "span", "said", text);
    for (const label of labels) add(body, "span", dissatisfied ? "label complaint" : "label", label.replaceAll("_", " "));
  });
  box.scrollTop = box.querySelector(".marked").offsetTop - box.clientHeight / 2;
}

function showMore() {
  for (const turn of waiting.splice(0, AT_ONCE)) show(list, turn);
  more.hidden = !waiting.length;
}

more.addEventListener("click", showMore);
dialog.addEventListener("click", (event) => event.target === dialog && dialog.close());
document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  const found = /^#cases-(\d+)$/.exec(link?.getAttribute("href") ?? link?.getAttribute("xlink:href"));
  if (!found) return;
  event.preventDefault();
  const { total, turns } = figures[found[1]];
  const all = `${total.toLocaleString("en")} turn${total === 1 ? "" : "s"}`;
  count.textContent = turns.length === total ? all : `${turns.length} of ${all}; the page has no room for more`;
  waiting = [...turns];
  list.replaceChildren();
  dialog.showModal();
  showMore();
  dialog.scrollTop = 0;
});
for (const place of document.querySelectorAll(".inline")) {
  for (const turn of figures[place.dataset.figure].turns) show(place, turn);
}
