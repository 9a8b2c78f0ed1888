"""Check rewrites against the quality limits, in the same way for every generator."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from attacker.core.limits import Breach, Grade, Limits, Quality
from attacker.text.edits import Edits, apply_edits, edit_rate
from attacker.text.negation import count_negations
from attacker.text.passages import changed_passages
from attacker.text.protection import Facts, built_in_matches

Pair = tuple[str, str]
"""A passage before and after it was rewritten."""
Measure = Callable[[Sequence[Pair]], list[float]]
"""A model that returns one number for each pair."""


@dataclass(frozen=True)
class QualityChecker:
    limits: Limits
    similarity: Measure
    grader: Callable[[Sequence[tuple[str, Edits]]], list[tuple[Grade | None, float]]] | None = None
    """Gives each rewrite a grade, without which it breaks the limits, and the probability that
    it contradicts the original."""

    def check(self, rewrites: Sequence[tuple[str, Edits]]) -> list[Quality]:
        """Return the quality of each `(original, edits)`, as that of its worst passage.

        The cheapest checks come first, and a rewrite that fails one is spared the rest.
        """
        limits = self.limits
        qualities = [self.check_rules(*rewrite) for rewrite in rewrites]
        passages = [changed_passages(*rewrite) for rewrite in rewrites]

        def passing() -> list[int]:
            return [i for i, quality in enumerate(qualities) if quality.breach is None]

        def breach(name: Breach, passes: bool) -> Breach | None:
            return name if limits.enabled and not passes else None

        pairs = [pair for i in passing() for pair in passages[i]]
        similarities = iter(self.similarity(pairs) if pairs else ())
        for i in passing():
            worst = min(islice(similarities, len(passages[i])), default=1.0)
            found = breach("similarity", worst >= limits.min_similarity)
            qualities[i] = replace(qualities[i], similarity=worst, breach=found)
        if self.grader:
            grades = self.grader([rewrites[i] for i in passing()])
            for i, (grade, risk) in zip(passing(), grades, strict=True):
                found = breach("contradiction", risk <= limits.max_contradiction)
                found = found or breach("meaning", grade is not None)
                qualities[i] = replace(qualities[i], grade=grade, contradiction=risk, breach=found)
        return qualities

    def check_rules(self, original: str, edits: Edits) -> Quality:
        """Check the limits that need no model."""
        if not self.limits.enabled:
            return Quality()
        rewrite = apply_edits(original, edits)
        if min(edit_rate(original, rewrite), 1) > self.limits.max_edit_rate:
            return Quality(breach="edit_rate")
        if Facts(original, self.limits.protect).touched_by(edits) or (
            built_in_matches(original) != built_in_matches(rewrite)
        ):
            return Quality(breach="protected")
        # A grader judges meaning as a whole, so that "free" may become "at no charge".
        if self.grader is None and count_negations(original) != count_negations(rewrite):
            return Quality(breach="negation")
        return Quality()
