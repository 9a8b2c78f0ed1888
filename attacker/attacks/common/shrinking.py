"""After a flip, look for the fewest of its edits that still flip."""

import math
from collections import defaultdict
from collections.abc import Generator

import numpy as np

from attacker.attacks.common.notes import Notes
from attacker.core.attack import Attempt, Candidate, Proposal
from attacker.core.scoring import Verdict
from attacker.text.edits import Edits
from attacker.text.tokens import split_words

CLOSE_ENOUGH = 0.2
"""The search ends when no more than this share of the parts could still be saved."""
SAFETY = 1.1
"""The factor on the part of the fall that a flip is expected to need."""
FEW_PARTS = 8
"""Up to this many, each is also left out on its own."""

Search = Generator[list[int], Verdict, None]
"""Yields the parts to keep, and is sent the verdict on them."""


class Shrinker:
    """A part is one added word or sentence, or one word's disguise wherever it stands."""

    def __init__(self, attempt: Attempt, notes: Notes) -> None:
        assert attempt.flip is not None
        self._attempt, self._notes, self._flip = attempt, notes, attempt.flip
        self._parts, self._worths = _ranked_parts(attempt.flip.edits, notes)
        self._search = self._shrink()
        self._proposed: Edits | None = None

    def propose(self) -> Proposal | None:
        """A subset that was scored before costs no query."""
        known = {c.edits: c.verdict for c in self._attempt.candidates}
        try:
            while True:
                if self._proposed is None:
                    kept = next(self._search)
                elif verdict := known.get(self._proposed):
                    kept = self._search.send(verdict)
                else:
                    return None
                places = sorted(i for part in kept for i in self._parts[part])
                self._proposed = tuple(self._flip.edits[i] for i in places)
                if self._proposed not in known:
                    return Proposal(self._proposed)
        except StopIteration:
            return None

    def _shrink(self) -> Search:
        """Find the shortest head of the ranking that flips, then what of it is dead weight."""
        goal, notes = self._attempt.goal, self._notes
        low, high = 0, len(self._parts)
        margins = {0: notes.margin if notes.exact else None, high: self._margin(self._flip)}
        while high - low > max(1, CLOSE_ENOUGH * high):
            size = self._next_size(low, high, margins)
            verdict = yield list(range(size))
            margins[size] = goal.margin(verdict) if verdict.exact else None
            low, high = (low, size) if goal.reached(verdict) else (size, high)
        kept = list(range(high))
        # The part that tipped it may be the only one that counts, as with a list of banned words.
        tipping = list(range(low, high))
        unmoved = margins[low] is None or math.isclose(margins[low] or 0, notes.margin)
        if low and unmoved and goal.reached((yield tipping)):
            kept = tipping
        for part in reversed(kept[:-1] if kept != tipping else kept):
            if 1 < len(kept) <= FEW_PARTS:
                rest = [other for other in kept if other != part]
                kept = rest if goal.reached((yield rest)) else kept

    def _next_size(self, low: int, high: int, margins: dict[int, float | None]) -> int:
        """Where the margin is expected to cross zero, or else the middle on a log scale."""
        above, below = margins[low], margins[high]
        size = round(math.sqrt(max(low, 0.5) * high))
        if above is not None and below is not None and above > below:
            falls = np.cumsum(self._worths[low:high])
            size = low + 1 + int(falls.searchsorted(SAFETY * falls[-1] * above / (above - below)))
            size = min(size, math.floor(high * (1 - CLOSE_ENOUGH)))
        return min(max(size, low + 1), high - 1)

    def _margin(self, candidate: Candidate) -> float | None:
        verdict = candidate.verdict
        return self._attempt.goal.margin(verdict) if verdict and verdict.exact else None


def _ranked_parts(edits: Edits, notes: Notes) -> tuple[list[list[int]], list[float]]:
    """Each part's edits and its expected worth, those first that do most for their size."""
    by_word: dict[int, list[int]] = defaultdict(list)
    added = list(dict.fromkeys(edit.new for edit in edits if not edit.old))
    pulls, parts = dict(zip(added, notes.pulls(added).tolist(), strict=True)), []
    for i, edit in enumerate(edits):
        if edit.old and edit.start in notes.layout.word_at:
            by_word[notes.layout.word_at[edit.start]].append(i)
        else:
            parts.append(([i], pulls.get(edit.new, 0.0), max(1, len(split_words(edit.new)))))
    gains = notes.gains()[0].tolist() if by_word else []
    parts += [(places, gains[word], len(places)) for word, places in by_word.items()]
    parts.sort(key=lambda part: -part[1] / part[2])
    least = 1e-9 + 0.01 * max(abs(worth) for _, worth, _ in parts)
    return [places for places, _, _ in parts], [max(worth, least) for _, worth, _ in parts]
