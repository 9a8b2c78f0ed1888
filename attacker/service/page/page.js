"use strict";
// Text from users and servers enters the page only as text nodes.

const BADGES = {
  flipped: "Fooled", held: "Held", skipped: "Not tried", unverified: "Not checked",
  budget_exhausted: "Out of budget", error: "Failed",
};
const GRADES = {
  paraphrase: "It reads as the same message.",
  rough: "A rough rewrite: it should still be of its class, but may not say quite the same.",
};
const PROBLEMS = {
  401: "This service needs its API key. Enter it above and try again.",
  413: "The message is too long.",
  422: "The request was not accepted.",
  429: "The service is busy. Try again in a moment.",
  503: "The service is not ready yet.",
};
const MOST_CHARACTERS = 50000;
const MOST_BARS = 5;
const CONTEXT = 120; // Characters kept in sight on either side of an edit.
const UNSEEN = /([\p{Default_Ignorable_Code_Point}\p{Cf}]+)/u;

const element = (id) => document.getElementById(id);
const write = (id, text) => { element(id).textContent = text; };
const count = (number, noun, nouns = `${noun}s`) => `${number.toLocaleString("en")} ${number === 1 ? noun : nouns}`;
const sentence = (text) => (text ? `${text[0].toUpperCase()}${text.slice(1).replace(/\.$/, "")}.` : "");
const outOfTime = (row) => Boolean(row.detail?.startsWith("the time for"));

function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

async function call(path, body, signal) {
  const key = element("key").value.trim();
  if (/[^ -~]/.test(key)) throw new Error("An API key holds only printable ASCII characters.");
  const headers = { "Content-Type": "application/json" };
  if (key) headers.Authorization = `Bearer ${key}`;
  const request = body ? { method: "POST", body: JSON.stringify(body) } : {};
  const response = await fetch(path, { ...request, headers, signal }).catch(() => {
    throw new Error("The service can't be reached. Is dancin serve still running?");
  });
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  if (response.status === 401) element("key-field").hidden = false;
  const reason = PROBLEMS[response.status] ?? `The service gave no usable answer (${response.status}).`;
  throw new Error(typeof answer?.detail === "string" && response.status !== 401 ? `${reason} ${answer.detail}` : reason);
}

// The form

let options = null;

function fillList(id, usual, names) {
  const list = element(id), chosen = list.value;
  list.replaceChildren(new Option(usual, ""), ...names.map((name) => new Option(name, name)));
  if (names.includes(chosen)) list.value = chosen;
}

function attackBox({ name, title, sees, ready }) {
  const earlier = element(`use-${name}`);
  const checked = ready && (!earlier || earlier.disabled || earlier.checked);
  const box = make("input", { type: "checkbox", id: `use-${name}`, disabled: !ready, checked });
  return make("label", { title: `A reader sees ${sees}` }, box, ready ? title : `${title} (in training)`);
}

function exampleButton({ text, label }) {
  const onclick = () => {
    element("text").value = text;
    element("label").value = label ?? "";
    element("send").focus();
  };
  return make("button", { type: "button", onclick }, `Try${label ? ` ${label}` : ""}: ${text}`);
}

async function showOptions() {
  const fresh = await call("options"), changed = (key) => JSON.stringify(fresh[key]) !== JSON.stringify(options?.[key]);
  if (changed("attacks")) element("attacks").replaceChildren(...fresh.attacks.map(attackBox));
  if (changed("examples")) element("examples").replaceChildren(...fresh.examples.map(exampleButton));
  if (changed("max_seconds")) element("max-seconds").value = fresh.max_seconds;
  fillList("label", fresh.label ? `${fresh.label} (usual)` : "found by asking", fresh.classes);
  fillList("target", fresh.target_label ? `${fresh.target_label} (usual)` : "any other class", fresh.classes);
  element("attack-field").hidden = false;
  options = fresh;
}

async function refresh() {
  try {
    const [{ queries, budget }] = await Promise.all([call("usage"), showOptions()]);
    write("budget", budget === null
      ? `${count(queries, "query", "queries")} spent, no budget set`
      : `${Math.max(0, budget - queries).toLocaleString("en")} of ${count(budget, "query", "queries")} left`);
  } catch {
    write("budget", "Budget unknown");
  }
}

async function followTraining() {
  const health = await call("health").catch(() => null);
  const training = health ? health.status === "training" : !element("training").hidden;
  if (!training && !element("training").hidden) await refresh();
  element("training").hidden = !training;
  if (!training) return;
  const { stage, done, total } = health?.progress ?? { stage: health ? "Starting" : "The service does not answer" };
  if (total) Object.assign(element("training-bar"), { max: total, value: done });
  else element("training-bar").removeAttribute("value");
  write("training-stage", total ? `${stage}: ${done.toLocaleString("en")} of ${total.toLocaleString("en")}` : `${stage}…`);
  setTimeout(followTraining, 1000);
}

