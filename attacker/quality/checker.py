"""Hold rewrites against the quality limits. One checker judges every generator alike."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple, Protocol

from attacker.core.limits import Breach, Grade, Limits, Quality
from attacker.text.edits import Edits, apply_edits, edit_rate
from attacker.text.negation import count_negations
from attacker.text.passages import changed_passages
from attacker.text.protection import Facts, built_in_matches

Pair = tuple[str, str]
"""A passage before and after."""


class Measure(Protocol):
    def __call__(self, pairs: Sequence[Pair], /) -> list[float]:
        """One number for each pair."""


class _Check(NamedTuple):
    breach: Breach
    field: str
    measure: Measure
    worst: Callable[..., float]
    """`min` for a lower limit, and `max` for an upper one."""
    limit: float
    unchanged: float
    """The value for a text with no edits."""


@dataclass(frozen=True)
class QualityChecker:
    limits: Limits
    similarity: Measure
    """The judge's cosine."""
    contradiction: Measure | None = None
    grader: Callable[[Sequence[tuple[str, Edits]]], list[Grade | None]] | None = None
    """Judges meaning as a whole, so that "free" may become "at no charge". No grade is a breach."""

    def check(self, rewrites: Sequence[tuple[str, Edits]]) -> list[Quality]:
        """The quality of each `(original, edits)`."""
        qualities = [self.check_rules(original, edits) for original, edits in rewrites]
        passages = [changed_passages(original, edits) for original, edits in rewrites]
        for check in self._checks():
            alive = [i for i, quality in enumerate(qualities) if quality.breach is None]
            pairs = [pair for i in alive for pair in passages[i]]
            values = iter(check.measure(pairs) if pairs else ())
            for i in alive:
                value = check.worst(islice(values, len(passages[i])), default=check.unchanged)
                passes = not self.limits.enabled or check.worst(value, check.limit) == check.limit
                found: dict[str, Any] = {
                    check.field: value,
                    "breach": None if passes else check.breach,
                }
                qualities[i] = replace(qualities[i], **found)
        if self.grader is not None:
            alive = [i for i, quality in enumerate(qualities) if quality.breach is None]
            for i, grade in zip(alive, self.grader([rewrites[i] for i in alive]), strict=True):
                passes = grade is not None or not self.limits.enabled
                qualities[i] = replace(
                    qualities[i], grade=grade, breach=None if passes else "meaning"
                )
        return qualities

    def _checks(self) -> Iterator[_Check]:
        """Cheapest first. Without limits, similarity is still reported."""
        limits = self.limits
        yield _Check("similarity", "similarity", self.similarity, min, limits.min_similarity, 1.0)
        if not limits.enabled:
            return
        if measure := self.contradiction:
            yield _Check(
                "contradiction", "contradiction", measure, max, limits.max_contradiction, 0.0
            )

    def check_rules(self, original: str, edits: Edits) -> Quality:
        """The limits that need no model."""
        rewrite = apply_edits(original, edits)
        rate = edit_rate(original, rewrite)
        if not self.limits.enabled:
            return Quality(rate)
        if min(rate, 1) > self.limits.max_edit_rate:
            return Quality(rate, breach="edit_rate")
        if Facts(original, self.limits.protect).touched_by(edits) or (
            built_in_matches(original) != built_in_matches(rewrite)
        ):
            return Quality(rate, breach="protected")
        if self.grader is None and count_negations(original) != count_negations(rewrite):
            return Quality(rate, breach="negation")
        return Quality(rate)
