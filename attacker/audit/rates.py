"""Count what became of the messages, as rates with 95% intervals, and compare two rates."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self, get_args

from attacker.core.results import Result
from attacker.core.settings import Frozen

Z_95 = 1.959963984540054
"""The half-width of a 95% interval, in standard deviations."""

Outcome = Literal["misclassified", "flipped", "error", "held", "untried", "refused"]
"""What became of a message, worst first. An error comes before `held`, as it may hide a flip."""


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
        """Apply a one-sided binomial test at 5%, with Bonferroni's correction for `among` rates."""
        from scipy.stats import binomtest  # Slow to import, and most scans never need it.

        return bool(binomtest(self.count, self.total, limit, "greater").pvalue < 0.05 / among)

    def __str__(self) -> str:
        return f"{percent(self.value)} ({self.count} of {self.total}; {self.interval})"


def percent(share: float) -> str:
    """Write a share to one decimal, without a trailing zero."""
    return f"{round(100 * share, 1):g}%"


def wilson(successes: int, total: int) -> tuple[float, float]:
    """Return the 95% Wilson score interval. With no trials, it is the whole range."""
    if total == 0:
        return 0.0, 1.0
    p, denominator = successes / total, 2 * (total + Z_95**2)
    centre = (2 * total * p + Z_95**2) / denominator
    half = Z_95 / denominator * math.sqrt(4 * total * p * (1 - p) + Z_95**2)
    return centre - half if successes else 0.0, centre + half if successes < total else 1.0


def rate_of(outcomes: Iterable[bool]) -> Rate | None:
    """Return the share that is true. With nothing to count it is None, and never 0%."""
    if not (listed := list(outcomes)):
        return None
    count, total = sum(listed), len(listed)
    low, high = wilson(count, total)
    return Rate(count=count, total=total, value=count / total, low=low, high=high)


def decided(results: Iterable[Result]) -> list[Result]:
    """Return the results that enter a flip rate."""
    return [result for result in results if result.status in ("flipped", "held")]


def flip_rate(results: Iterable[Result]) -> Rate | None:
    return rate_of(result.status == "flipped" for result in decided(results))


def by_message(rows: Iterable[Result]) -> dict[str, list[Result]]:
    """Group rows by their message's text. No text is tested twice."""
    grouped = defaultdict(list)
    for row in rows:
        grouped[row.original].append(row)
    return dict(grouped)


def outcome(row: Result) -> Outcome:
    if row.misclassified:
        return "misclassified"
    if row.original_refused:
        return "refused"
    if row.status == "flipped" or row.status == "error":
        return row.status
    return "held" if row.status == "held" and not row.untried else "untried"


@dataclass(frozen=True)
class Tally:
    """The outcomes of some messages. Summaries, replays and comparisons all count with this."""

    messages: Sequence[Sequence[Result]]
    """The rows of each message."""
    overall: bool
    """Whether the rate is of all that gets through, misclassified messages too, or of flips."""
    level: str = "any"
    """The kind of sender whose flips count."""

    @classmethod
    def of_flips(cls, rows: Iterable[Result]) -> Self:
        """Count one attack's flips."""
        return cls([[row] for row in rows], overall=False)

    @classmethod
    def of_all(cls, rows: Iterable[Result]) -> Self:
        """Count the messages that are misclassified, or that any attack flips."""
        return cls([*by_message(rows).values()], overall=True)

    @property
    def name(self) -> str:
        level = f" at the level {self.level!r}" * (self.level != "any")
        return f"the share that gets through{level}" if self.overall else "the flip rate"

    @cached_property
    def worst_rows(self) -> list[Result]:
        """For each message, the row that decides its outcome."""
        order = get_args(Outcome)
        return [min(rows, key=lambda row: order.index(outcome(row))) for rows in self.messages]

    @cached_property
    def counts(self) -> Counter[Outcome]:
        return Counter(map(outcome, self.worst_rows))

    def counted(self) -> Iterator[tuple[str, bool]]:
        """Yield the text of each message that enters the rate, and whether it got past."""
        for worst, rows in zip(self.worst_rows, self.messages, strict=True):
            if not self.overall:
                yield from ((row.original, row.status == "flipped") for row in decided([worst]))
            elif outcome(worst) in ("misclassified", "flipped"):
                yield worst.original, True
            elif "held" in map(outcome, rows):
                yield worst.original, False

    @cached_property
    def rate(self) -> Rate | None:
        return rate_of(got_past for _, got_past in self.counted())

    @property
    def misclassified(self) -> Rate | None:
        return rate_of(row.misclassified for row in self.worst_rows)

    @cached_property
    def by_class(self) -> dict[str, "Tally"]:
        groups = defaultdict(list)
        for rows in self.messages:
            groups[rows[0].label].append(rows)
        return {label: Tally(groups[label], self.overall) for label in sorted(groups)}

    @property
    def class_rates(self) -> dict[str, Rate]:
        """The rate of each class that has one, if several classes were attacked."""
        classes = self.by_class if len(self.by_class) > 1 else {}
        return {label: tally.rate for label, tally in classes.items() if tally.rate}

    def worst(self, *unknown: Outcome) -> float:
        """Return what the rate would be if every message with one of these outcomes had flipped."""
        against = self.counts["flipped"] + self.overall * self.counts["misclassified"]
        against += sum(self.counts[name] for name in unknown)
        return against / max(1, against + self.counts["held"] * ("held" not in unknown))


class Difference(Frozen):
    """One rate minus another, with its 95% interval."""

    value: float
    low: float
    high: float
    pairs: int | None = None
    """How many messages both rates were measured on. None if they are independent samples."""
    p_value: float | None = None
    """The result of the exact McNemar test, for pairs."""

    @property
    def significant(self) -> bool:
        return not self.low <= 0 <= self.high if self.p_value is None else self.p_value < 0.05

    def __str__(self) -> str:
        return f"{100 * self.value:+.1f} points ({100 * self.low:+.1f} to {100 * self.high:+.1f})"


def difference(first: Rate, second: Rate, correlation: float = 0.0) -> Difference:
    """Subtract `first` from `second`, by Newcombe's hybrid score method, which scipy lacks."""

    def combined(one: float, other: float) -> float:
        return math.sqrt(max(0.0, one**2 + other**2 - 2 * correlation * one * other))

    value = second.value - first.value
    return Difference(
        value=value,
        low=value - combined(second.value - second.low, first.high - first.value),
        high=value + combined(second.high - second.value, first.value - first.low),
    )


def paired_difference(pairs: Sequence[tuple[bool, bool]]) -> Difference | None:
    """Return the change from each pair's first outcome to its second, or None without pairs."""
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
    scale = math.sqrt((both + rose) * (both + fell) * (neither + rose) * (neither + fell))
    p_value = float(binomtest(rose, rose + fell).pvalue) if rose + fell else 1.0
    change = difference(first, second, agreement / scale if scale else 0.0)
    return change.model_copy(update={"pairs": len(pairs), "p_value": p_value})
