"use strict";
// Search, filter and sort the examples. Without scripts, all of them are simply listed.

const FIRST_FEW = 8;
const element = (id) => document.getElementById(id);
const examples = Array.from(document.querySelectorAll("#examples article"), (card) => ({
  card,
  ...card.dataset,
  text: [textWithout(card, "ins"), textWithout(card, "del"), card.dataset.id]
    .join("\n").toLowerCase(),
}));

// Both the original and the rewrite can be searched for a phrase that spans an edit.
function textWithout(card, tag) {
  const pieces = Array.from(card.querySelector(".diff").childNodes);
  return pieces.filter((node) => node.localName !== tag).map((node) => node.textContent).join("");
}

function ordered(rows, sort) {
  const field = sort.replace("-", "");
  const sign = sort.startsWith("-") ? -1 : 1;
  const key = (row) => (field in row ? sign * Number(row[field]) : Number.MAX_VALUE);
  return rows.sort((a, b) => key(a) - key(b));
}

function show(limit) {
  const [search, method, status, sort] = ["search", "method", "status", "sort"]
    .map((id) => element(id).value.toLowerCase());
  const matching = examples.filter((row) => row.text.includes(search)
    && (!method || row.method.toLowerCase() === method) && (!status || row.status === status));
  const shown = ordered(matching, sort).slice(0, limit);
  element("examples").replaceChildren(...shown.map((row) => row.card));
  element("count").textContent = `Showing ${shown.length} of ${matching.length}.`;
  element("all").hidden = shown.length === matching.length;
}

if (examples.length) {
  document.querySelector(".controls").addEventListener("input", () => show(FIRST_FEW));
  element("all").addEventListener("click", () => show(Infinity));
  element("examples").addEventListener("click", ({ target }) => {
    if (!target.matches(".more")) return;
    target.nextElementSibling.hidden = false;
    target.remove();
  });
  show(FIRST_FEW);
}
