"use strict";
// Text from users and servers enters the page only as text nodes.

const MEANINGS = {
  flipped: "The classifier scored this rewrite and changed its verdict.",
  held: "The classifier kept its verdict within these queries and the quality limits.",
  skipped: "There was nothing to attack.",
  unverified: "The generator's best guess. The classifier was not asked.",
  budget_exhausted: "The query budget ended first, so this says nothing about the classifier.",
  error: "The classifier gave no usable answer, so this says nothing about it.",
};
const PROBLEMS = {
  401: "This service needs its API key. Enter it above and try again.",
  403: "The API key was refused.",
  413: "The message is too long.",
  422: "The request was not accepted.",
  429: "The service is busy. Try again in a moment.",
  502: "The classifier gave no usable answer.",
  503: "The service is not ready yet.",
};

const element = (id) => document.getElementById(id);
const write = (id, text) => { element(id).textContent = text ?? "–"; };

async function call(path, body) {
  const key = element("key").value.trim();
  if (/[^ -~]/.test(key)) throw new Error("An API key holds only printable ASCII characters.");
  const headers = { "Content-Type": "application/json" };
  if (key) headers.Authorization = `Bearer ${key}`;
  const request = body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers };
  const response = await fetch(path, request).catch(() => {
    throw new Error("The service can't be reached. Is dancin serve still running?");
  });
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  if (response.status === 401) element("key-field").hidden = false;
  const reason = PROBLEMS[response.status] ?? `The service gave no usable answer (${response.status}).`;
  throw new Error(typeof answer?.detail === "string" ? `${reason} (${answer.detail})` : reason);
}

async function showBudget() {
  const count = (number) => number.toLocaleString("en");
  try {
    const { queries, budget } = await call("usage");
    write("budget", budget === null
      ? `${count(queries)} queries spent, no budget set`
      : `${count(Math.max(0, budget - queries))} of ${count(budget)} queries left`);
  } catch {
    write("budget", "Budget unknown");
  }
}

function marked(tag, text) {
  if (!text) return "";
  const node = document.createElement(tag);
  node.textContent = text;
  return node;
}

function showDiff({ original, edits }) {
  // Offsets count code points, while JavaScript strings are indexed by UTF-16 units.
  const points = Array.from(original);
  const diff = element("diff");
  diff.replaceChildren();
  let position = 0;
  for (const edit of edits) {
    const kept = points.slice(position, edit.start).join("");
    diff.append(kept, marked("del", edit.old), marked("ins", edit.new));
    position = edit.end;
  }
  diff.append(points.slice(position).join(""));
}

function scoresText(scores) {
  const number = (x) => (x !== 0 && Math.abs(x) < 0.001 ? x.toExponential(1) : x.toFixed(3));
  return scores && Object.entries(scores)
    .sort((a, b) => b[1] - a[1])
    .map(([name, score]) => `${name} ${number(score)}`)
    .join(" · ");
}

function showResult(result) {
  element("status").className = `badge ${result.status}`;
  write("status", result.status.replace("_", " "));
  write("meaning", MEANINGS[result.status] + (result.detail ? ` (${result.detail})` : ""));
  showDiff(result);
  write("before", scoresText(result.scores_before));
  write("after", scoresText(result.scores_after));
  write("queries", result.queries);
  write("edit-rate", result.edit_rate === null ? null : `${Math.round(100 * result.edit_rate)}%`);
  write("similarity", result.similarity?.toFixed(2));
  write("rewrite", result.rewrite);
  element("plain").hidden = result.rewrite === null;
  element("result").hidden = false;
}

element("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  element("result").hidden = element("problem").hidden = element("send").disabled = true;
  write("send", "Rewriting…");
  try {
    showResult(await call("attack", {
      text: element("text").value,
      max_queries: element("max-queries").valueAsNumber,
      label: element("label").value.trim() || undefined,
      target_label: element("target").value.trim() || undefined,
    }));
  } catch (error) {
    write("problem", error.message);
    element("problem").hidden = false;
  }
  await showBudget();
  write("send", "Rewrite");
  element("send").disabled = false;
});
element("key").addEventListener("change", showBudget);
showBudget();
