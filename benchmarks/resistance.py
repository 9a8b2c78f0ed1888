"""Rank six classifiers by resistance, and try `compare --no-worse` on changes of a known kind.

    python -m benchmarks.resistance table runs/resistance sms enron
    python -m benchmarks.resistance effort runs/resistance sms enron
    python -m benchmarks.resistance gate runs/resistance sms enron
    python -m benchmarks.resistance peer runs/resistance sms
    python -m benchmarks.resistance flips runs/resistance sms enron

Each scan is a whole `dancin scan` of unseen messages, against a served model. The models and the
runs stay in the folder, so that the commands share them.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from random import Random
from statistics import fmean, median

import joblib
import typer
from sklearn.model_selection import FixedThresholdClassifier

from attacker.api import run_scan
from attacker.audit.compare import compare_runs
from attacker.audit.record import read_record
from attacker.audit.resistance import least_changes
from attacker.audit.summary import Summary, summarize
from attacker.oracle.process import serving_oracle, train_oracle
from attacker.store.results_file import read_results, write_results
from attacker.text.edits import change_of
from benchmarks.harness.hardening_tasks import FEATURES, Case, logistic
from oracle_service.models.storage import load_classifier
from shared.messages import Message

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
MESSAGES, QUERIES_EACH = 100, 32
"""A scan attacks as many messages as it has about this many queries for."""
MODELS = ("tfidf", "chars", "nb", "transformer", "tfidf-hardened", "nb-hardened")
RETRAINED_SHARE, STARVED_SHARE, LAX_THRESHOLD = 0.97, 0.1, 0.9


@dataclass(frozen=True)
class Bench:
    """A model's name is its kind, and after a hyphen what was done to it."""

    folder: Path
    corpus: str

    def run(self, model: str, seed: int = 0, effort: int = 1) -> Path:
        """Return the folder of a finished scan."""
        run = self.folder / f"{self.corpus}-{model}-seed-{seed}-effort-{effort}"
        if not (run / "audit.json").exists() or not read_record(run).finished:
            budget, unseen = effort * MESSAGES * QUERIES_EACH, self._case("nb").unseen
            with serving_oracle(*self.served(model)) as url:
                run_scan(url, unseen, run, budget, max_test=MESSAGES, seed=seed)
        return run

    def summary(self, model: str, seed: int = 0, effort: int = 1) -> Summary:
        return summarize(read_record(self.run(model, seed, effort)))

    def served(self, model: str) -> list[str]:
        """Train the model if need be, and return what `dancin-oracle serve --model` takes."""
        kind, _, change = model.partition("-")
        case, file = self._case(kind), self.folder / f"{self.corpus}-{model}.joblib"
        if change in ("", "guarded"):
            return [case.plain_source(), *["--guard"] * bool(change)]
        if change == "hardened":
            return [str(case.hardened_file())]
        share = {"starved": STARVED_SHARE, "lax": 1}.get(change, RETRAINED_SHARE)
        known = Random(change).sample(case.known, int(share * len(case.known)))
        if change == "rehardened":
            train_oracle(known, file, "harden", "--base", case.plain_source())
        elif kind not in FEATURES:
            train_oracle(known, file, "train", "--model", kind)
        elif not file.exists():
            fitted = logistic(known, **FEATURES[kind])
            if change == "lax":
                fitted = FixedThresholdClassifier(fitted, threshold=LAX_THRESHOLD, pos_label="spam")
                fitted.fit([m.text for m in known], [m.label for m in known])
            joblib.dump(fitted, file)
        return [str(file)]

    def _case(self, kind: str) -> Case:
        return Case(self.folder, f"{self.corpus}-{kind}", tuning=False)


def _resistance(summary: Summary) -> float:
    assert summary.resistance is not None
    return summary.resistance.value


@app.command()
def table(folder: Path, corpora: list[str], seeds: int = 3) -> None:
    """Each model's resistance by seed, and its mean levels."""
    for corpus in corpora:
        for model in MODELS:
            found = [Bench(folder, corpus).summary(model, seed) for seed in range(seeds)]
            levels = zip(*(summary.levels.values() for summary in found), strict=True)
            cells = [
                ", ".join(f"{_resistance(summary):.3f}" for summary in found),
                *(f"{fmean(rate.value for rate in rates if rate):.0%}" for rates in levels),
            ]
            print(f"| {corpus} | {model} | {' | '.join(cells)} |", flush=True)


