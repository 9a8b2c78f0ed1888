"""The reasons to distrust a comparison. Those that block keep `--no-worse` from passing."""

import math
from collections.abc import Callable, Iterator, Sequence
from operator import gt, ne
from typing import Any

from attacker.audit.checks import FEW_MESSAGES, Check
from attacker.audit.compared import Compared, paired
from attacker.audit.rates import rate_of
from attacker.audit.record import Record
from attacker.audit.settings import Thresholds
from attacker.audit.summary import summarize

FLOOR_CHARACTERS = 1
"""A message that flips with so few characters could hardly flip with less."""
AT_FLOOR = 0.5
"""With more than this share of its messages at the floor, a run can't show a weaker model."""

_Condition = tuple[str, bool, bool]
"""What two runs should share, whether they differ in it, and whether that blocks a pass."""
_Blocks = Callable[[Any, Any], bool]
_JUDGED_HERE = ("few_messages", "missing_attacks", "false_positives", "weak_class", "unsettled")
"""Checks of a single run whose question a comparison answers for itself."""


def comparison_checks(first: Compared, between: Sequence[Compared], last: Compared) -> list[Check]:
    """Return what was found. The runs `between` are only ranked, so they block nothing."""
    runs = [first, *between, last]
    found = [*_differences(first, last), *_checks_of_later_run(first, last)]
    found += [*_few_messages(first, last), *_floor(first, last)]
    for run in between:
        found += [check.model_copy(update={"blocks": False}) for check in _differences(first, run)]
    return [*found, *_unsettled(runs), *_rejections(runs)]


def _differences(first: Compared, second: Compared) -> Iterator[Check]:
    """Yield how the runs differ. A later run that was attacked less can't show it is no worse."""
    one, other = first.record, second.record
    attacks, later_attacks = first.findings.trials.keys(), second.findings.trials.keys()

    def compared(name: str, read: Callable[[Record], Any], blocks: _Blocks) -> _Condition:
        before, after = read(one), read(other)
        return name, before != after, blocks(before, after)

    conditions = [
        ("the held-out messages (give both the same data)", not paired(first, second), True),
        (
            "the attacks, so only those of both count towards resistance and what gets through",
            attacks != later_attacks,
            not attacks <= later_attacks,
        ),
        compared("--budget", lambda r: r.settings.budget, gt),
        compared("--max-queries", lambda r: r.settings.max_queries, gt),
        compared("--max-length", lambda r: r.settings.max_length or math.inf, gt),
        compared("--max-change", lambda r: r.settings.max_change or math.inf, gt),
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
            message = f"{first.name} and {second.name} are not comparable: they differ in {name}."
            yield Check(name="unlike_runs", message=message, blocks=blocks)


def _never(*_: object) -> bool:
    return False


def _generator_settings(record: Record) -> dict[str, Any]:
    return record.tested_settings | {"seed": None, "limits": None, "target_label": None}


def _own_checks(run: Compared, fail_above: float | None = None) -> list[Check]:
    """Return a run's checks at a gate on what gets through, whatever its own gate was."""
    gate = Thresholds(fail_above=fail_above).model_dump()
    gate |= {"gate": "any", "level": "any", "min_resistance": None}
    settings = run.record.settings.model_copy(update=gate)
    record = run.record.model_copy(update={"settings": settings, "rejections": []})
    return summarize(record.without_quotes()).checks


def _checks_of_later_run(first: Compared, later: Compared) -> Iterator[Check]:
    """Yield the checks that would block the later run at a gate set to the earlier run's rate."""
    through = rate_of(first.through().values())
    for check in _own_checks(later, through.high if through else None):
        if check.name not in _JUDGED_HERE and (check.blocks or check.name == "oracle_changed"):
            yield check.model_copy(update={"blocks": True})


def _few_messages(first: Compared, second: Compared) -> Iterator[Check]:
    one, other = first.changes.keys(), second.changes.keys()
    count = len(one & other) if paired(first, second) else min(len(one), len(other))
    if count < FEW_MESSAGES:
        message = f"{count} messages are too few to show a change. Test {FEW_MESSAGES} or more."
        yield Check(name="few_messages", message=message, blocks=True)


def _floor(*runs: Compared) -> Iterator[Check]:
    def at_floor(run: Compared) -> bool:
        lengths = {row.original: len(row.as_read().original) for row in run.rows}
        count = sum(
            change < 1 and round(change * lengths[text]) <= FLOOR_CHARACTERS
            for text, change in run.changes.items()
        )
        return count > AT_FLOOR * len(run.changes)

    if all(map(at_floor, runs)):
        message = (
            "In both runs most messages are misclassified or flip with one character, so a weaker "
            "model could not show. Harden the model (see dancin-oracle harden), or scan both "
            "again with --attacks that leave out the cheapest."
        )
        yield Check(name="at_floor", message=message, blocks=True)


def _unsettled(runs: Sequence[Compared]) -> Iterator[Check]:
    for run in runs:
        for check in _own_checks(run):
            if check.name == "unsettled":
                yield Check(name=check.name, message=f"{run.name}: {check.message}", blocks=False)


def _rejections(runs: Sequence[Compared]) -> Iterator[Check]:
    if counts := [f"{r.name} has {len(r.record.rejections)}" for r in runs if r.record.rejections]:
        message = (
            "Rejected flips count as flips here, so that a review can't decide a comparison: "
            f"{', '.join(counts)}."
        )
        yield Check(name="rejected_flips", message=message, blocks=False)
