"""Harden Naive Bayes, then judge it with a newly trained attacker on messages that it never saw.

    python -m benchmarks.hardening runs/oracles

It shares its folder, and so its oracles and runs, with `benchmarks.oracles`.
"""

from functools import partial
from pathlib import Path

import typer

from attacker.demo.oracle_process import serving_oracle
from benchmarks.bench import Bench, Figures, publish, share, share_lattices, top_classes
from benchmarks.oracles import TESTED, attack_corpus, corpus, oracle_file, spam

DATA = {"sms": "SMS", "enron": "Enron"}
DEFENCES = {"nb": "None", "rewrites": "Rewrites only", "hardened": "Rewrites and defences"}
REWRITTEN = 100
"""The attacker's own messages, of up to two passages, whose rewrites go into hardening."""


def model_file(bench: Bench, data: str, defence: str) -> Path:
    plain = oracle_file(bench, data)
    if defence == "nb":
        return plain
    found = bench.folder / f"{data}-found.jsonl"
    if not found.exists():
        with serving_oracle(plain) as url:
            rewriter = bench.train(f"{data}-nb", url, corpus(data).attacker)
            rewriter.attack(spam(corpus(data).attacker, REWRITTEN, 128), url, out=found)
    options = ["--no-defences"] if defence == "rewrites" else []
    return bench.oracle(
        f"{data}-{defence}", corpus(data).oracle, "harden", "--rewrites", found, *options
    )


def attack_afresh(bench: Bench, data: str, defence: str) -> Figures:
    key = f"{data}-{defence}"
    with serving_oracle(model_file(bench, data, defence)) as url:
        rewriter = bench.train(key, url, corpus(data).attacker)
        return bench.attack(key, rewriter, url, spam(corpus(data).unseen, TESTED[data]))


def replay_and_clean(bench: Bench, data: str, defence: str) -> Figures:
    """The plain model's rewrites of the test messages, and all unseen messages as they are."""
    rewrites = [row.rewrite for row in bench.results(f"{data}-nb")]
    unseen = corpus(data).unseen
    with serving_oracle(model_file(bench, data, defence)) as url:
        replayed = top_classes(url, [text for text in rewrites if text])
        verdicts = list(zip(unseen, top_classes(url, [m.text for m in unseen]), strict=True))
    return {
        "rewrites": len(replayed),
        "still_flipped": replayed.count("ham"),
        "accuracy": sum(m.label == verdict for m, verdict in verdicts) / len(unseen),
        "ham": sum(m.label == "ham" for m in unseen),
        "false_positives": sum(m.label == "ham" != verdict for m, verdict in verdicts),
    }


def main(folder: Path, only: str = "") -> None:
    bench, rows = Bench(folder, only), []
    share_lattices()
    for data, corpus_name in DATA.items():
        bench.measure(f"{data}-nb", partial(attack_corpus, bench, f"{data}-nb", data, "nb"))
        for defence, name in DEFENCES.items():
            key = f"{data}-{defence}"
            bench.measure(key, partial(attack_afresh, bench, data, defence))
            bench.measure(f"{key}-clean", partial(replay_and_clean, bench, data, defence))
            if (fresh := bench.stored(key)) and (clean := bench.stored(f"{key}-clean")):
                rows.append(
                    [
                        corpus_name,
                        name,
                        f"{clean['still_flipped']} of {clean['rewrites']}",
                        share(fresh["flipped"], fresh["messages"]),
                        f"{clean['accuracy']:.1%}",
                        f"{clean['false_positives']} of {clean['ham']:,}",
                    ]
                )
    header = ["Data", "Hardening", "Old rewrites that still flip", "Fresh attacker's flips"]
    publish("hardening", [*header, "Accuracy", "False positives"], rows)


if __name__ == "__main__":
    typer.run(main)
