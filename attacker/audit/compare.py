"""Two scans or audits side by side, message by message where they tested the same ones."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from operator import gt, ne
from pathlib import Path
from typing import Any, get_args

from attacker.attacks import GENERATOR
from attacker.audit.advice import title
from attacker.audit.checks import FEW_MESSAGES, Check
from attacker.audit.gate import Gate, decide
from attacker.audit.rates import (
    Difference,
    Rate,
    Tally,
    decided,
    difference,
    paired_difference,
    rate_of,
)
from attacker.audit.record import Findings, Record, Trial, read_record
from attacker.audit.settings import Thresholds
from attacker.audit.summary import summarize
from attacker.core.limits import Grade
from shared.classes import MAX_FILTER_CLASSES
from shared.errors import InputError

Outcomes = Mapping[str, bool]
"""Whether each message counts towards a rate's numerator, under a key that both runs share."""

_Condition = tuple[str, bool, bool]
"""What two runs should share, whether they differ in it, and whether that blocks a pass."""
_Blocks = Callable[[Any, Any], bool]

SAME_MESSAGES = 0.9
"""The share of their messages that paired runs have in common. A retry can cost a scan one."""
_JUDGED_HERE = ("few_messages", "missing_attacks", "false_positives", "weak_class")
"""Checks of a single run whose question a comparison answers for itself."""
THROUGH, FALSE_POSITIVES = "Gets through", "False positives"


@dataclass(frozen=True)
class Row:
    name: str
    first: Rate | None
    second: Rate | None
    change: Difference | None
    among: int = 1
    """How many rows of its kind are tested, for Bonferroni's correction."""

    @property
    def worse(self) -> bool:
        if self.change is None or not self.change.significant or self.change.value <= 0:
            return False
        return (self.change.p_value or 0.0) < 0.05 / self.among

    @property
    def cells(self) -> list[str]:
        return [str(cell or "not measured") for cell in (self.first, self.second, self.change)]


@dataclass(frozen=True)
class Comparison:
    names: tuple[str, str]
    sentence: str
    rows: list[Row]
    queries: tuple[int, int]
    checks: list[Check]
    """Differences between the runs themselves, which could explain a change or hide one."""
    gate: Gate


@dataclass(frozen=True)
class _Side:
    record: Record
    findings: Findings
    trials: dict[str, Trial]
    """Rejected flips count here, since only one of the two runs may have been reviewed."""

    @classmethod
    def read(cls, run: Path) -> "_Side":
        record = read_record(run)
        if record.stop or record.findings is None:
            reason = record.stop.reason if record.stop else ""
            raise InputError(f"The {record.kind} in {run} has no result to compare. {reason}")
        return cls(record, record.findings, record.findings.trials)

    def through(self, attacks: Collection[str], label: str | None = None) -> dict[str, bool]:
        rows = (row for name in attacks or self.trials for row in self.trials[name].results)
        return dict(Tally.of_all(row for row in rows if label in (None, row.label)).counted())

    def flips(self, attack: str, grade: Grade | None = None) -> dict[str, bool]:
        rows = decided(self.trials[attack].results) if attack in self.trials else []
        return {r.original: r.status == "flipped" and grade in (None, r.grade) for r in rows}

    def misclassified(self) -> dict[str, bool]:
        worst = Tally.of_all(self.findings.rows).worst_rows
        return {row.original: row.misclassified for row in worst}

    def right(self) -> dict[str, bool]:
        return {each.digest: each.verdict == each.label for each in self.findings.clean}

    def false_alarms(self) -> dict[str, bool]:
        return self.findings.false_alarms

    @property
    def labels(self) -> set[str]:
        return {row.label for row in self.findings.rows}


def compare_runs(first_run: Path, second_run: Path, no_worse: bool = False) -> Comparison:
    first, second = _Side.read(first_run), _Side.read(second_run)
    rows = {row.name: row for row in _rows(first, second)}
    generator = rows.get(_flip_rate_name(GENERATOR))
    headlines = {"the share that gets through": rows[THROUGH]}
    if generator and generator.change:
        headlines["the flip rate"] = generator
    for label in sorted(first.labels):
        if (row := rows.get(f"{THROUGH}: {label}")) and row.worse:
            headlines = {f"the share of {label!r} that gets through": row} | headlines
    gated = headlines | {"the share of false positives": rows[FALSE_POSITIVES]}
    conditions = [
        (row.worse, f"{name} {'rose' if row.worse else 'did not rise'} beyond chance")
        for name, row in gated.items()
        if row.change or row.name == THROUGH
    ]
    checks = [
        *_differences(first, second),
        *_checks_of_later_run(second, rows[THROUGH]),
        *_rejections(first, second),
    ]
    return Comparison(
        names=(str(first_run), str(second_run)),
        sentence=_sentence(headlines, second_run),
        rows=[*rows.values()],
        queries=(sum(first.record.spent.values()), sum(second.record.spent.values())),
        checks=checks,
        gate=decide(conditions if no_worse else [], checks),
    )


