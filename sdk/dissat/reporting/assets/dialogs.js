// A list of conversations, and above it one conversation. The list stays open beneath, and so keeps its place.
const AT_ONCE = 25;
// Where a figure marks more than this in one conversation, the list shows the first ones and the conversation all.
const MARKS_LISTED = 12;
const [listDialog, conversationDialog] = document.querySelectorAll("dialog");
const nothingMarked = { marked: new Set(), pattern: null };
let shownList = nothingMarked;

function fill(dialog, title, content, asText) {
  dialog.querySelector("h2").textContent = title;
  dialog.querySelector(".body").replaceChildren(...content);
  const copy = dialog.querySelector(".copy");
  copy.textContent = "Copy as text";
  copy.onclick = async () => {
    try {
      await navigator.clipboard.writeText(asText());
      copy.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(dialog.querySelector(".body"));
      copy.textContent = "Selected: copy it now";
    }
  };
  if (!dialog.open) dialog.showModal();
  dialog.querySelector(".body").scrollTop = 0;
}

function figureList(number) {
  const figure = Object.hasOwn(figures, number) && figures[number];
  if (!figure?.title) return null;
  const [spots, { count }] = [countedBy(figure), measure(figure)];
  const where = figure.unit === "conversation" ? "" : ` in ${some(conversationsIn(spots), "conversation")}`;
  return { title: figure.title, summary: some(count, figure.unit) + where, spots, pattern: null };
}

function searchList(words) {
  const escaped = words.trim().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/['’]/g, "['’]").replace(/\s+/g, "\\s+");
  const [pattern, found] = [new RegExp(`(${escaped})`, "i"), []];
  for (const { number, id, items } of conversations.values()) {
    if (starts[number] >= index.ours) break; // The earlier release's follow ours.
    const matching = items.filter((item) => pattern.test(textOf(item)));
    if (!matching.length && pattern.test(id)) matching.push(items[0]);
    const hasType = !ofType || ofType.subarray(starts[number], starts[number + 1]).includes(1);
    if (hasType) for (const item of matching) found.push(item.spot);
  }
  const spots = narrowed(found, false);
  const summary = `Found in ${some(conversationsIn(spots), "conversation")}`;
  return { title: `Search: ${words}`, summary, spots, pattern };
}

function showList({ title, summary, spots, pattern }, addressOf) {
  const marked = new Set(spots.filter((spot) => held.has(spot)));
  const own = new Map();
  for (const spot of marked) {
    if (!own.has(conversationOf(spot))) own.set(conversationOf(spot), []);
    own.get(conversationOf(spot)).push(spot);
  }
  shownList = { marked, pattern };
  const entries = [...own].map(([number, its]) => ({ conversation: conversations.get(number), its }));
  const itemsOf = ({ conversation, its }) => excerpt(conversation, new Set(its.slice(0, MARKS_LISTED)));
  const article = (entry) => {
    const { conversation, its } = entry;
    const link = make("a", "", "Conversation ", make("bdi", "", conversation.id));
    link.href = addressOf({ conversation: conversation.number + 1, at: its[0] });
    const further = its.length > MARKS_LISTED ? [make("p", "note", `Open it for ${its.length - MARKS_LISTED} more.`)] : [];
    const said = lines(itemsOf(entry), shownList, () => true);
    return make("article", "", make("h3", "", link), make("p", "note", conversation.facts), ...said, ...further);
  };
  const notes = [make("p", "summary", `${summary}${chosen().length ? `, for ${chosenWords()}` : ""}.`)];
  if (pattern) notes.push(make("p", "note", document.getElementById("held").textContent));
  else if (marked.size < spots.length) {
    notes.push(make("p", "note left-out", `The page had no room for them all: it shows ${some(own.size, "conversation")}.`));
  }
  const [waiting, more] = [[...entries], make("button", "more")];
  more.addEventListener("click", () => {
    const added = waiting.splice(0, AT_ONCE).map(article);
    more.before(...added);
    if (document.activeElement === more) added[0].querySelector("a").focus({ preventScroll: true });
    more.textContent = `Show more (${some(waiting.length)} to go)`;
    if (!waiting.length) more.remove();
  });
  const asText = () => [title, ...entries.map((entry) => plainTranscript(entry.conversation, itemsOf(entry)))].join("\n\n");
  fill(listDialog, title, [...notes, more], asText);
  more.click();
}

function showConversation(number, at) {
  const conversation = conversations.get(number - 1);
  if (!conversation) {
    return fill(conversationDialog, "Not in this page", [make("p", "", document.getElementById("held").textContent)], () => "");
  }
  const shown = listDialog.open ? shownList : { ...nothingMarked, marked: new Set([at]) };
  const items = withGaps(conversation, conversation.items, leftOut);
  const article = make("article", "", make("p", "note", conversation.facts));
  for (const row of lines(items, shown, (item) => item.role === TOOL)) article.append(row);
  fill(conversationDialog, `Conversation ${conversation.id}`, [article], () => plainTranscript(conversation, items));
  const [body, row] = [article.parentElement, article.querySelector(`[data-spot="${at}"]`)];
  if (row) body.scrollTop = row.offsetTop - body.clientHeight / 3;
}

addEventListener("beforeprint", () => {
  for (const fold of document.querySelectorAll("details:not([open])")) {
    fold.open = true;
    addEventListener("afterprint", () => (fold.open = false), { once: true });
  }
  while (listDialog.open && listDialog.querySelector(".more")) listDialog.querySelector(".more").click();
});
