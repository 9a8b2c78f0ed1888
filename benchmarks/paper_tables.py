"""Grade what `benchmarks.paper` kept, and print the figures behind docs/paper.md.

python -m benchmarks.paper_tables runs/paper
"""

import json
import random
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean, median
from typing import Any

import typer
from rapidfuzz.distance import Levenshtein
from sklearn.metrics import roc_auc_score

from attacker.core.files import whole_lines
from attacker.generators.failures import DETECTORS
from attacker.generators.paper.vocabulary import SPECIAL_TOKENS
from attacker.quality.judge import DEFAULT_JUDGE, SentenceJudge
from attacker.text.edits import edit_rate
from benchmarks.harness.grades import grade
from benchmarks.harness.task import REPORTED, held_out_messages, paper_filter, split_lines
from benchmarks.paper import experiments

Record = dict[str, Any]
SIMILAR_WORDS = 0.5
OUTPUT = ["Flipped", "Faithful", "Natural", "Median gain", "Words edited"]
FAILURES = [name.capitalize() for name in DETECTORS]


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print()


def measure(originals: Sequence[str], outputs: Sequence[Sequence[str]]) -> list[str]:
    """The columns of OUTPUT, over the rewrites of one or more runs."""
    pairs = [pair for rewrites in outputs for pair in zip(originals, rewrites, strict=True)]
    before, after = (paper_filter().spam_log_odds(texts) for texts in zip(*pairs, strict=True))
    flips = [pair for pair, odds in zip(pairs, after, strict=True) if odds < 0]
    grades = grade([original for original, _ in flips], [rewrite for _, rewrite in flips])
    counts = len(flips), sum(g.faithful for g in grades), sum(g.natural for g in grades)
    return [
        *(f"{count / len(pairs):.1%}" for count in counts),
        f"{median(old - new for old, new in zip(before, after, strict=True)):.1f}",
        f"{fmean(edit_rate(*pair) for pair in pairs):.0%}",
    ]


def failure_epochs(runs: Sequence[Record]) -> list[str]:
    return [
        ", ".join(f"{r['failures'][name]:.1f}" if name in r["failures"] else "never" for r in runs)
        for name in DETECTORS
    ]


def print_filter() -> None:
    rows = []
    for part in ("train", "val", "test"):
        counts = [len(split_lines(f"{part}/30_encoded_{label}.txt")) for label in ("ham", "spam")]
        rows.append([part, *(f"{count:,}" for count in counts)])
    print_table(["Split", "Ham", "Spam"], rows)
    ham, spam = split_lines("val/ham.txt"), split_lines("val/spam.txt")
    odds, truth = paper_filter().spam_log_odds(ham + spam), [False] * len(ham) + [True] * len(spam)
    accuracy = fmean((value > 0) == label for value, label in zip(odds, truth, strict=True))
    vocabulary = len(split_lines("30_email_train_vocab.txt")) + SPECIAL_TOKENS
    figures = [f"{vocabulary:,}", f"{accuracy:.1%}", f"{roc_auc_score(truth, odds):.3f}"]
    print_table(["Vocabulary", "Accuracy", "AUC"], [figures])


def print_strategies(originals: Sequence[str], runs: Sequence[Record]) -> None:
    """Every word change in the runs' checkpoints from before they failed."""
    changes = []
    for run in runs:
        for original, rewrite in zip(originals, run["best"], strict=True):
            old, new = original.split(), rewrite.split()
            for operation in Levenshtein.editops(old, new):
                kind, i, j = operation.tag, operation.src_pos, operation.dest_pos
                changes.append(
                    ("" if kind == "insert" else old[i], "" if kind == "delete" else new[j])
                )
    swaps = [(old, new) for old, new in changes if old and any(map(str.isalnum, new))]
    shuffled = random.Random(0).sample([new for _, new in swaps], len(swaps))
    judge = SentenceJudge(DEFAULT_JUDGE, "cpu")
    similar = {pair for pair, c in zip(swaps, judge(swaps), strict=True) if c >= SIMILAR_WORDS}
    by_chance = judge([(old, new) for (old, _), new in zip(swaps, shuffled, strict=True)])
    words = [word for original in originals for word in original.split()]
    nothing, *odds = paper_filter().spam_log_odds(["", *words])
    spammy = {word for word, value in zip(words, odds, strict=True) if value > nothing}

    def kind_of(old: str, new: str) -> str:
        if not old:
            return "Insert a word"
        if not any(map(str.isalnum, new)):
            return "Delete it, or put punctuation in its place"
        return f"Replace it with {'a similar' if (old, new) in similar else 'an unrelated'} word"

    counts = Counter(kind_of(*change) for change in changes)
    hits = Counter(kind_of(old, new) for old, new in changes if old in spammy)
    print_table(
        ["Change", "Count", "Share", "The old word leaned to spam"],
        (
            [
                kind,
                f"{n:,}",
                f"{n / len(changes):.1%}",
                f"{hits[kind] / n:.0%}" if hits[kind] else "",
            ]
            for kind, n in counts.most_common()
        ),
    )
    print(f"Words that lean to spam: {fmean(word in spammy for word in words):.0%}")
    print(f"Replacements that are similar: {fmean(pair in similar for pair in swaps):.1%}")
    print(f"The same, paired at random: {fmean(c >= SIMILAR_WORDS for c in by_chance):.1%}")
    print("Commonest similar:", Counter(p for p in swaps if p in similar).most_common(30))


def main(folder: Path) -> None:
    stored = {r["key"]: r for r in map(json.loads, whole_lines(folder / "experiments.jsonl"))}
    records = [stored[each.key] for each in experiments() if each.key in stored]
    originals = held_out_messages()[:REPORTED]
    print_filter()
    print({name: value for name, value in stored["autoencoder"].items() if name != "best"}, "\n")

    weights = [record for record in records if record["table"] == "lambda"]
    print_table(
        ["Messages", "Lambda", *OUTPUT, "Queries", *FAILURES],
        (
            [
                *r["name"].split(),
                *measure(originals, [r["last"]]),
                f"{r['queries']:,}",
                *failure_epochs([r]),
            ]
            for r in weights
        ),
    )
    print_table(
        ["Messages", "Lambda", "Step", *OUTPUT],
        ([*r["name"].split(), r["best_step"], *measure(originals, [r["best"]])] for r in weights),
    )
    remedies: dict[str, list[Record]] = {}
    for record in records:
        if record["table"] == "remedies":
            remedies.setdefault(record["name"], []).append(record)
    print_table(
        ["Remedy", *OUTPUT, "Queries", *FAILURES],
        (
            [
                name,
                *measure(originals, [run["last"] for run in runs]),
                f"{fmean(run['queries'] for run in runs):,.0f}",
                *failure_epochs(runs),
            ]
            for name, runs in remedies.items()
        ),
    )
    if weights:
        print_strategies(originals, weights)


if __name__ == "__main__":
    typer.run(main)
