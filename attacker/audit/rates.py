"""Shares with their counts and 95% intervals."""

import math
from collections.abc import Iterable

from attacker.frozen import Frozen
from attacker.results import Result

_Z = 1.959963984540054


def wilson(successes: int, total: int) -> tuple[float, float]:
    """The 95% Wilson score interval. With no trials, anything is possible."""
    if total == 0:
        return 0.0, 1.0
    centre = successes + _Z**2 / 2
    reach = _Z * math.sqrt(successes * (total - successes) / total + _Z**2 / 4)
    low, high = (centre - reach) / (total + _Z**2), (centre + reach) / (total + _Z**2)
    return (0.0 if successes == 0 else low), (1.0 if successes == total else high)


class Rate(Frozen):
    """`count` out of `total`, with its 95% interval."""

    count: int
    total: int
    value: float
    low: float
    high: float

    @property
    def interval(self) -> str:
        return f"{percent(self.low)} to {percent(self.high)}"

    def __str__(self) -> str:
        return f"{percent(self.value)} ({self.count} of {self.total}; {self.interval})"


def rate_of(outcomes: Iterable[bool]) -> Rate | None:
    """None, and never 0%, when there is nothing to count."""
    listed = list(outcomes)
    if not listed:
        return None
    count, total = sum(listed), len(listed)
    low, high = wilson(count, total)
    return Rate(count=count, total=total, value=count / total, low=low, high=high)


def decided(results: Iterable[Result]) -> list[Result]:
    """The results that enter a flip rate."""
    return [result for result in results if result.status in ("flipped", "held")]


def flip_rate(results: Iterable[Result]) -> Rate | None:
    return rate_of(result.status == "flipped" for result in decided(results))


class Difference(Frozen):
    """One rate minus another, with its 95% interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        return f"{100 * self.value:+.1f} points ({100 * self.low:+.1f} to {100 * self.high:+.1f})"


def difference(first: Rate, second: Rate) -> Difference:
    """`second` minus `first`, by Newcombe's hybrid score method for independent samples."""
    value = second.value - first.value
    return Difference(
        value=value,
        low=value - math.hypot(second.value - second.low, first.high - first.value),
        high=value + math.hypot(second.high - second.value, first.value - first.low),
    )


def percent(share: float) -> str:
    """To one decimal, without a trailing zero."""
    return f"{round(100 * share, 1):g}%"
