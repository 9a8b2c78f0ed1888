"""Any number of runs in the order of their resistance, measured on what they all share."""

from collections.abc import Sequence
from dataclasses import dataclass

from attacker.audit.compared import Compared, on_shared_attacks, paired
from attacker.audit.rates import Rate, rate_of
from attacker.audit.resistance import (
    Level,
    Resistance,
    measure_levels,
    resistance_of,
    share_through,
)
from attacker.audit.shift import shift


@dataclass(frozen=True)
class Ranked:
    name: str
    resistance: Resistance | None
    levels: dict[Level, Rate | None]
    by_change: list[tuple[float, float]]
    """The share that gets through with at most each change."""
    false_positives: Rate | None
    queries: int
    tied: bool
    """Whether it can't be told apart from the run above it."""


def rank(runs: Sequence[Compared]) -> list[Ranked]:
    """Put the most resistant run first, and one that measured nothing last."""
    runs, same = on_shared_attacks(runs), paired(*runs)
    if same and (counted := [set(run.changes) for run in runs if run.changes]):
        shared = set.intersection(*counted)
        runs = [run.with_messages(shared) for run in runs]
    runs.sort(key=lambda run: -r.value if (r := resistance_of(run.changes.values())) else 1)
    ranking = []
    for above, run in zip([None, *runs], runs, strict=False):
        changes, levels = run.changes.values(), measure_levels(run.rows, run.tried_blindly)
        ranking.append(
            Ranked(
                name=run.name,
                resistance=resistance_of(changes),
                levels=levels,
                by_change=share_through(changes),
                false_positives=rate_of(run.false_alarms().values()),
                queries=run.queries,
                tied=above is not None and _tied(above, run, same),
            )
        )
    return ranking


def _tied(upper: Compared, lower: Compared, same: bool) -> bool:
    """Test runs on the `same` messages as the gate does. Others tie if their intervals overlap."""
    if same and (step := shift(upper.changes, lower.changes)):
        return step.direction >= 0
    one, other = (resistance_of(run.changes.values()) for run in (upper, lower))
    return bool(one and other and one.low <= other.high)
