"""Rank scans or audits, and hold the last against the first, message by message."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import get_args

from attacker.attacks import ATTACKS, GENERATOR
from attacker.audit.checks import Check
from attacker.audit.comparable import comparison_checks
from attacker.audit.compared import SAME_MESSAGES, Compared, on_shared_attacks, paired
from attacker.audit.gate import Gate, decide
from attacker.audit.ranking import Ranked, rank
from attacker.audit.rates import Difference, Rate, difference, paired_difference, rate_of
from attacker.audit.resistance import Level, Resistance, resistance_of
from attacker.audit.shift import Shift, shift
from attacker.core.limits import Grade
from shared.classes import MAX_FILTER_CLASSES
from shared.errors import InputError

Outcomes = Mapping[str, bool]
"""Whether each message counts towards a rate's numerator, under a key that both runs share."""

THROUGH, FALSE_POSITIVES = "Gets through", "False positives"


@dataclass(frozen=True)
class Row:
    """One figure of the first run and of the last."""

    name: str
    first: Rate | Resistance | None
    second: Rate | Resistance | None
    change: Difference | Shift | None
    among: int = 1
    """How many rows of its kind are tested, for Bonferroni's correction."""

    @property
    def trend(self) -> int:
        """1 if the last run is clearly easier to fool by this figure, -1 if harder, or else 0."""
        change = self.change
        if isinstance(change, Shift):
            return -change.direction
        if not (change and change.significant and (change.p_value or 0) < 0.05 / self.among):
            return 0
        return 1 if change.value > 0 else -1

    @property
    def worse(self) -> bool:
        return self.trend > 0

    @property
    def cells(self) -> list[str]:
        return [str(cell or "not measured") for cell in (self.first, self.second, self.change)]


@dataclass(frozen=True)
class Comparison:
    """All the runs in `ranking`. The rest is about the last run against the first."""

    ranking: list[Ranked]
    names: tuple[str, str]
    sentence: str
    rows: list[Row]
    """Resistance comes first."""
    checks: list[Check]
    """Differences between the runs themselves, which could explain a change or hide one."""
    gate: Gate


def compare_runs(*given: Path | Compared, no_worse: bool = False) -> Comparison:
    if len(given) < 2:
        raise InputError(
            "A comparison takes two runs or more: the earliest first, the latest last."
        )
    runs = [run if isinstance(run, Compared) else Compared.read(run) for run in given]
    first, last = on_shared_attacks([runs[0], runs[-1]])
    resistance, rates = _resistance(first, last), [*_rates(first, last)]
    rows = {row.name: row for row in rates}
    generator = rows.get(_flip_rate_name(GENERATOR))
    shares = {"the share that gets through": rows[THROUGH]}
    if generator and generator.change:
        shares["the flip rate"] = generator
    for label in sorted(first.labels):
        if (row := rows.get(f"{THROUGH}: {label}")) and row.worse:
            shares = {f"the share of {label!r} that gets through": row} | shares
    gated = shares | {"the share of false positives": rows[FALSE_POSITIVES]}
    fell = "fell beyond chance" if resistance.worse else "did not clearly fall"
    conditions = [(resistance.worse, f"resistance {fell}")] + [
        (row.worse, f"{name} {'rose' if row.worse else 'did not rise'} beyond chance")
        for name, row in gated.items()
        if row.change
    ]
    leading = {"resistance": resistance}
    checks = comparison_checks(first, runs[1:-1], last)
    return Comparison(
        ranking=rank(runs),
        names=(first.name, last.name),
        sentence=_sentence(leading | shares if resistance.trend else shares | leading, last.name),
        rows=[resistance, *rates],
        checks=checks,
        gate=decide(conditions if no_worse else [], checks),
    )


def _resistance(first: Compared, second: Compared) -> Row:
    """Other messages have other lengths, so only paired runs can show a change."""
    one, other = (resistance_of(run.changes.values()) for run in (first, second))
    change = shift(first.changes, second.changes) if paired(first, second) else None
    return Row("Resistance", one, other, change)


def _rates(first: Compared, second: Compared) -> Iterator[Row]:
    same = paired(first, second)

    def row(name: str, outcomes: Callable[[Compared], Outcomes], paired: bool = same) -> Row:
        before, after = outcomes(first), outcomes(second)
        one, other = rate_of(before.values()), rate_of(after.values())
        if paired:
            change = paired_difference([(before[k], after[k]) for k in before if k in after])
        else:
            change = difference(one, other) if one and other else None
        return Row(name, one, other, change)

    for level in get_args(Level):
        name = THROUGH if level == "any" else f"{THROUGH}, {level}"
        yield row(name, partial(Compared.through, level=level))
    labels = sorted(first.labels & second.labels)
    for label in labels if len(labels) > 1 else ():  # A fall in one class may hide a rise.
        own = row(f"{THROUGH}: {label}", partial(Compared.through, label=label))
        own = replace(own, among=len(labels))
        if len(labels) <= MAX_FILTER_CLASSES or own.worse:
            yield own
    for name in first.findings.trials | second.findings.trials:
        yield row(_flip_rate_name(name), partial(Compared.flips, attack=name))
        if any(result.grade for run in (first, second) for result in run.results(name)):
            for grade in get_args(Grade):
                yield row(f"  graded {grade}", partial(Compared.flips, attack=name, grade=grade))
    yield row("Misclassified untouched", Compared.misclassified)
    # Each run scores as many clean messages as its attacks leave queries for.
    one, other = first.right().keys(), second.right().keys()
    aligned = len(one & other) >= SAME_MESSAGES * min(len(one), len(other))
    yield row("Clean accuracy", Compared.right, aligned)
    yield row(FALSE_POSITIVES, Compared.false_alarms, aligned)


def _flip_rate_name(attack: str) -> str:
    return f"Flip rate: {ATTACKS[attack].title.lower() if attack in ATTACKS else attack}"


def _sentence(headlines: Mapping[str, Row], later: str) -> str:
    """Give the verdict of the first row that shows a clear change."""
    changes = {name: row.change for name, row in headlines.items() if row.change}
    if not changes:
        return "These runs measured nothing that can be compared."
    if trend := next((row.trend for row in headlines.values() if row.trend), 0):
        verdict = f"{later} is {'harder' if trend < 0 else 'easier'} to fool"
    else:
        verdict = "These runs don't show that either is harder to fool"
    told = ", and ".join(f"{name} changes by {change}" for name, change in changes.items())
    pairs = next(iter(changes.values())).pairs
    return f"{verdict}: {told}." + (f" Paired on {pairs} messages." if pairs else "")
