"""How much of a message has to change for it to get through, and what each kind of sender gets."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Literal, get_args

from attacker.audit.rates import Z_95, Rate, Tally, by_message, percent
from attacker.core.results import Result
from attacker.core.settings import Frozen

Level = Literal["untouched", "blind", "light", "any"]
LIGHT_CHANGE = 0.1
LEVEL_WORDS: dict[Level, str] = {
    "untouched": "as they are",
    "blind": "with one blind try, by a sender who knows nothing of the classifier",
    "light": "with a tenth of the text changed, or less",
    "any": "with any change that the attacks can make",
}
"""Each completes the sentence "So many messages get through"."""


class Resistance(Frozen):
    """The mean least change of `total` messages, with its 95% interval."""

    value: float
    low: float
    high: float
    total: int

    @property
    def interval(self) -> str:
        return f"{self.low:.{self._digits}f} to {self.high:.{self._digits}f}"

    @property
    def figure(self) -> str:
        return f"{self.value:.{self._digits}f}"

    @property
    def _digits(self) -> int:
        return 3 if self.value < LIGHT_CHANGE else 2

    @property
    def sentence(self) -> str:
        return (
            f"Resistance is {self.figure} (95% interval {self.interval}): on average, "
            f"{percent(self.value)} of a message has to change before it gets through."
        )

    def __str__(self) -> str:
        return f"{self.figure} ({self.interval})"


def least_changes(rows: Sequence[Result]) -> dict[str, float]:
    """Return the least change of each message that counts towards what gets through, by its text.

    It is 0 for a misclassified message, and 1 if nothing flips it with less.
    """
    messages = by_message(rows)
    return {text: min(map(_change, messages[text])) for text, _ in Tally.of_all(rows).counted()}


def _change(row: Result) -> float:
    if row.status == "flipped" and row.change is not None:
        return min(1.0, row.change)
    return 0.0 if row.misclassified else 1.0


def resistance_of(changes: Collection[float]) -> Resistance | None:
    """Average the least changes. With none it is None.

    The interval is Agresti and Coull's, extended to values between 0 and 1: about two more
    messages are assumed at either end, so that a few equal values don't make it narrow.
    """
    if not changes:
        return None
    value, extra = fmean(changes), Z_95**2 / 2
    count = len(changes) + 2 * extra
    centre = (sum(changes) + extra) / count
    variance = (sum(change**2 for change in changes) + extra) / count - centre**2
    half = Z_95 * math.sqrt(variance / count)
    low, high = min(value, centre - half), max(value, centre + half)
    return Resistance(value=value, low=max(0, low), high=min(1, high), total=len(changes))


def share_through(changes: Collection[float]) -> list[tuple[float, float]]:
    """Return the share of the messages that get through with each change or less, from 0 to 1."""
    steps = {0.0: 0} | {change: n for n, change in enumerate(sorted(changes), 1) if change < 1}
    steps[1.0] = max(steps.values())
    return [(change, count / len(changes)) for change, count in steps.items() if changes]


def tally_at(level: Level, rows: Sequence[Result]) -> Tally:
    """Count what gets through, with the flips that are beyond this level's sender as held."""
    recipes = Counter(row.attack for row in rows if row.flipped_blindly)
    best = max(recipes, key=recipes.__getitem__, default=None)

    def allows(row: Result) -> bool:
        if level == "blind":
            return row.flipped_blindly and row.attack == best
        return level == "any" or (level == "light" and _change(row) <= LIGHT_CHANGE)

    held = {"status": "held"}
    kept = (r if r.status != "flipped" or allows(r) else r.model_copy(update=held) for r in rows)
    return replace(Tally.of_all(kept), level=level)


def measure_levels(rows: Sequence[Result], tried_blindly: bool) -> dict[Level, Rate | None]:
    """Return each level's rate. That of `blind` is None if no recipe was tried on every message."""
    return {
        level: tally_at(level, rows).rate if level != "blind" or tried_blindly else None
        for level in get_args(Level)
    }
