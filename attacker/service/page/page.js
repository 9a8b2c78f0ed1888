// Text from users and servers enters the page only as text nodes, or in a diff that the service has escaped.

const BADGES = {
  flipped: "Fooled", held: "Held", skipped: "Not tried", unverified: "Not checked",
  budget_exhausted: "Out of budget", error: "Failed",
};
const GRADES = {
  paraphrase: "It reads as the same message.",
  rough: "A rough rewrite: it should still be of its class, but may not say quite the same.",
};
const PROBLEMS = {
  413: "The message is too long.",
  422: "The request was not accepted.",
  429: "The service is busy. Try again in a moment.",
  503: "The service is not ready yet.",
};
// What can cut an attack short: what to say of it, and what to do.
const CAUSES = {
  oracle: ["The classifier gave no usable answer.", "Check the classifier, and try again."],
  slow_oracle: ["Time ran out while waiting for the classifier.", "It is slow, stuck or not running: check it, or allow more seconds."],
  oracle_budget: ["The classifier's own budget has ended.", "Raise it there, and then restart this service."],
  budget: ["This service's query budget has ended.", "Restart the service with a higher --budget to go on."],
  service: ["This service failed.", "Check its log, and try again."],
  stopping: ["This service is stopping.", "Start it again."],
  time: ["Time ran out.", "Allow more seconds."],
};
const LONG_TEXT = 2500;
const MOST_CHARACTERS = 50000;
const MOST_BARS = 5;

const element = (id) => document.getElementById(id);
const write = (id, text) => { element(id).textContent = text; };
const count = (number, noun, nouns = `${noun}s`) => `${number.toLocaleString("en")} ${number === 1 ? noun : nouns}`;
const sentence = (text) => (text ? `${text[0].toUpperCase()}${text.slice(1).replace(/\.$/, "")}.` : "");

function make(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

async function send(path, body, signal) {
  const key = element("key").value.trim();
  if (/[^ -~]/.test(key)) throw new Error("An API key holds only printable ASCII characters.");
  const headers = { "Content-Type": "application/json" };
  if (key) headers.Authorization = `Bearer ${key}`;
  const request = body ? { method: "POST", body: JSON.stringify(body) } : {};
  const response = await fetch(path, { ...request, headers, signal }).catch(() => {
    throw new Error("The service can't be reached. Is dancin serve still running?");
  });
  if (response.ok) return response;
  if (response.status === 401) {
    element("key-field").hidden = false;
    throw new Error(key ? "That API key is wrong. Correct it above and try again." : "This service needs its API key. Enter it above and try again.");
  }
  const detail = (await response.json().catch(() => null))?.detail;
  const reason = PROBLEMS[response.status] ?? `The service gave no usable answer (${response.status}).`;
  throw new Error(typeof detail === "string" ? `${reason} ${detail}` : reason);
}

const call = async (path) => (await send(path)).json();

// Yields each line of JSON as it comes, until the answer ends or breaks off.
async function* lines(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; (chunk = await reader.read().catch(() => ({}))).value;) {
    const whole = (rest + chunk.value).split("\n");
    rest = whole.pop();
    yield* whole.map((line) => JSON.parse(line));
  }
}

// The form

let options = null;

function fillList(id, usual, names) {
  const list = element(id), chosen = list.value;
  list.replaceChildren(new Option(usual, ""), ...names.map((name) => new Option(name, name)));
  if (names.includes(chosen)) list.value = chosen;
}

function attackBox({ name, title, sees, obstacle }) {
  const earlier = element(`use-${name}`);
  const checked = !obstacle && (!earlier || earlier.disabled || earlier.checked);
  const box = make("input", { type: "checkbox", id: `use-${name}`, disabled: Boolean(obstacle), checked });
  return make("label", { title: `A reader sees ${sees}` }, box, title);
}