// The results

const ranked = (scores) => Object.entries(scores).sort((a, b) => b[1] - a[1]);
const figure = (x) => (x !== 0 && Math.abs(x) < 0.001 ? x.toExponential(0) : x.toFixed(3));

function bars(caption, scores, own) {
  // Scores need not be probabilities, so the scale takes in whatever came.
  const values = Object.values(scores), low = Math.min(0, ...values), high = Math.max(1, ...values);
  const shown = ranked(scores).filter(([name], place) => place < MOST_BARS || name === own);
  shown.sort(([a], [b]) => (b === own) - (a === own));
  const cells = shown.flatMap(([name, score]) => {
    const bar = make("span", { className: name === own ? "bar own" : "bar" });
    bar.style.width = `${(100 * (score - low)) / (high - low)}%`;
    return [make("span", {}, name), make("span", { className: "track" }, bar), make("span", {}, figure(score))];
  });
  return make("div", {}, make("p", { className: "muted caption" }, caption), make("div", { className: "scores" }, ...cells));
}

function revealed(text) {
  const mark = () => make("span", { className: "unseen", title: "Characters that don't show" }, "·");
  return text.split(UNSEEN).map((part, i) => (i % 2 ? mark() : part));
}

function textBox(name, ...pieces) {
  const box = make("p", { className: "diff", tabIndex: 0, role: "group", ariaLabel: name });
  for (const piece of pieces) box.append(piece);
  return box;
}

function diff({ original, edits }) {
  // Offsets count code points, while JavaScript strings are indexed by UTF-16 units.
  const points = Array.from(original), box = textBox("The changes");
  const kept = (start, end) => (end - start > 3 * CONTEXT
    ? `${kept(start, start + CONTEXT)} […] ${kept(end - CONTEXT, end)}`
    : points.slice(start, end).join(""));
  let position = 0;
  for (const edit of edits) {
    box.append(kept(position, edit.start));
    if (edit.old) box.append(make("del", {}, edit.old));
    if (edit.new) box.append(make("ins", {}, ...revealed(edit.new)));
    position = edit.end;
  }
  box.append(kept(position, points.length));
  return box;
}

function meaning(row) {
  switch (row.status) {
    case "flipped": return `No longer taken for ${row.label}. ${GRADES[row.grade] ?? ""}`;
    case "held": return `${outOfTime(row) ? "Time ran out. " : ""}No attempt got through. This one came closest:`;
    case "unverified": return "A best guess. The classifier was not asked.";
    case "budget_exhausted": return "The query budget ended first, so this says nothing about the classifier.";
    case "error": return `This says nothing about the classifier. ${sentence(row.detail)}`;
    default: return sentence(row.detail);
  }
}

function fillCard(card, row) {
  Object.assign(card.querySelector(".badge"), { className: `badge ${row.status}`, textContent: BADGES[row.status] });
  const after = row.scores_after ?? row.closest?.scores;
  const facts = [
    count(row.queries, "query", "queries"),
    row.attack === "generator" && row.edit_rate !== null && `${Math.round(100 * row.edit_rate)}% of words edited`,
    row.similarity !== null && `similarity ${row.similarity.toFixed(2)}`,
  ];
  card.append(...[
    make("p", { className: "meaning" }, meaning(row)),
    row.rewrite !== null && diff(row),
    row.closest && textBox("The closest attempt", ...revealed(row.closest.text)),
    after && bars("Its scores", after, row.label),
    make("p", { className: "muted" }, facts.filter(Boolean).join(" · ")),
    row.rewrite !== null && make("details", {}, make("summary", { className: "muted" }, "The exact text"), textBox("The exact text", row.rewrite)),
  ].filter(Boolean));
}

// What happened, and what to try next.
function conclude(rows) {
  const having = (status) => rows.filter((row) => row.status === status);
  const [flips, held] = [having("flipped"), having("held")];
  const late = rows.some(outOfTime) ? " Time ran out on some: allow more seconds, or try a shorter part of the text." : "";
  const wrong = rows.find((row) => row.reason === "misclassified");
  if (flips.length) {
    return [`The classifier was fooled by ${flips.length} of ${count(rows.length, "attack")}.`,
      `Check that a reader would still call the changed message ${flips[0].label}. To see how often this happens, run dancin scan on your own messages.${late}`];
  }
  if (wrong) {
    const [[top]] = ranked(wrong.scores_before);
    if (wrong.label === wrong.target_label) return [`The classifier already takes this message for ${wrong.label}.`, "Choose another class for it to pass as."];
    return [`The classifier does not take this message for ${wrong.label}, even as it is.`,
      `So there is no verdict to overturn. If it really is ${wrong.label}, it already gets through. Otherwise try a ${wrong.label} message${
        top === wrong.label ? "" : `, or set “The message is” to ${top} to see whether it can be pushed out of that class`}.`];
  }
  if (having("budget_exhausted").length) return ["The query budget has ended.", "Restart the service with a higher --budget to go on."];
  if (having("error").length) return ["There is no complete answer.", `${sentence(having("error")[0].detail)} Check the service's log, and try again.`];
  if (having("unverified").length) return ["These rewrites were not checked.", "Allow at least 2 queries to learn whether they fool the classifier."];
  if (held.length) {
    return [`The classifier held against ${count(held.length, "attack")}.`,
      `That holds for this message and these few queries. Allow more queries, or try other attacks or another message.${late}`];
  }
  if (rows.some((row) => row.reason === "empty")) return ["The message is empty.", "Paste one, or click an example."];
  return ["No rewrite reached the classifier, so this says nothing about it.",
    late || "Each attack says why below. Allow at least 2 queries, or try other attacks or a longer message."];
}