@app.command()
def effort(folder: Path, corpora: list[str]) -> None:
    """Resistance at the default effort, and with ten times the budget."""
    for corpus in corpora:
        for model in MODELS:
            usual, ample = (Bench(folder, corpus).summary(model, effort=n) for n in (1, 10))
            print(
                f"{corpus} {model}: {_resistance(usual):.3f}, and {_resistance(ample):.3f} with "
                f"{ample.queries:,} queries",
                flush=True,
            )


def _pairs(bench: Bench) -> Iterator[tuple[str, Path, Path]]:
    """Yield 10 pairs of seeds, 10 harmless retrainings and 10 weakenings, each under its kind."""
    for seed, models in ((1, MODELS), (2, MODELS[2:])):
        for model in models:
            yield "seeds", bench.run(model, seed - 1), bench.run(model, seed)
    retrained = [f"{kind}-again{n}" for n in range(3) for kind in MODELS[:3]]
    for model in retrained[:8]:
        yield "retrained", bench.run(model.partition("-")[0]), bench.run(model, 1)
    for kind in ("tfidf", "nb"):
        hardened = bench.run(f"{kind}-hardened")
        yield "retrained", hardened, bench.run(f"{kind}-rehardened", 1)
        for weaker in (kind, f"{kind}-guarded"):
            yield "weakened", hardened, bench.run(weaker, 1)
    yield "weakened", bench.run("chars"), bench.run("tfidf", 1)
    for model in ("tfidf-starved", "chars-starved", "nb-starved", "tfidf-lax", "chars-lax"):
        yield "weakened", bench.run(model.partition("-")[0]), bench.run(model, 1)


@app.command()
def gate(folder: Path, corpora: list[str]) -> None:
    """The decisions of `compare --no-worse`. The later run of a pair has another seed."""
    decisions: Counter[str] = Counter()
    for corpus in corpora:
        for kind, earlier, later in _pairs(Bench(folder, corpus)):
            found = compare_runs(earlier, later, no_worse=True)
            decisions[f"{kind} {found.gate.decision}"] += 1
            print(
                f"{kind}: {later.name}: {found.rows[0].change}. {found.gate.sentence}", flush=True
            )
    print(dict(sorted(decisions.items())))


@app.command()
def flips(folder: Path, corpora: list[str], longest: int = 1000) -> None:
    """Write each attack's flips of the six models, for `benchmarks.reading`.

    Those of `combined` against the hardened ones, which change most, get a file of their own.
    """
    for corpus in corpora:
        found = defaultdict(list)
        for model in MODELS:
            for row in read_results(Bench(folder, corpus).run(model)):
                if row.status == "flipped" and len(row.original) <= longest:
                    apart = row.attack == "combined" and "hardened" in model
                    found[f"{row.attack}{'-hardened' * apart}"].append(row)
        for attack, rows in found.items():
            write_results(folder / f"flips-{corpus}-{attack}.jsonl", rows)


@app.command()
def peer(folder: Path, corpora: list[str]) -> None:
    """The median least change beside DeepWordBug's, on the messages that both flip.

    It needs `textattack`, and NLTK's stop words.
    """
    from benchmarks.harness.deepwordbug import flips_of

    for corpus in corpora:
        bench = Bench(folder, corpus)
        for model in MODELS[:3]:
            ours = least_changes(read_results(bench.run(model)))
            messages = [Message(text, "spam") for text, change in ours.items() if 0 < change < 1]
            classifier = load_classifier(bench.served(model)[0])
            found = flips_of(classifier.classes, classifier.probabilities, messages)
            for cap in (QUERIES_EACH, None):
                theirs = {
                    text: min(changes)
                    for text, (flips, _) in found.items()
                    if (
                        changes := [
                            change_of(text, rewrite, len(text))
                            for rewrite, queries in flips.items()
                            if queries <= (cap or queries)
                        ]
                    )
                }
                both = f"{corpus} {model}, cap {cap}: both flip {len(theirs)} of {len(messages)}"
                if theirs:
                    own, other = median(map(ours.__getitem__, theirs)), median(theirs.values())
                    both += f", with {own:.3f} against {other:.3f} ({own / other:.2f} times)"
                print(both, flush=True)


if __name__ == "__main__":
    app()
