// Search, filter and sort the examples. Without scripts, all of them are simply listed.

const FIRST_FEW = 8;
const element = (id) => document.getElementById(id);
const folded = (text) => text.toLowerCase().replace(/\s+/g, " ").trim();
const examples = Array.from(document.querySelectorAll("#examples article"), (card) => ({ card, ...card.dataset }));

// The run may have been copied since its report was written. A web address doesn't say where to.
function runFolder() {
  if (location.protocol !== "file:") return "FOLDER_OF_THIS_REPORT";
  const address = `${location.host && `//${location.host}`}${location.pathname.replace(/\/[^/]*$/, "")}`;
  // decodeURIComponent would throw on a name that is not UTF-8.
  const path = new TextDecoder().decode(Uint8Array.from(unescape(address), (byte) => byte.charCodeAt()));
  if (/^\/(\/|[A-Za-z]:)/.test(path)) return `"${path.replace(/^\/(?!\/)/, "")}"`; // Windows
  return /^[\w/.-]+$/.test(path) ? path : `'${path.replaceAll("'", "'\\''")}'`;
}

// The original, the rewrite, the diff as it is shown, the names of the disguises, and the id.
function searchable({ card, id }) {
  const diff = card.querySelector(".diff"), names = Array.from(card.querySelectorAll(".disguises bdi"));
  const shown = [diff, ...names].map((node) => node.textContent);
  return [textWithout(diff, "ins"), textWithout(diff, "del"), ...shown, `id ${id}`].map(folded).join("\n");
}

function ordered(rows, sort) {
  const field = sort.replace("-", "");
  const sign = sort.startsWith("-") ? -1 : 1;
  const key = (row) => (field in row ? sign * Number(row[field]) : Number.MAX_VALUE);
  return rows.sort((a, b) => key(a) - key(b));
}

function show(limit) {
  const [search, method, status, sort] = ["search", "method", "status", "sort"].map((id) => folded(element(id).value));
  const matching = examples.filter((row) => (!method || folded(row.method) === method)
    && (!status || row.status === status) && (!search || (row.text ??= searchable(row)).includes(search)));
  const shown = ordered(matching, sort).slice(0, limit);
  element("examples").replaceChildren(...shown.map((row) => row.card));
  element("count").textContent = `Showing ${shown.length} of ${matching.length}.`;
  element("all").hidden = shown.length === matching.length;
}

// In a notebook's frame, or saved under another name, the report keeps the folder that it was written with.
if (/^https?:/.test(location.protocol) || location.pathname.endsWith("/report.html")) {
  const folder = runFolder();
  for (const mention of document.querySelectorAll(".run")) mention.textContent = folder;
}
if (examples.length) {
  document.querySelector(".controls").addEventListener("input", () => show(FIRST_FEW));
  element("all").addEventListener("click", () => show(Infinity));
  // After Back, a browser that loads the page again refills the controls, and sends no input event.
  addEventListener("pageshow", ({ persisted }) => persisted || setTimeout(show, 0, FIRST_FEW));
  show(FIRST_FEW);
}
