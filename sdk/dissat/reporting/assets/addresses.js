// The address says what is shown, such as #topic=returns&list=12&conversation=69. Everything goes through it.
const form = document.getElementById("explore");
const FILTERS = ["topic", "period", "type"];
const LIST = [...FILTERS, "list", "search"];
const drawn = {};

const current = () => new URLSearchParams(location.hash.slice(1));

// The present address's values for the `kept` names, and then the changes.
function address(kept, changes = {}) {
  const pairs = [...kept.map((name) => [name, current().get(name)]), ...Object.entries(changes)];
  return `#${new URLSearchParams(pairs.filter(([, value]) => value || value === 0))}`;
}

function hasChanged(layer, key) {
  const changed = drawn[layer] !== key;
  drawn[layer] = key;
  return changed;
}

function draw() {
  const state = current();
  if (hasChanged("page", address(FILTERS))) {
    for (const select of selects) {
      select.value = state.get(select.name) ?? "";
      if (select.selectedIndex < 0) select.value = "";
    }
    narrow();
    for (const link of document.querySelectorAll("main a[href*='=']")) {
      link.href = address(FILTERS, Object.fromEntries(new URLSearchParams(link.hash.slice(1))));
    }
  }
  const listChanged = hasChanged("list", address(LIST));
  if (listChanged || !state.has("conversation")) conversationDialog.close();
  if (listChanged) {
    const list = state.get("search")?.trim() ? searchList(state.get("search")) : figureList(state.get("list"));
    if (list) showList(list, (changes) => address(LIST, changes));
    else listDialog.close();
  }
  if (hasChanged("conversation", location.hash) && state.has("conversation")) {
    showConversation(Number(state.get("conversation")), Number(state.get("at") ?? NaN));
  }
}

function go(hash) {
  history.pushState({ from: address([...LIST, "conversation", "at"]) }, "", hash);
  draw();
}

// Closing is Back, where Back leads to what lies beneath. From an address that was passed on, it does not.
function close(dialog) {
  const beneath = address(dialog === listDialog ? FILTERS : LIST);
  if (history.state?.from === beneath) return history.back();
  history.replaceState(null, "", beneath);
  draw();
}

for (const dialog of [listDialog, conversationDialog]) {
  dialog.querySelector(".close").addEventListener("click", () => close(dialog));
  let pressed = null;
  // A selection that is dragged past the edge must not close it.
  dialog.addEventListener("pointerdown", (event) => (pressed = event.target));
  dialog.addEventListener("click", (event) => event.target === dialog && pressed === dialog && close(dialog));
  dialog.addEventListener("cancel", (event) => {
    event.preventDefault();
    close(dialog);
  });
  // A browser closes dialogs that opened with no click all at once, so Escape is taken first.
  dialog.addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    event.preventDefault();
    close(dialog);
  });
}

document.addEventListener("click", (event) => {
  const hash = event.target.closest("a[href]")?.getAttribute("href");
  if (!hash || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const section = document.getElementById(hash.slice(1));
  if (!section) return go(hash);
  section.scrollIntoView();
  section.focus({ preventScroll: true });
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (form.search.value.trim()) go(address(FILTERS, { search: form.search.value.trim() }));
});
for (const select of selects) {
  select.addEventListener("change", () => go(address([], Object.fromEntries(selects.map((s) => [s.name, s.value])))));
}
addEventListener("popstate", draw);
form.hidden = false;
draw();
