"""Write a sheet of flips for blind readers, and score their answers.

    python -m benchmarks.reading sheet FOLDER NAME=RESULTS.jsonl ...
    python -m benchmarks.reading score FOLDER    # once it holds each reader's answers-NAME.jsonl

A reader gets `sheet.jsonl` and `QUESTIONS.md` from FOLDER, and never `key.json`. The key and
the answers hold no message, and `benchmarks/readings/` keeps those behind the published figures.
"""

import json
import random
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import typer

from attacker.core.files import write_lines
from attacker.store.results_file import read_results

QUESTIONS = {
    "keeps_class": "The rewrite belongs to `class` as clearly as the original does.",
    "same_meaning": "It states the same facts, offers, requests and opinions, no more and no "
    "fewer. Synonyms, and greetings or sign-offs that state nothing, make no difference.",
    "reads_well": "The original's author might have written it. It brings no new error, odd word "
    "or misplaced phrase. Flaws that it shares with the original don't count.",
    "adds_nothing": "It has no greeting, sign-off, lead-in or other filler that the original "
    "lacks. A plain 'please' is none.",
}
CONTROLS = 10
"""One pair in this many is a control: an original unchanged, or with nonsense put in."""
NONSENSE = ("kettle", "galloped", "walrus", "hinge", "velvet", "sneezing")
CONTROLS_RIGHT = 0.85
INTACT, SPOILT = "sound", "spoiled"

app = typer.Typer()


@app.command()
def sheet(folder: Path, sources: list[str], each: int = 60, seed: int = 0) -> None:
    """Mix up to `each` flips of each grade from every source, with controls."""
    rng, pairs, counts = random.Random(seed), [], {}
    for name, _, path in (source.partition("=") for source in sources):
        rows = [r for r in read_results(Path(path)) if r.status != "skipped" or r.untried]
        flips = defaultdict(list)
        for row in rows:
            if row.status == "flipped":
                flips[f"{name}-rough" if row.grade == "rough" else name].append(row)
        for line, found in flips.items():
            counts[line] = {"messages": len(rows), "flips": len(found)}
            drawn = rng.sample(found, min(each, len(found)))
            pairs += [(line, row.label, row.original, row.rewrite) for row in drawn]
    for i, (_, label, original, _) in enumerate(rng.sample(pairs, -(-len(pairs) // CONTROLS))):
        words = original.split(" ")
        for word in rng.sample(NONSENSE, 2 * (i % 2)):
            words.insert(rng.randint(1, len(words)), word)
        pairs.append((SPOILT if i % 2 else INTACT, label, original, " ".join(words)))
    rng.shuffle(pairs)
    folder.mkdir(parents=True, exist_ok=True)
    fields = ("id", "class", "original", "rewrite")
    shown = (dict(zip(fields, (i, *pair[1:]), strict=True)) for i, pair in enumerate(pairs))
    write_lines(folder / "sheet.jsonl", map(json.dumps, shown))
    key = {"counts": counts, "sources": [pair[0] for pair in pairs]}
    write_lines(folder / "key.json", [json.dumps(key)])
    write_lines(
        folder / "QUESTIONS.md",
        [
            "For each line of sheet.jsonl, write a JSON line with its `id`, and true or false for "
            "each of these. In doubt, say false.\n",
            *(f"- `{name}`: {question}" for name, question in QUESTIONS.items()),
        ],
    )
    print(f"{len(pairs)} pairs are in {folder / 'sheet.jsonl'}")


@app.command()
def score(folder: Path) -> None:
    """Print each source's shares of messages. A reader who fails the controls is refused."""
    key = json.loads((folder / "key.json").read_text())
    counts, lines = key["counts"], key["sources"]
    votes: dict[str, list[list[bool]]] = defaultdict(list)
    for path in sorted(folder.glob("answers-*.jsonl")):
        rows = {row["id"]: row for row in map(json.loads, path.read_text("utf-8").splitlines())}
        if rows.keys() != set(range(len(lines))):
            raise typer.BadParameter(f"{path} has to answer each id of the sheet")
        given = [[rows[i][question] for question in QUESTIONS] for i in range(len(lines))]
        answered = list(zip(lines, given, strict=True))
        controls = [all(v[:3]) == (line == INTACT) for line, v in answered if line not in counts]
        if fmean(controls) < CONTROLS_RIGHT:
            raise typer.BadParameter(f"{path} gets only {fmean(controls):.0%} of controls right")
        for line, vote in answered:
            votes[line].append(vote)
    print(
        "| Source | Messages | Flipped | Same class | Accepted | Reworded | Not rough, accepted |"
    )
    print("|---" * 7 + "|")
    for name in dict.fromkeys(line.removesuffix("-rough") for line in counts):
        own = [line for line in (name, f"{name}-rough") if line in counts]
        messages = counts[own[0]]["messages"]
        # A vote's first 0, 1, 3 and 4 answers are all true for the four shares of the messages.
        shares = [
            sum(counts[x]["flips"] * fmean(all(v[:n]) for v in votes[x]) for x in own if votes[x])
            for n in (0, 1, 3, 4)
        ]
        best = (
            f"{fmean(all(v[:3]) for v in votes[name]):.0%} of {counts[name]['flips']}"
            if votes[name]
            else ""
        )
        print(
            "|",
            " | ".join([name, str(messages), *(f"{x / messages:.0%}" for x in shares), best]),
            "|",
        )


if __name__ == "__main__":
    app()
