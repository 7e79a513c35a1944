// Conversations as transcripts. Every line is plain running text, so a selection copies as it reads.
const WHO = ["User", "Assistant", "Tool"];
const FOLDED_LETTERS = 320;

function textOf({ role, texts }) {
  if (role !== TOOL) return texts[0] || "(no text)";
  const [name, given, result] = texts;
  return `${name}(${given})\n→ ${result === null ? "(no result)" : result || "(empty)"}`;
}

function highlighted(text, pattern) {
  return pattern ? text.split(pattern).map((piece, i) => (i % 2 ? make("mark", "", piece) : piece)) : [text];
}

// Of a long text, the part around the first match shows, and the rest waits for a button or for printing.
function folded(text, pattern) {
  if (text.length <= 1.25 * FOLDED_LETTERS) return highlighted(text, pattern);
  const whole = (at) => at - /[\udc00-\udfff]/.test(text[at] ?? "");
  const start = whole(Math.max(0, (pattern ? text.search(pattern) : 0) - FOLDED_LETTERS / 3 | 0));
  const end = whole(start + FOLDED_LETTERS);
  const rest = (piece) => (piece ? [make("span", "rest", ...highlighted(piece, pattern)), make("span", "cut", "…")] : []);
  return [...rest(text.slice(0, start)), ...highlighted(text.slice(start, end), pattern), ...rest(text.slice(end))];
}

const who = (item) => `${WHO[item.role]} (${item.turn ? `turn ${item.turn}` : "opening"}):`;
const tagText = (tag) => `[${tag.replace(/^!/, "")}]`;
const plainLine = (item) => [who(item), textOf(item), ...item.tags.map(tagText)].join(" ");

function line(item, { marked, pattern }, fold) {
  // A long call must not hide its result.
  const pieces = item.role === TOOL ? textOf(item).split(/(?=\n→ )/) : [textOf(item)];
  const said = make("bdi", "said", ...pieces.flatMap((text) => (fold ? folded : highlighted)(text, pattern)));
  const row = make("p", `turn ${["user", "bot", "tool"][item.role]}`, make("b", "who", who(item)), " ", said);
  row.classList.toggle("marked", marked.has(item.spot));
  row.dataset.spot = item.spot;
  for (const tag of item.tags) row.append(" ", make("span", tag[0] === "!" ? "tag bad" : "tag", tagText(tag)));
  if (said.querySelector(".rest")) {
    const button = make("button", "", "Show all");
    button.addEventListener("click", () => {
      button.textContent = row.classList.toggle("folded") ? "Show all" : "Show less";
    });
    row.classList.add("folded");
    row.append(" ", button);
  }
  return row;
}

// The items, with a note wherever turns are missing between them.
function withGaps({ number }, items, note) {
  let next = starts[number];
  const found = [];
  for (const item of [...items, { spot: starts[number + 1], role: USER }]) {
    if (item.role !== TOOL && item.spot > next) found.push(note(item.spot - next));
    if (item.role !== TOOL) next = item.spot + 1;
    found.push(item);
  }
  return found.slice(0, -1);
}

const leftOut = (count) => `(${some(count, "message")} left out of this page)`;

function lines(items, shown, fold) {
  return items.map((item) => (item.texts ? line(item, shown, fold(item)) : make("p", "gap note", item)));
}

// What a list shows: each marked item with the exchange that led to it.
function excerpt(conversation, marked) {
  const { items } = conversation;
  const kept = new Set();
  items.forEach((item, at) => {
    if (!marked.has(item.spot)) return;
    kept.add(item);
    if (items[at + 1]?.tags.includes("hand-over")) kept.add(items[at + 1]);
    for (let i = at - 1; i >= 0 && !kept.has(items[i]); i--) {
      if (kept.add(items[i]) && items[i].role === USER) break;
    }
  });
  return withGaps(conversation, items.filter((item) => kept.has(item)), (count) => `(${some(count, "more message")})`);
}

function plainTranscript(conversation, items) {
  const said = items.map((item) => (item.texts ? plainLine(item) : item));
  return [`Conversation ${conversation.id}`, conversation.facts, ...said].join("\n");
}
