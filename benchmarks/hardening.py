"""Harden a classifier, then scan it afresh on messages that neither it nor hardening has seen.

    python -m benchmarks.hardening rates runs/hardening sms-tfidf sms-nb enron-tfidf enron-nb
    python -m benchmarks.hardening rates runs/hardening sms-tfidf --remedies left-out
    python -m benchmarks.hardening speed runs/hardening sms-tfidf enron-tfidf
    python -m benchmarks.hardening generator runs/hardening sms-tfidf
    python -m benchmarks.hardening transformer runs/hardening

The scan is the suite of `dancin scan`, with the classifier in this process. `--tuning` cuts the
known messages in two, and leaves the unseen ones alone.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

import joblib
import typer

from attacker.attacks import choose_attacks
from attacker.audit.rates import wilson
from benchmarks.harness.hardening_tasks import FOREIGN, Case, small_transformer
from benchmarks.harness.scan_tasks import HONEST, LocalOracle, Task
from benchmarks.scan import default_budget, scan
from oracle_service.guards.one_way import run_together
from oracle_service.hardening.validation import LONG_CHARS
from oracle_service.models.base import Classifier
from shared.copies import ATTACKS, COMBINED
from shared.messages import Message

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
MAX_QUERIES = 10


@dataclass(frozen=True)
class Judge:
    messages: Sequence[Message]
    count: int

    def report(self, title: str, model: Classifier, attacks: Sequence[str] | None = None) -> None:
        """Scan `model` and print its figures. A message that it misclassifies gets through too."""

        def classify(texts: Sequence[str]) -> list[dict[str, float]]:
            rows = model.probabilities(texts).tolist()
            return [dict(zip(model.classes, row, strict=True)) for row in rows]

        def verdicts(texts: Sequence[str]) -> list[str]:
            return [model.classes[i] for i in model.probabilities(texts).argmax(axis=1)]

        spam = list(dict.fromkeys(m for m in self.messages if m.label == "spam"))
        honest = [m for m in self.messages if m.label != "spam"]
        task = Task(classify, Random(0).sample(spam, min(self.count, len(spam))), honest[:HONEST])
        names = choose_attacks(attacks)
        oracle = LocalOracle(classify, default_budget(task, names, MAX_QUERIES))
        rows, _ = scan(task, oracle, names, MAX_QUERIES)
        passed = {
            name: {i for i, r in enumerate(found) if r.status == "flipped" or r.misclassified}
            for name, found in rows.items()
        }
        through, total = len(set().union(*passed.values())), len(task.attacked)
        low, high = wilson(through, total)
        print(f"\n{title}: {through} of {total} get through ({100 * low:.0f}–{100 * high:.0f}%)")
        print("  " + ", ".join(f"{name} {len(found)}" for name, found in passed.items()))
        if attacks is None:
            said = verdicts([m.text for m in self.messages])
            pairs = [(m.label, each) for m, each in zip(self.messages, said, strict=True)]
            texts = [m.text for m in honest]
            long = [*run_together(texts, LONG_CHARS), *(t for t in texts if len(t) >= LONG_CHARS)]
            print(
                f"  accuracy {sum(a == b for a, b in pairs) / len(pairs):.2%} of {len(pairs)}; "
                f"false positives {pairs.count(('ham', 'spam'))} of {len(honest)}, "
                f"long {verdicts(long).count('spam')} of {len(long)}, "
                f"foreign {verdicts(FOREIGN).count('spam')} of {len(FOREIGN)}"
            )


@app.command()
def rates(
    folder: Path,
    tasks: list[str],
    remedies: str = "none,guard,augment,harden",
    messages: int = 100,
    tuning: bool = False,
) -> None:
    """A task is sms or enron, with -tfidf or -nb. The remedy left-out hardens once without each
    attack's copies, and scans with that attack."""
    for name in tasks:
        case = Case(folder, name, tuning)
        judge = Judge(case.unseen, messages)
        for remedy in remedies.split(","):
            if remedy != "left-out":
                judge.report(f"{name}, {remedy}", case.model(remedy))
                continue
            for attack in ATTACKS[:-1]:
                others = [other for other in ATTACKS if other not in (attack, COMBINED)]
                judge.report(f"{name}, hardened without {attack}", case.hardened(others), [attack])


@app.command()
def speed(folder: Path, tasks: list[str], messages: int = 500) -> None:
    """Compare processor time with and without the guard, taking the best of three passes."""

    def seconds(model: Classifier, texts: Sequence[str]) -> float:
        times = []
        for _ in range(3):
            began = time.process_time()
            model.probabilities(texts)
            times.append(time.process_time() - began)
        return min(times)

    for name in tasks:
        case = Case(folder, name, tuning=False)
        bare, guard = case.model("none"), case.model("guard")
        texts = [m.text for m in Random(0).sample(case.unseen, messages)]
        print(f"{name}: {seconds(guard, texts) / seconds(bare, texts):.1f} times the bare model's")
        honest = "\n".join(m.text for m in case.unseen if m.label == "ham")
        for size in (8_000, 80_000):
            took = [1e6 * seconds(model, [honest[:size]]) / size for model in (bare, guard)]
            print(f"  {size} honest characters: {took[0]:.2f} and {took[1]:.2f} microseconds each")


@app.command()
def generator(folder: Path, task: str, budget: int = 5000, messages: int = 100) -> None:
    """Train a fresh generator against the plain and the hardened model. It needs torch."""
    from attacker.api import run_audit
    from attacker.oracle.process import serving_oracle

    case = Case(folder, task, tuning=False)
    for remedy, file in (("none", case.plain_file()), ("harden", case.hardened_file(ATTACKS))):
        with serving_oracle(file) as url:
            run = folder / f"{task}-{remedy}-audit"
            summary = run_audit(
                url, case.known, run, budget, attacks=(), test_data=case.unseen, max_test=messages
            )
        print(f"{task}, {remedy}: the generator flips {summary.flip_rate}")


@app.command()
def transformer(folder: Path, messages: int = 100, known: int = 4000, steps: int = 600) -> None:
    """Fine-tune a small BERT on SMS for equally many steps with and without `dancin augment`."""
    case = Case(folder, "sms-tfidf", tuning=False)
    judge, some = Judge(case.unseen, messages), case.known[:known]
    for title, training in (("plain", some), ("augmented", case.augmented(some))):
        if not (stored := folder / f"transformer-{title}-{known}-{steps}.joblib").exists():
            joblib.dump(small_transformer(training, steps), stored)
        judge.report(f"transformer, {title}", joblib.load(stored))


if __name__ == "__main__":
    app()
