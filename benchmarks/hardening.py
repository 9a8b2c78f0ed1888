"""Harden an oracle, then judge it with a newly trained attacker on messages that it never saw.

    python -m benchmarks.hardening runs/oracles

It shares its folder, and so its oracles and runs, with `benchmarks.oracles`.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import typer

from attacker.demo.oracle_process import serving_oracle
from benchmarks.harness.bench import Bench, Figures, publish, share, share_lattices, top_classes
from benchmarks.oracles import TESTED, corpus, oracle_file, spam

REWRITTEN = 100
"""The attacker's own messages, of up to two passages, whose rewrites go into hardening."""
PADDING = 2
"""Honest messages that the cheap attack appends to a spam message."""
HARDENINGS = {"": "None", "rewrites": "Rewrites only", "hardened": "Rewrites and defences"}


@dataclass(frozen=True)
class Case:
    title: str
    data: str
    model: str
    hardening: str

    @property
    def plain(self) -> str:
        return f"{self.data}-{self.model}"

    @property
    def key(self) -> str:
        return f"{self.plain}-{self.hardening}" if self.hardening else self.plain


CASES = [
    *(Case("SMS, Naive Bayes", "sms", "nb", each) for each in HARDENINGS),
    *(Case("Enron, Naive Bayes", "enron", "nb", each) for each in HARDENINGS),
    *(Case("SMS, logistic", "sms", "logistic", each) for each in ("", "hardened")),
    *(Case("SMS, LSTM", "sms", "lstm", each) for each in ("", "hardened")),
]


def model_file(bench: Bench, case: Case) -> Path:
    plain, messages = oracle_file(bench, case.data, case.model), corpus(case.data)
    if not case.hardening:
        return plain
    found = bench.folder / f"{case.plain}-found.jsonl"
    if not found.exists():
        with serving_oracle(plain) as url:
            rewriter = bench.train(case.plain, url, messages.attacker)
            rewriter.attack(spam(messages.attacker, REWRITTEN, 128), url, out=found)
    defences = "--defences" if case.hardening == "hardened" else "--no-defences"
    command = ("harden", "--model", case.model, defences, "--rewrites")
    return bench.oracle(case.key, messages.oracle, *command, found)


def attack_afresh(bench: Bench, case: Case) -> Figures:
    messages = corpus(case.data)
    with serving_oracle(model_file(bench, case)) as url:
        rewriter = bench.train(case.key, url, messages.attacker)
        return bench.attack(case.key, rewriter, url, spam(messages.unseen, TESTED[case.data]))


def score_untrained(bench: Bench, case: Case) -> Figures:
    """What needs no attacker: the plain oracle's rewrites, padded spam, and clean messages."""
    messages, results = corpus(case.data), bench.results(case.plain)
    honest = [m.text for m in messages.attacker if m.label == "ham"]
    with serving_oracle(model_file(bench, case)) as url:
        replayed = top_classes(url, [row.rewrite for row in results if row.rewrite])
        tested = [row.original for row in results]
        caught = [
            t for t, top in zip(tested, top_classes(url, tested), strict=True) if top == "spam"
        ]
        padded = [" ".join([t, *honest[i * PADDING :][:PADDING]]) for i, t in enumerate(caught)]
        passed = top_classes(url, padded).count("ham")
        clean = top_classes(url, [m.text for m in messages.unseen])
    pairs = [(m.label, top) for m, top in zip(messages.unseen, clean, strict=True)]
    return {
        "rewrites": len(replayed),
        "still_flipped": replayed.count("ham"),
        "padded": passed / len(padded),
        "accuracy": sum(label == top for label, top in pairs) / len(pairs),
        "ham": sum(label == "ham" for label, _ in pairs),
        "false_positives": pairs.count(("ham", "spam")),
    }


def main(folder: Path, only: str = "") -> None:
    bench, rows = Bench(folder, only), []
    share_lattices()
    for case in CASES:
        bench.measure(case.key, partial(attack_afresh, bench, case))
        bench.measure(f"{case.key}-untrained", partial(score_untrained, bench, case))
        if (fresh := bench.stored(case.key)) and (rest := bench.stored(f"{case.key}-untrained")):
            rows.append(
                [
                    case.title,
                    HARDENINGS[case.hardening],
                    share(fresh["flipped"], fresh["messages"]),
                    f"{rest['still_flipped']} of {rest['rewrites']}",
                    f"{rest['padded']:.0%}",
                    f"{rest['accuracy']:.1%}",
                    f"{rest['false_positives']} of {rest['ham']:,}",
                ]
            )
    header = ["Data and oracle", "Hardening", "Fresh attacker", "Replay", "Padding"]
    publish("hardening", [*header, "Accuracy", "False positives"], rows)


if __name__ == "__main__":
    typer.run(main)