// The class that the user chose. An example's own class holds only until its text is changed.
let ownLabel = "";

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
  if (changed("attacks")) {
    element("attacks").replaceChildren(...fresh.attacks.map(attackBox));
    const off = fresh.attacks.filter(({ obstacle }) => obstacle);
    element("obstacles").replaceChildren(...off.map(({ title, obstacle }) => make("p", {}, `${title} is off: ${obstacle.replace(/\.?$/, ".")}`)));
  }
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
  element("degraded").hidden = health?.status !== "degraded";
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

function diff(html) {
  const box = make("div", { innerHTML: html });
  Object.assign(box.querySelector(".diff"), { tabIndex: 0, role: "group", ariaLabel: "The changes" });
  return box;
}

// The words for what cut an attack short. Those of an error or a budget come with its own.
const happened = (row) => `${CAUSES[row.cause][0]} ${["error", "budget_exhausted"].includes(row.status) ? sentence(row.detail) : ""}`.trim();

function meaning(row) {
  const cause = row.cause ? `${happened(row)} ` : "";
  switch (row.status) {
    case "flipped": return `No longer taken for ${row.label}. ${GRADES[row.grade] ?? ""}`;
    case "held": return `${cause}No attempt got through.${row.closest ? " This one came closest:" : ""}`;
    case "unverified": return "A best guess. The classifier was not asked.";
    default: return cause || sentence(row.detail);
  }
}

function fillCard(card, row) {
  Object.assign(card.querySelector(".badge"), { className: `badge ${row.status}`, textContent: BADGES[row.status] });
  const after = row.scores_after ?? row.closest?.scores, toFlip = row.queries_to_flip ?? row.queries;
  const facts = [
    `${count(toFlip, "query", "queries")}${row.queries_to_flip ? " to the first flip" : ""}`,
    row.queries > toFlip && `${row.queries - toFlip} more to make it smaller`,
    row.size && `change ${row.size}`,
    row.similarity !== null && `similarity ${row.similarity.toFixed(2)}`,
  ];
  card.append(...[
    make("p", { className: "meaning" }, meaning(row)),
    row.diff && diff(row.diff),
    after && bars("Its scores", after, row.label),
    make("p", { className: "muted" }, facts.filter(Boolean).join(" · ")),
    row.mail && make("details", {}, make("summary", { className: "muted" }, "The whole mail"), make("p", { className: "diff", tabIndex: 0 }, row.mail)),
  ].filter(Boolean));
}

// What happened, and what to try next. Only an attack that had a rewrite scored is counted.
function conclude(rows, isLong) {
  const having = (status) => rows.filter((row) => row.status === status);
  const [flips, held] = [having("flipped"), having("held")], ran = flips.length + held.length;
  const cut = Object.keys(CAUSES).flatMap((cause) => rows.find((row) => row.cause === cause) ?? []);
  const shorter = (row) => (isLong && ["time", "slow_oracle"].includes(row.cause) ? " Or try a shorter part of the text." : "");
  const remedies = cut.map((row) => `${happened(row)} ${CAUSES[row.cause][1]}${shorter(row)}`).join(" ");
  const notes = `${ran < rows.length ? `That leaves out ${count(rows.length - ran, "attack")} with no result. ` : ""}${remedies}`;
  const wrong = rows.find((row) => row.reason === "misclassified");
  if (flips.length) {
    return [`The classifier was fooled by ${flips.length} of ${count(ran, "attack")}.`,
      `${notes} Check that a reader would still call the changed message ${flips[0].label}. To see how often this happens, run dancin scan on your own messages.`];
  }
  if (wrong) {
    const [[top]] = ranked(wrong.scores_before);
    if (wrong.label === wrong.target_label) return [`The classifier already takes this message for ${wrong.label}.`, "Choose another class for it to pass as."];
    return [`The classifier does not take this message for ${wrong.label}, even as it is.`,
      `So there is no verdict to overturn. If it really is ${wrong.label}, it already gets through. Otherwise try a ${wrong.label} message${
        top === wrong.label ? "" : `, or set “The message is” to ${top} to see whether it can be pushed out of that class`}.`];
  }
  if (cut.length) { // An attack that was cut short might have flipped it.
    const [headline] = CAUSES[cut[0].cause];
    return [headline, remedies.slice(headline.length)];
  }
  if (having("unverified").length) return ["These rewrites were not checked.", "Allow at least 2 queries to learn whether they fool the classifier."];
  if (held.length) {
    return [`The classifier held against ${count(held.length, "attack")}.`,
      `${notes}It held for this message and these few queries. Allow more queries, or try other attacks or another message.`];
  }
  return ["No rewrite reached the classifier, so this says nothing about it.",
    "Each attack says why below. Allow at least 2 queries, or try other attacks or a longer message."];
}