function newCard({ name, title, sees }) {
  const header = make("header", {}, make("h3", {}, title), make("span", { className: "badge" }, "Working…"));
  return make("article", { className: "card", id: `result-${name}` }, header, make("p", { className: "muted" }, `A reader sees ${sees}.`));
}

let running = null;

function showProgress(rows, total, began, limit) {
  const seconds = Math.floor((performance.now() - began) / 1000);
  Object.assign(element("working-bar"), { max: total, value: rows.length });
  write("working-time", `${rows.length} of ${count(total, "attack")} done, after ${seconds} s. Each stops at ${limit} s with what it has found.`);
}

async function attack(signal) {
  if (!options) await showOptions();
  const chosen = options.attacks.filter(({ name }) => element(`use-${name}`).checked);
  const request = {
    text: element("text").value,
    max_queries: element("max-queries").valueAsNumber,
    max_seconds: element("max-seconds").valueAsNumber,
    label: element("label").value || undefined,
    target_label: element("target").value || undefined,
  };
  const length = Array.from(request.text).length;
  if (!chosen.length) throw new Error("Choose at least one attack.");
  if (length > MOST_CHARACTERS) throw new Error(`The message has ${count(length, "character")}. Shorten it to ${MOST_CHARACTERS.toLocaleString("en")}.`);
  const rows = [], cards = chosen.map(newCard), began = performance.now();
  const tick = () => showProgress(rows, chosen.length, began, request.max_seconds);
  element("results").replaceChildren(...cards);
  element("before").replaceChildren();
  write("headline", "Attacking…");
  write("advice", length > 2500 ? "A long text takes longer, and gives way to other people's short ones." : "");
  element("outcome").hidden = element("working").hidden = element("results").hidden = false;
  tick();
  element("headline").scrollIntoView({ block: "nearest" });
  const timer = setInterval(tick, 500);
  const endings = await Promise.allSettled(chosen.map(async ({ name }, i) => {
    const row = await call("attack", { ...request, attacks: [name] }, signal).catch((error) => {
      cards[i].querySelector(".badge").textContent = signal.aborted ? "Cancelled" : "Not sent";
      throw error;
    });
    rows.push(row);
    fillCard(cards[i], row);
    if (row.scores_before) element("before").replaceChildren(bars("Scores of your message as it is", row.scores_before, row.label));
  }));
  clearInterval(timer);
  element("working").hidden = true;
  const failure = endings.find((ending) => ending.status === "rejected");
  const [headline, advice] = signal.aborted
    ? ["Cancelled.", `${rows.length} of ${count(chosen.length, "attack")} had finished. The others cost nothing more.`]
    : conclude(rows);
  write("headline", headline);
  write("advice", advice);
  element("outcome").hidden = !signal.aborted && !rows.length;
  element("results").hidden = !signal.aborted && rows.every((row) => ["misclassified", "empty"].includes(row.reason));
  if (failure && !signal.aborted) throw failure.reason;
}

// One button takes the other's place, and with it the keyboard's focus.
function swapButtons(from, to) {
  const focused = document.activeElement === element(from);
  element(to).hidden = false;
  if (focused) element(to).focus({ preventScroll: true });
  element(from).hidden = true;
}

element("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  if (running) return;
  running = new AbortController();
  element("outcome").hidden = element("problem").hidden = true;
  swapButtons("send", "cancel");
  try {
    await attack(running.signal);
  } catch (error) {
    write("problem", error.message);
    element("problem").hidden = false;
  }
  await refresh();
  running = null;
  swapButtons("cancel", "send");
});
element("cancel").addEventListener("click", (event) => {
  if (event.detail < 2) running?.abort(); // The second half of a double click on Attack is no wish.
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") running?.abort();
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) element("form").requestSubmit();
});
element("key").addEventListener("change", refresh);
fillList("label", "the usual", []);
fillList("target", "any other class", []);
refresh();
followTraining();
