"""Put good words before the message, where a classifier that truncates still reads them.

The attack is Lowd and Meek's ("Good word attacks on statistical spam filters", 2005).
"""

import math
from functools import cached_property
from itertools import cycle, islice

import numpy as np
from numpy.typing import NDArray

from attacker.attacks.common.attack import HARDEN, OR_AUGMENT, AttackEntry, CheapAttack
from attacker.core.attack import Attempt, Proposal
from attacker.core.scoring import Goal
from attacker.text.edits import Edit, Edits
from attacker.text.english import FUNCTION_WORDS
from shared.classes import is_opinion

SHARE = 0.5
"""The most words that are added, as a share of the message's own."""
FEWEST, MOST = 3, 60
"""Words that any message may get however short, and the most however long."""
NEUTRAL_SHARE = 0.3
"""In place of `SHARE`, for a class that other words could change."""
NEUTRAL_MESSAGES = 0.05
"""A neutral word stands in at least this share of the messages, and in `FEWEST` of them."""
REPEATS = {"padding: different words": 1, "padding: each word twice": 2, "padding: few words": 5}
"""Repeats count against a model that counts, and are wasted on one that notes presence."""


class Padding(CheapAttack):
    def obstacle(self, text: str, goal: Goal) -> str | None:
        return None if len(self._usable(goal)) else "--data holds no word to pad it with"

    def makes(self, edit: Edit) -> bool:
        return not edit.old and edit.new.endswith(" ") and len(edit.new.split()) == 1

    def has_room(self, text: str, edits: Edits) -> bool:
        return len(edits) <= self._most(text, SHARE)

    def rewrite(self, attempt: Attempt) -> Proposal | None:
        knowledge, notes = self.knowledge, self.knowledge.about(attempt)
        usable, turn = self._usable(attempt.goal), len(attempt.candidates)
        share = SHARE if knowledge.may_dilute(attempt.goal) else NEUTRAL_SHARE
        count = self._most(attempt.text, share)
        doubt = notes.surrogate.doubt[usable] * notes.surrogate.spread
        luck = 0.3 * min(1, turn / 3) * doubt * notes.rng.normal(size=len(usable))
        weights = knowledge.weights[usable] @ notes.contrast + luck
        best = np.argsort(weights, kind="stable")[:count]
        good = best[weights[best] <= min(0, weights[best[0]] / 4)]
        words = [knowledge.material.vocabulary[i] for i in usable[good if len(good) else best]]
        at = attempt.body_start
        for tactic in knowledge.tactics.ranked(list(REPEATS), notes):
            different = words[: math.ceil(count / REPEATS[tactic])]
            added = (Edit(at, at, "", f"{word} ") for word in islice(cycle(different), count))
            edits = attempt.fitting(tuple(added))
            if all(edits != candidate.edits for candidate in attempt.candidates):
                return Proposal(edits, tactic)
        return Proposal(())  # Nothing new this time. The next draw may differ.

    def _most(self, text: str, share: float) -> int:
        return min(max(FEWEST, int(share * self.knowledge.layout(text).length)), MOST)

    def _usable(self, goal: Goal) -> NDArray[np.int64]:
        """A target class can't be reached by words that speak for none, so it allows a few."""
        targeted = goal.target is not None and not is_opinion(goal.label)
        return self._plain if targeted or self.knowledge.may_dilute(goal) else self._neutral

    @cached_property
    def _plain(self) -> NDArray[np.int64]:
        return np.array(self.knowledge.material.plain_words, dtype=np.int64)

    @cached_property
    def _neutral(self) -> NDArray[np.int64]:
        """Common words that all classes use alike, and that so speak for none of them."""
        material = self.knowledge.material
        if len(material.classes) < 2:
            return self._plain[:0]
        totals = material.counts[self._plain].sum(axis=1)
        common = self._plain[totals >= max(FEWEST, NEUTRAL_MESSAGES * material.sizes.sum())]
        counts = material.counts[common]
        shares = counts.sum(axis=1, keepdims=True) / material.sizes.sum()
        variances = material.sizes * shares * (1 - shares) + 1e-9
        # Pearson's statistic, within one standard deviation of what chance would give.
        skew = ((counts - shares * material.sizes) ** 2 / variances).sum(axis=1)
        freedom = len(material.classes) - 1
        even = common[skew <= freedom + math.sqrt(2 * freedom)]
        # With few messages a topic's word may pass, so known function words are preferred.
        known = [i for i in even if material.vocabulary[i] in FUNCTION_WORDS]
        return np.array(known if len(known) >= FEWEST else even, dtype=np.int64)


ENTRY = AttackEntry(
    title="Padding",
    sees="the message, after some stray words",
    changes="good words added",
    remedy=f"Add a second model that no added word can sway. {OR_AUGMENT}",
    command=HARDEN,
    build=Padding,
    borrows=True,
)
