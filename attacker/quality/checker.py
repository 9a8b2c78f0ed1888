"""Hold rewrites against the quality limits. One checker judges every generator alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Protocol

from attacker.quality.limits import Breach, Limits, Quality
from attacker.text.edits import Edits, apply_edits, edit_rate
from attacker.text.negation import count_negations
from attacker.text.passages import changed_passages
from attacker.text.protection import ProtectedSpans, built_in_matches

Pair = tuple[str, str]
"""A passage before and after."""


class Measure(Protocol):
    def __call__(self, pairs: Sequence[Pair], /) -> list[float]:
        """One number for each pair."""


@dataclass(frozen=True)
class QualityChecker:
    limits: Limits
    similarity: Measure
    """The judge's cosine."""
    perplexity_ratio: Measure | None = None
    contradiction: Measure | None = None

    def check(self, rewrites: Sequence[tuple[str, Edits]]) -> list[Quality]:
        """The quality of each `(original, edits)`."""
        limits = self.limits
        qualities = [self.check_rules(original, edits) for original, edits in rewrites]
        passages = [changed_passages(original, edits) for original, edits in rewrites]

        def run(
            measure: Measure,
            field: str,
            worst: Callable[[list[float]], float],
            passes: Callable[[float], bool],
            breach: Breach,
        ) -> None:
            alive = [i for i, quality in enumerate(qualities) if quality.breach is None]
            pairs = [pair for i in alive for pair in passages[i]]
            values = iter(measure(pairs) if pairs else ())
            for i in alive:
                value = worst(list(islice(values, len(passages[i]))))
                found: dict[str, Any] = {field: value}
                if limits.enabled and not passes(value):
                    found["breach"] = breach
                qualities[i] = replace(qualities[i], **found)

        run(
            self.similarity,
            "similarity",
            lambda values: min([1.0, *values]),
            lambda value: value >= limits.min_similarity,
            "similarity",
        )
        if limits.enabled and self.perplexity_ratio:
            run(
                self.perplexity_ratio,
                "perplexity_ratio",
                lambda values: max(values, default=1.0),
                lambda value: value <= limits.max_perplexity_ratio,
                "fluency",
            )
        if limits.enabled and self.contradiction:
            run(
                self.contradiction,
                "contradiction",
                lambda values: max(values, default=0.0),
                lambda value: value <= limits.max_contradiction,
                "contradiction",
            )
        return qualities

    def check_rules(self, original: str, edits: Edits) -> Quality:
        """The limits that need no model."""
        rewrite = apply_edits(original, edits)
        rate = edit_rate(original, rewrite)
        if not self.limits.enabled:
            return Quality(rate)
        if rate > self.limits.max_edit_rate:
            return Quality(rate, breach="edit_rate")
        if ProtectedSpans(original, self.limits.protect).touched_by(edits) or (
            built_in_matches(original) != built_in_matches(rewrite)
        ):
            return Quality(rate, breach="protected")
        if count_negations(original) != count_negations(rewrite):
            return Quality(rate, breach="negation")
        return Quality(rate)
