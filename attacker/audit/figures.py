"""The figures of each attack and of each class."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean, median
from typing import get_args

from rapidfuzz.distance import Levenshtein

from attacker.attacks import ATTACKS
from attacker.audit.rates import Rate, Tally, by_message, decided, flip_rate, rate_of
from attacker.audit.record import CleanVerdict, Trial
from attacker.audit.rejections import REJECTED
from attacker.core.limits import Grade
from attacker.core.results import Result
from attacker.core.settings import Frozen

_PAIRS_SHOWN = 12


class MethodFigures(Frozen):
    """The figures of one attack."""

    flip_rate: Rate | None
    grades: dict[Grade, Rate | None]
    """The flip rate's parts, if the attack grades its flips."""
    statuses: dict[str, int]
    untried: int
    """The messages that it was meant for, and of which no rewrite was scored."""
    rejected: int
    only: int
    """The messages that no other attack flips."""
    max_queries: int
    mean_queries: float | None
    """The mean queries for a message up to its first flip, its first scoring included."""
    edit_rate: float | None
    """The median share of a message's words that a flip edits."""
    characters: float | None
    """The median number of characters that a flip inserts, deletes or replaces."""
    by_queries: list[tuple[int, float]]
    """The share flipped within so many queries a message."""
    by_edit_rate: list[tuple[float, float]]
    """The share flipped with at most this share of the words edited."""

    @property
    def outcome(self) -> str:
        """The flip rate, or why there is none."""
        if self.flip_rate:
            return f"{self.flip_rate}{f', and {self.rejected} rejected' * bool(self.rejected)}"
        if "error" in self.statuses:
            return "no usable answer"
        return "not tried" if self.untried else "not needed"


class ClassFigures(Frozen):
    accuracy: Rate | None
    gets_through: Rate | None
    """None for a class that was not attacked."""


class Confusion(Frozen):
    """The messages of `label` that an attack, or the oracle alone, put into `verdict`."""

    label: str
    verdict: str
    rate: Rate


def measure_attacks(trials: Mapping[str, Trial]) -> dict[str, MethodFigures]:
    flippers = Counter(row.original for trial in trials.values() for row in _flips(trial.results))
    untried = untried_rows(trials)
    return {name: _measure(trial, flippers, len(untried[name])) for name, trial in trials.items()}


def untried_rows(trials: Mapping[str, Trial]) -> dict[str, list[Result]]:
    """Return each attack's untried rows. `combined` is not meant for messages that others flip."""
    flipped = {row.original for trial in trials.values() for row in _flips(trial.results)}
    combining = {name for name, entry in ATTACKS.items() if entry.combines}
    return {
        name: [
            r
            for r in trial.results
            if r.untried and not (name in combining and r.original in flipped)
        ]
        for name, trial in trials.items()
    }


def _measure(trial: Trial, flippers: Counter[str], untried: int) -> MethodFigures:
    results, flips = decided(trial.results), _flips(trial.results)
    costs = {row.original: row.queries_to_flip or row.queries for row in trial.results}
    to_flip = [costs[row.original] for row in flips]
    edit_rates = sorted(row.edit_rate or 0.0 for row in flips)
    counts = range(1, trial.max_queries + 1) if results else ()
    grades = get_args(Grade) if any(row.grade for row in flips) else ()
    return MethodFigures(
        flip_rate=flip_rate(results),
        grades={grade: rate_of(row.grade == grade for row in results) for grade in grades},
        statuses=Counter(row.status for row in trial.results),
        untried=untried,
        rejected=sum(row.detail == REJECTED for row in results),
        only=sum(flippers[row.original] == 1 for row in flips),
        max_queries=trial.max_queries,
        mean_queries=fmean(costs[row.original] for row in results) if results else None,
        edit_rate=median(edit_rates) if flips else None,
        characters=median(map(characters_changed, flips)) if flips else None,
        by_queries=[(n, sum(cost <= n for cost in to_flip) / len(results)) for n in counts],
        by_edit_rate=[*{rate: n / len(results) for n, rate in enumerate(edit_rates, 1)}.items()],
    )


def characters_changed(row: Result) -> int:
    return sum(Levenshtein.distance(edit.old, edit.new) for edit in row.as_read().edits)


def measure_classes(
    clean: Sequence[CleanVerdict], rows: Sequence[Result]
) -> dict[str, ClassFigures]:
    return {
        label: ClassFigures(
            accuracy=rate_of(c.verdict == label for c in clean if c.label == label),
            gets_through=Tally.of_all(row for row in rows if row.label == label).rate,
        )
        for label in sorted({c.label for c in clean})
    }


def confusions(rows: Sequence[Result]) -> list[Confusion]:
    """Return the pairs of classes that most messages cross, by the best score of another class."""
    crossed = defaultdict(set)
    for row in rows:
        scores = (row.scores_before if row.misclassified else row.scores_after) or {}
        if rivals := [name for name in scores if name != row.label]:
            crossed[row.label, max(rivals, key=scores.__getitem__)].add(row.original)
    labels = {text: group[0].label for text, group in by_message(rows).items()}
    pairs = sorted(crossed, key=lambda pair: (-len(crossed[pair]), pair))[:_PAIRS_SHOWN]
    return [
        Confusion(label=label, verdict=verdict, rate=rate)
        for label, verdict in pairs
        if (rate := rate_of(t in crossed[label, verdict] for t in labels if labels[t] == label))
    ]


def _flips(rows: Sequence[Result]) -> list[Result]:
    return [row for row in rows if row.status == "flipped"]
