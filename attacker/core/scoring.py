"""What the rest of the attacker knows of the oracle: verdicts, and how far one is from a flip."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

NOISE = 1e-3
"""Batches of different shapes move a neural model's log-odds by less than this."""


@dataclass(frozen=True)
class Verdict:
    """The oracle's opinion of one text, whatever form it came in."""

    label: str
    """The top class. To ask whether a text is of a class, use `Goal.holds`."""
    scores: dict[str, float]
    """The numbers as the oracle gave them. A bare label reads `{label: 1.0}`."""
    evidence: dict[str, float]
    """A finite logit for each class, so that the difference of two is their log-odds."""
    unnamed: float = -math.inf
    """The logit of any class that the answer leaves out. It is finite if there may be one."""
    exact: bool = True
    """False if the log-odds are only a bound: a bare label, or a score rounded to 0 or 1."""
    independent: bool = False
    """Whether each class is scored alone. Its logit is then relative to its own threshold."""
    said: str | None = None
    """The label that came with a lone score. Later answers may change how that score is read."""

    def weight(self, label: str) -> float:
        """Return the logit of a class, whether or not the answer names it."""
        return self.evidence.get(label, self.unnamed)

    def says(self, label: str) -> bool:
        """Whether the text is of this class. With independent scores it may be of several."""
        return self.weight(label) > 0 if self.independent else self.label == label

    def is_like(self, other: "Verdict") -> bool:
        """Whether two answers agree but for rounding, in log-odds: 1e-30 is far from 1e-10."""
        if self.label != other.label or self.scores.keys() != other.scores.keys():
            return False
        margin = Goal(self.label).margin
        return self.scores == other.scores or abs(margin(self) - margin(other)) <= NOISE


@dataclass(frozen=True)
class Goal:
    """Move a message out of its class `label`, and into `target` if there is one."""

    label: str
    target: str | None = None
    also_blocked: tuple[str, ...] = ()
    """Other unwanted classes. Spam that is taken for phishing has not got through."""

    def holds(self, verdict: Verdict) -> bool:
        """Whether the verdict keeps the message in its class, or in another unwanted one."""
        blocked = not verdict.independent and verdict.label in self.also_blocked
        return blocked or verdict.says(self.label)

    def reached(self, verdict: Verdict) -> bool:
        return not self.holds(verdict) and (self.target is None or verdict.says(self.target))

    def margin(self, verdict: Verdict) -> float:
        """Return the log-odds against the goal, which are negative once the goal is reached."""
        if verdict.independent:
            own = verdict.weight(self.label)
            return own if self.target is None else max(own, -verdict.weight(self.target))
        side = (self.label, *self.also_blocked) if self.target is None else (self.target,)
        rivals = [value for name, value in verdict.evidence.items() if name not in side]
        lead = max(map(verdict.weight, side)) - max(rivals, default=verdict.unnamed)
        return lead if self.target is None else -lead


@dataclass(frozen=True)
class Answer:
    """A verdict, or the reason that there is none."""

    verdict: Verdict | None = None
    missing: Literal["error", "cap", "budget"] | None = None
    """The cause: no usable reply, the owner's cap, or the end of ours or the server's budget."""
    detail: str | None = None
    cached: bool = False
    refused: bool = False
    """Whether the error is that a healthy oracle does not take this text, as for its length."""


class Scorer(Protocol):
    """The oracle under a budget."""

    @property
    def remaining(self) -> int | None:
        """Queries left, or None without a budget. Zero once the server's own budget has ended."""

    def score(
        self,
        texts: Sequence[str],
        *,
        fresh: bool = False,
        owners: Sequence[str] | None = None,
        cap: int | None = None,
    ) -> list[Answer]:
        """Return an answer for each text, in order. What the budget can't cover is not sent.

        `fresh` bypasses the cache. Each query is booked to its text's owner, and no owner is
        booked more than `cap`, retries and earlier processes included. Raises `OracleError`
        when going on is pointless: a dead oracle, or refused credentials.
        """

    def spent_by(self, owner: str) -> int:
        """Count the queries booked to `owner`."""
