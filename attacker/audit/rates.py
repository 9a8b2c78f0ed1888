"""Shares with their counts and 95% intervals."""

import math
from collections.abc import Iterable, Sequence

from attacker.core.results import Result
from attacker.core.settings import Frozen


def wilson(successes: int, total: int) -> tuple[float, float]:
    """The 95% Wilson score interval. With no trials, anything is possible."""
    if total == 0:
        return 0.0, 1.0
    from scipy.stats import binomtest  # Slow to import, and `--help` has no need of it.

    low, high = binomtest(successes, total).proportion_ci(method="wilson")
    return float(low), float(high)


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

    def clearly_above(self, limit: float, among: int) -> bool:
        """Whether it exceeds `limit` beyond chance, as one of `among` rates that are looked at.

        This is a one-sided binomial test at 5%, with Bonferroni's correction.
        """
        from scipy.stats import binomtest

        return bool(binomtest(self.count, self.total, limit, "greater").pvalue < 0.05 / among)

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
    pairs: int | None = None
    """How many messages both rates were measured on. None if they are independent samples."""
    p_value: float | None = None
    """Of the exact McNemar test, for pairs."""

    @property
    def significant(self) -> bool:
        if self.p_value is None:
            return not self.low <= 0 <= self.high
        return self.p_value < 0.05

    def __str__(self) -> str:
        return f"{100 * self.value:+.1f} points ({100 * self.low:+.1f} to {100 * self.high:+.1f})"


def difference(first: Rate, second: Rate, correlation: float = 0.0) -> Difference:
    """`second` minus `first`, by Newcombe's hybrid score method, which scipy lacks."""

    def reach(one: float, other: float) -> float:
        return math.sqrt(max(0.0, one**2 + other**2 - 2 * correlation * one * other))

    value = second.value - first.value
    return Difference(
        value=value,
        low=value - reach(second.value - second.low, first.high - first.value),
        high=value + reach(second.high - second.value, first.value - first.low),
    )


def paired_difference(pairs: Sequence[tuple[bool, bool]]) -> Difference | None:
    """The change from each pair's first outcome to its second. None without pairs."""
    from scipy.stats import binomtest

    first, second = rate_of(a for a, _ in pairs), rate_of(b for _, b in pairs)
    if first is None or second is None:
        return None
    both, rose, fell, neither = map(
        pairs.count, [(True, True), (False, True), (True, False), (False, False)]
    )
    # The phi coefficient, less a correction for continuity that keeps small samples cautious.
    agreement: float = both * neither - rose * fell
    agreement = min(agreement, max(0, agreement - len(pairs) / 2))
    spread = math.sqrt((both + rose) * (both + fell) * (neither + rose) * (neither + fell))
    p_value = float(binomtest(rose, rose + fell).pvalue) if rose + fell else 1.0
    change = difference(first, second, agreement / spread if spread else 0.0)
    return change.model_copy(update={"pairs": len(pairs), "p_value": p_value})


def percent(share: float) -> str:
    """To one decimal, without a trailing zero."""
    return f"{round(100 * share, 1):g}%"
