"""The figures of each attack and of each class."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean, median
from typing import get_args

from attacker.attacks import ATTACKS, GENERATOR, entry_of
from attacker.audit.rates import Rate, Tally, by_message, decided, flip_rate, rate_of
from attacker.audit.record import CleanVerdict, Trial
from attacker.audit.rejections import REJECTED
from attacker.audit.resistance import least_changes, share_through
from attacker.core.limits import Grade
from attacker.core.results import Result
from attacker.core.settings import Frozen
from attacker.text.edits import edit_size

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
    """The messages that no other attack flips, except by combining this one's edits."""
    max_queries: int
    mean_queries: float | None
    """The mean queries for a message up to its first flip, its first scoring included."""
    queries: float | None
    """The same, with a message's share of the surveys from which the attack has learned."""
    change: float | None
    """The median change of the flips."""
    least: int
    """The messages whose least change is by this attack."""
    edit_rate: float | None
    """The median share of a message's words that a flip edits."""
    characters: float | None
    """The median number of characters that a flip inserts, deletes or replaces."""
    by_queries: list[tuple[int, float]]
    """The share flipped within so many queries a message."""
    by_change: list[tuple[float, float]]
    """The share of all counted messages that this attack gets through with at most each change."""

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


def measure_attacks(trials: Mapping[str, Trial], surveyed: int) -> dict[str, MethodFigures]:
    """`surveyed` is the number of queries that the attacks without training have shared."""
    rows = [row for trial in trials.values() for row in trial.results]
    flips = {name: _flips(trial.results) for name, trial in trials.items()}
    single = [name for name in trials if not entry_of(name).combines]
    flippers = Counter(row.original for name in single for row in flips[name])
    smallest: dict[str, tuple[float, str]] = {}
    for name, found in flips.items():
        for row in found:
            if (change := row.change or 0) < smallest.get(row.original, (math.inf,))[0]:
                smallest[row.original] = change, name
    least, untried = Counter(name for _, name in smallest.values()), untried_rows(trials)
    counted = least_changes(rows)

    def measure(name: str, trial: Trial) -> MethodFigures:
        results, found = decided(trial.results), flips[name]
        costs = {row.original: row.queries_to_flip or row.queries for row in trial.results}
        to_flip = [costs[row.original] for row in found]
        mean = fmean(costs[row.original] for row in results) if results else None
        counts = range(1, trial.max_queries + 1) if results else ()
        grades = get_args(Grade) if any(row.grade for row in found) else ()
        changes = dict.fromkeys(counted, 1.0) | least_changes(trial.results)
        return MethodFigures(
            flip_rate=flip_rate(results),
            grades={grade: rate_of(row.grade == grade for row in results) for grade in grades},
            statuses=Counter(row.status for row in trial.results),
            untried=len(untried[name]),
            rejected=sum(row.detail == REJECTED for row in results),
            only=sum(flippers[row.original] == (name in single) for row in found),
            max_queries=trial.max_queries,
            mean_queries=mean,
            queries=mean and mean + (name != GENERATOR) * surveyed / len(trial.results),
            change=median(row.change or 0.0 for row in found) if found else None,
            least=least[name],
            edit_rate=median(row.edit_rate or 0.0 for row in found) if found else None,
            characters=median(map(characters_changed, found)) if found else None,
            by_queries=[(n, sum(cost <= n for cost in to_flip) / len(results)) for n in counts],
            by_change=share_through(changes.values()),
        )

    return {name: measure(name, trial) for name, trial in trials.items()}


def untried_rows(trials: Mapping[str, Trial]) -> dict[str, list[Result]]:
    """Return each attack's untried rows. `combined` need not improve on another's flip."""
    rows = (row for trial in trials.values() for row in trial.results)
    flipped = {row.original for row in rows if row.status == "flipped" or row.detail == REJECTED}
    combining = {name for name, entry in ATTACKS.items() if entry.combines}
    return {
        name: [
            r
            for r in trial.results
            if r.untried and not (name in combining and r.original in flipped)
        ]
        for name, trial in trials.items()
    }


def characters_changed(row: Result) -> int:
    return edit_size(row.as_read().edits)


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
