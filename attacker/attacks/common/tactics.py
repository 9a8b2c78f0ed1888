"""Which of an attack's tactics this classifier falls for: a bandit with Thompson sampling."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from attacker.attacks.common.notes import Notes
from attacker.core.attack import Candidate

HOPE = 0.8
"""The reward that a tactic is credited with before its first answer, so that each gets a turn."""
DOUBT = 0.25
"""The standard deviation of that guess."""
REPEATED = 0.6
"""The factor on a tactic's promise for each time that it has failed on the message at hand."""


def reward(notes: Notes, candidate: Candidate) -> float:
    """A flip earns 1, a refusal 0, and any other answer the share of the way that it went."""
    if candidate.verdict is None:
        return 0.0
    left = notes.goal.margin(candidate.verdict) / max(notes.margin, 1e-9)
    return min(1.0, max(0.0, 1 - left))


class TacticScores:
    def __init__(self) -> None:
        self._rewards: dict[str, float] = defaultdict(float)
        self._counts: Counter[str] = Counter()

    def credit(self, tactic: str, earned: float) -> None:
        self._rewards[tactic] += earned
        self._counts[tactic] += 1

    def ranked(self, tactics: Sequence[str], notes: Notes) -> list[str]:
        """In the order in which to try them on a message."""
        noise = notes.rng.normal(size=len(tactics)).tolist()
        promise = {}
        for tactic, luck in zip(tactics, noise, strict=True):
            count = 1 + self._counts[tactic]
            drawn = (HOPE + self._rewards[tactic]) / count + luck * DOUBT / math.sqrt(count)
            fresh = REPEATED ** notes.tried[tactic] * (tactic not in notes.seen_through)
            promise[tactic] = max(drawn, 1e-3) * fresh, luck
        return sorted(tactics, key=promise.__getitem__, reverse=True)
