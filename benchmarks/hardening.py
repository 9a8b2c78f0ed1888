"""Harden a classifier, then scan it afresh on messages that neither it nor hardening has seen.

    python -m benchmarks.hardening rates runs/hardening sms-tfidf sms-nb sms-transformer enron-tfidf
    python -m benchmarks.hardening rates runs/hardening sms-tfidf --remedies left-out,unmasked
    python -m benchmarks.hardening speed runs/hardening sms-tfidf enron-tfidf
    python -m benchmarks.hardening generator runs/hardening sms-tfidf
    python -m benchmarks.hardening transformer runs/hardening

The scan is the suite of `dancin scan`, with the classifier in this process. `--tuning` cuts the
known messages in two, and leaves the unseen ones alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from time import process_time
from timeit import repeat

import joblib
import numpy as np
import typer

from attacker.attacks import choose_attacks
from attacker.audit.resistance import measure_levels
from benchmarks.harness.hardening_tasks import FOREIGN, Case, small_transformer
from benchmarks.harness.scan_tasks import HONEST, LocalOracle, Task
from benchmarks.scan import scan
from oracle_service.guards.estimators import GuardedClassifier
from oracle_service.hardening.calibration import LONG_CHARS
from oracle_service.hardening.validation import run_together
from oracle_service.models.base import Classifier, Floats, evidence_of, softmax
from shared.copies import COMBINED, WITH_NUMBERS
from shared.messages import Message

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
MAX_QUERIES, QUERIES_EACH = 10, 32


@dataclass
class Unmasked:
    """A hardened filter that always shows its stricter score, which helps an attack's search."""

    hardened: GuardedClassifier
    classes: list[str]

    def probabilities(self, texts: Sequence[str]) -> Floats:
        assert self.hardened.backstop
        ham, spam = evidence_of(self.hardened.predict_proba(texts)).T
        return softmax(
            np.outer(np.maximum(spam - ham, self.hardened.backstop.leads(texts)), [0, 1])
        )


@dataclass(frozen=True)
class Judge:
    messages: Sequence[Message]
    count: int

    def report(self, title: str, model: Classifier, attacks: Sequence[str] | None = None) -> None:
        """Scan `model` and print its figures. A message that it misclassifies gets through too."""

        def classify(texts: Sequence[str]) -> list[dict[str, float]]:
            rows = model.probabilities(texts).tolist()
            return [dict(zip(model.classes, row, strict=True)) for row in rows]

        spam = list(dict.fromkeys(m for m in self.messages if m.label == "spam"))
        honest = [m for m in self.messages if m.label != "spam"]
        task = Task(classify, Random(0).sample(spam, min(self.count, len(spam))), honest[:HONEST])
        oracle = LocalOracle(classify, QUERIES_EACH * len(task.attacked))
        rows, _ = scan(task, oracle, choose_attacks(attacks), MAX_QUERIES)
        levels = measure_levels([row for found in rows.values() for row in found], True)
        rates = (
            f"{name} {r.value:.1%} ({r.low:.0%}–{r.high:.0%})" for name, r in levels.items() if r
        )
        print(f"\n{title}, {len(task.attacked)} messages: {', '.join(rates)}")
        flips = (
            f"{name} {sum(r.status == 'flipped' for r in found)}" for name, found in rows.items()
        )
        print(f"  flips: {', '.join(flips)}", flush=True)
        if attacks is None:
            self._print_verdicts(model)

    def _print_verdicts(self, model: Classifier) -> None:
        spam = [m.text for m in self.messages if m.label == "spam"]
        honest = [m.text for m in self.messages if m.label != "spam"]
        groups = {
            "spam": spam,
            "short": [text for text in honest if len(text) < LONG_CHARS],
            "long": [
                *run_together(honest, LONG_CHARS),
                *(t for t in honest if len(t) >= LONG_CHARS),
            ],
            "foreign": FOREIGN,
        }
        for name, texts in groups.items():
            blocked = model.probabilities(texts).argmax(axis=1) == model.classes.index("spam")
            print(f"  blocks {blocked.sum()} of {len(texts)} {name}")
        if isinstance(hardened := getattr(model, "estimator", None), GuardedClassifier):
            print(f"  proves {hardened.proved(spam).mean():.1%} of the spam", flush=True)


@app.command()
def rates(
    folder: Path,
    tasks: list[str],
    remedies: str = "none,guard,augment,harden",
    messages: int = 200,
    tuning: bool = False,
) -> None:
    """A task is sms or enron, with -tfidf, -nb or -transformer. The remedy left-out hardens once
    without each attack's copies, and scans with that attack."""
    for name in tasks:
        case = Case(folder, name, tuning)
        judge = Judge(case.unseen, messages)
        for remedy in remedies.split(","):
            if remedy == "left-out":
                for attack in (each for each in WITH_NUMBERS if each != COMBINED):
                    judge.report(f"{name}, without {attack}", case.hardened(attack), [attack])
            elif remedy == "unmasked":
                unmasked = Unmasked(joblib.load(case.hardened_file()), ["ham", "spam"])
                judge.report(f"{name}, {remedy}", unmasked)
            else:
                judge.report(f"{name}, {remedy}", case.model(remedy))


@app.command()
def speed(folder: Path, tasks: list[str], messages: int = 500) -> None:
    """Compare each remedy's processor time with the bare model's, at the best of five passes."""

    def seconds(model: Classifier, calls: Sequence[Sequence[str]]) -> float:
        passes = repeat(lambda: [*map(model.probabilities, calls)], timer=process_time, number=1)
        return min(passes)

    for name in tasks:
        case = Case(folder, name, tuning=False)
        bare, *others = map(case.model, remedies := ["none", "guard", "harden"])
        texts = [m.text for m in Random(0).sample(case.unseen, messages)]
        honest = "\n".join(m.text for m in case.unseen if m.label == "ham") * 9
        loads = {"a batch": [texts], "one at a time": [[text] for text in texts[:100]]}
        loads |= {f"{size:,} characters": [[honest[:size]]] for size in (8_000, 80_000, 800_000)}
        for load, calls in loads.items():
            own, *times = (seconds(model, calls) for model in (bare, *others))
            ratios = (f"{r} {t / own:.1f} times" for r, t in zip(remedies[1:], times, strict=True))
            print(f"{name}, {load}: {', '.join(ratios)}; hardened {1000 * times[-1]:.1f} ms")


@app.command()
def generator(
    folder: Path, task: str, remedies: str = "none,harden", budget: int = 5000, messages: int = 60
) -> None:
    """Train a fresh generator against the plain or the hardened model. It needs torch."""
    from attacker.api import run_audit
    from attacker.oracle.process import serving_oracle

    case = Case(folder, task, tuning=False)
    for remedy in remedies.split(","):
        with serving_oracle(
            case.hardened_file() if remedy == "harden" else case.plain_source()
        ) as url:
            run = folder / f"{task}-{remedy}-audit"
            summary = run_audit(
                url, case.known, run, budget, attacks=(), test_data=case.unseen, max_test=messages
            )
        print(f"{task}, {remedy}: the generator flips {summary.flip_rate}", flush=True)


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