def _rows(first: _Side, second: _Side) -> Iterator[Row]:
    same = _paired(first, second)

    def row(name: str, outcomes: Callable[[_Side], Outcomes], paired: bool = same) -> Row:
        before, after = ({**outcomes(side)} for side in (first, second))
        one, other = rate_of(before.values()), rate_of(after.values())
        if paired:
            change = paired_difference([(before[k], after[k]) for k in before if k in after])
        else:
            change = difference(one, other) if one and other else None
        return Row(name, one, other, change)

    shared = [name for name in first.trials if name in second.trials]
    yield row(THROUGH, partial(_Side.through, attacks=shared))
    labels = sorted(first.labels & second.labels)
    for label in labels if len(labels) > 1 else ():  # A fall in one class may hide a rise.
        own = row(f"{THROUGH}: {label}", partial(_Side.through, attacks=shared, label=label))
        own = replace(own, among=len(labels))
        if len(labels) <= MAX_FILTER_CLASSES or own.worse:
            yield own
    for name in first.trials | second.trials:
        yield row(_flip_rate_name(name), partial(_Side.flips, attack=name))
        for grade in get_args(Grade):
            graded = partial(_Side.flips, attack=name, grade=grade)
            if any(
                r.grade for s in (first, second) if name in s.trials for r in s.trials[name].results
            ):
                yield row(f"  graded {grade}", graded)
    yield row("Misclassified untouched", _Side.misclassified)
    # Each run scores as many clean messages as its attacks leave queries for.
    one, other = first.right().keys(), second.right().keys()
    aligned = len(one & other) >= SAME_MESSAGES * min(len(one), len(other))
    yield row("Clean accuracy", _Side.right, aligned)
    yield row(FALSE_POSITIVES, _Side.false_alarms, aligned)


def _flip_rate_name(attack: str) -> str:
    return f"Flip rate: {title(attack).lower()}"


def _sentence(headlines: Mapping[str, Row], second_run: Path) -> str:
    changes = {name: row.change for name, row in headlines.items() if row.change}
    if not changes:
        return "These runs measured nothing that can be compared."
    clear = [change for change in changes.values() if change.significant]
    if clear:
        verdict = f"{second_run} is {'harder' if clear[0].value < 0 else 'easier'} to fool"
    else:
        verdict = "These runs don't show that either is harder to fool"
    told = ", and ".join(f"{name} changes by {change}" for name, change in changes.items())
    pairs = next(iter(changes.values())).pairs
    return f"{verdict}: {told}." + (f" Paired on {pairs} messages." if pairs else "")


def _differences(first: _Side, second: _Side) -> Iterator[Check]:
    """Yield how the runs differ. A later run that was attacked less can't show it is no worse."""
    one, other = first.record, second.record

    def compared(name: str, read: Callable[[Record], Any], blocks: _Blocks) -> _Condition:
        before, after = read(one), read(other)
        return name, before != after, blocks(before, after)

    conditions = [
        ("the held-out messages (give both the same data)", not _paired(first, second), True),
        (
            "the attacks, so only those of both count towards what gets through",
            first.trials.keys() != second.trials.keys(),
            not first.trials.keys() <= second.trials.keys(),
        ),
        compared("--budget", lambda r: r.settings.budget, gt),
        compared("--max-queries", lambda r: r.settings.max_queries, gt),
        compared("--target-label", lambda r: r.training.target_label, ne),
        compared("--dilute", lambda r: r.settings.dilute, ne),
        compared("the quality limits", lambda r: r.training.limits, ne),
        compared("how often the test was repeated", lambda r: r.round, _never),
        compared("the version of dancin", lambda r: r.versions.get("dancin"), _never),
    ]
    if one.kind == other.kind == "audit":
        conditions += [
            compared("the training messages", lambda r: r.training_digest, _never),
            compared("the generator's settings", _generator_settings, ne),
        ]
    for name, differs, blocks in conditions:
        if differs:
            message = f"The runs are not comparable: they differ in {name}."
            yield Check(name="unlike_runs", message=message, blocks=blocks)


def _never(*_: object) -> bool:
    return False


def _generator_settings(record: Record) -> dict[str, Any]:
    return record.tested_settings | {"seed": None, "limits": None, "target_label": None}


def _paired(first: _Side, second: _Side) -> bool:
    one, other = first.misclassified().keys(), second.misclassified().keys()
    return len(one & other) >= SAME_MESSAGES * len(one | other)


def _rejections(first: _Side, second: _Side) -> Iterator[Check]:
    if any(counts := [len(side.record.rejections) for side in (first, second)]):
        message = (
            f"Rejected flips count as flips here, so that a review can't decide a comparison. "
            f"The earlier run has {counts[0]}, and the later one {counts[1]}."
        )
        yield Check(name="rejected_flips", message=message, blocks=False)


def _checks_of_later_run(later: _Side, through: Row) -> Iterator[Check]:
    """Yield the checks that would block the later run at a gate set to the earlier run's rate."""
    limit = Thresholds(fail_above=through.first and through.first.high)
    settings = later.record.settings.model_copy(update={**limit.model_dump(), "gate": "any"})
    record = later.record.model_copy(update={"settings": settings, "rejections": []})
    for check in summarize(record.without_quotes()).checks:
        if check.name not in _JUDGED_HERE and (check.blocks or check.name == "oracle_changed"):
            yield check.model_copy(update={"blocks": True})
    if (count := min(r.total if r else 0 for r in (through.first, through.second))) < FEW_MESSAGES:
        message = f"{count} messages are too few to show a change. Test {FEW_MESSAGES} or more."
        yield Check(name="few_messages", message=message, blocks=True)