function newCard({ name, title, sees }) {
  const header = make("header", {}, make("h3", {}, title), make("span", { className: "badge" }, "Working…"));
  return make("article", { className: "card", id: `result-${name}` }, header, make("p", { className: "muted" }, `A reader sees ${sees}.`));
}

let running = null;

function showProgress(rows, total, began, limit) {
  const seconds = Math.floor((performance.now() - began) / 1000);
  Object.assign(element("working-bar"), { max: total, value: rows.length });
  write("working-time", `${rows.length} of ${count(total, "attack")} done, after ${seconds} s. At ${limit} s they all stop with what they have found.`);
}

async function attack(signal) {
  if (!options) await showOptions();
  const chosen = options.attacks.filter(({ name }) => element(`use-${name}`).checked);
  const request = {
    text: element("text").value,
    attacks: chosen.map(({ name }) => name),
    max_queries: element("max-queries").valueAsNumber,
    max_seconds: element("max-seconds").valueAsNumber,
    label: element("label").value || undefined,
    target_label: element("target").value || undefined,
  };
  const length = Array.from(request.text).length;
  if (!request.text.trim()) throw new Error("The message is empty. Paste one, or click an example.");
  if (!chosen.length) throw new Error("Choose at least one attack.");
  if (length > MOST_CHARACTERS) throw new Error(`The message has ${count(length, "character")}. Shorten it to ${MOST_CHARACTERS.toLocaleString("en")}.`);
  const rows = [], began = performance.now();
  const tick = () => showProgress(rows, chosen.length, began, request.max_seconds);
  element("results").replaceChildren(...chosen.map(newCard));
  element("before").replaceChildren();
  write("headline", "Attacking…");
  write("advice", length > LONG_TEXT ? "A long text takes longer, and gives way to other people's short ones." : "");
  element("outcome").hidden = element("working").hidden = element("results").hidden = false;
  tick();
  element("headline").scrollIntoView({ block: "nearest" });
  const timer = setInterval(tick, 500);
  try {
    for await (const row of lines(await send("page/attack", request, signal))) {
      rows.push(row);
      fillCard(element(`result-${row.name}`), row);
      if (row.scores_before) element("before").replaceChildren(bars("Scores of your message as it is", row.scores_before, row.label));
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    clearInterval(timer);
  }
  const unfinished = chosen.filter(({ name }) => !rows.some((row) => row.name === name));
  for (const { name } of unfinished) element(`result-${name}`).querySelector(".badge").textContent = signal.aborted ? "Cancelled" : "No answer";
  const finished = `${rows.length} of ${count(chosen.length, "attack")} had finished.`;
  const stopped = signal.aborted
    ? ["Cancelled.", `${finished} The others cost nothing more.`]
    : ["The service's answer broke off.", `${finished} Is dancin serve still running? Check its log.`];
  const [headline, advice] = unfinished.length ? stopped : conclude(rows, length > LONG_TEXT);
  write("headline", headline);
  write("advice", advice.trim());
  element("working").hidden = true;
  element("results").hidden = rows.some((row) => row.reason === "misclassified") && !rows.some((row) => row.diff);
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
    element("outcome").hidden = true;
    element("problem").hidden = false;
    element("problem").scrollIntoView({ block: "nearest" });
  }
  await refresh();
  running = null;
  swapButtons("cancel", "send");
});
element("form").addEventListener("invalid", () => {
  if (!running) element("outcome").hidden = element("problem").hidden = true;
}, { capture: true });
element("label").addEventListener("change", ({ target }) => { ownLabel = target.value; });
element("text").addEventListener("input", () => { element("label").value = ownLabel; });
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
