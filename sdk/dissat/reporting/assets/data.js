// The page's data. page.py joins these scripts into one module, in the order of _SCRIPTS.
// A "spot" is a turn's row, or a number after the last row for a tool call: see links.py and excerpts.py.
const [index, parts] = JSON.parse(document.getElementById("data").textContent);
const [USER, BOT, TOOL] = [0, 1, 2];

async function readSets() {
  const packed = new Blob([Uint8Array.from(atob(index.steps), (letter) => letter.charCodeAt(0))]);
  const unpacked = new Response(packed.stream().pipeThrough(new DecompressionStream("deflate")));
  const steps = new Uint32Array(await unpacked.arrayBuffer());
  let end = 0;
  return index.sizes.map((size) => {
    const set = steps.subarray(end, (end += size));
    for (let i = 1; i < size; i++) set[i] += set[i - 1];
    return set;
  });
}

const sets = await readSets();
const starts = sets[index.starts];
const turnCount = starts.at(-1);
const conversationOfRow = new Uint32Array(turnCount);
for (let n = 0; n + 1 < starts.length; n++) conversationOfRow.fill(n, starts[n], starts[n + 1]);

const rowOf = (spot) => (spot < turnCount ? spot : sets[index.calls][spot - turnCount]);
const conversationOf = (spot) => conversationOfRow[rowOf(spot)];
const conversationsIn = (spots) => new Set(spots.map(conversationOf)).size;

const figures = index.figures.map(([title, unit, counted, among, countsComplaints]) => (
  { title, unit, counted: sets[counted], among: sets[among], countsComplaints }
));

// The conversations and the spots that the page had room for.
const conversations = new Map();
const held = new Map();
for (const [number, id, facts, items] of parts) {
  if (!conversations.has(number)) conversations.set(number, { number, id, facts, items: [] });
  for (const [spot, role, turn, ...texts] of items) {
    const item = { spot, role, turn, tags: texts.pop(), texts };
    conversations.get(number).items.push(item);
    held.set(spot, item);
  }
}

// The logs' text only ever goes into text nodes.
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

const some = (count, noun) => `${count.toLocaleString("en")}${noun ? ` ${noun}${count === 1 ? "" : "s"}` : ""}`;
const percent = (share) => `${(Math.round(1000 * share) / 10).toFixed(1)}%`;
