"""What is known of one message: which of its words hold the verdict, and what was tried on it."""

import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from attacker.attacks.common.layout import Layout
from attacker.core.attack import Attempt, Candidate
from attacker.surrogate import REACH, Array, Surrogate, read_words

OWN_DOUBT = 0.4
"""In spreads: how far the effect of a word in one message may lie from its known weight."""
SCALE_DOUBT = 1.0
"""The variance of a factor on all the weights: a long message may dilute every word."""
NOISE = 0.15
"""The share of an answer's fall that is put down to the particular disguise."""
RECENT_TRIALS = 40
"""The answers that a message's weights are corrected by, so that a high cap costs linear time."""
LEAST_REACH = 0.1
"""A word beyond the reach keeps some weight, in case the reach is wrong."""


@dataclass(frozen=True)
class _Trial:
    words: list[int]
    fall: float


class Notes:
    def __init__(self, attempt: Attempt, layout: Layout, surrogate: Surrogate, seed: int) -> None:
        self.layout, self.goal, self.before = layout, attempt.goal, attempt.before
        self.mail, self.body_start = attempt.mail, attempt.body_start
        self.margin = self.goal.margin(self.before) if self.before else 1.0
        self.exact = self.before is not None and self.before.exact
        self.rng = np.random.default_rng([seed, zlib.crc32(layout.text.encode("utf-8", "replace"))])
        self.closest: dict[str, Candidate] = {}
        """By attack, the scored rewrite that came nearest to a flip."""
        self.tried: Counter[str] = Counter()
        """By tactic, how often it was sent."""
        self.seen_through: set[str] = set()
        """Tactics that did not move the score at all."""
        self.failures = np.zeros(len(layout.words))
        """For each word, how often it was disguised in vain by an attack that has to choose."""
        self._trials: list[_Trial] = []
        self._tokens = [[word] if word.isascii() else read_words(word)[0] for word in layout.words]
        self.use(surrogate)

    def use(self, surrogate: Surrogate) -> None:
        self.surrogate = surrogate
        self._prior: tuple[Array, Array] | None = None
        self._contrast: Array | None = None

    @property
    def contrast(self) -> Array:
        """(classes,): turns evidence into this message's margin."""
        if self._contrast is None:
            self._contrast = self.surrogate.contrast_for(self.goal, self.layout.text, self.before)
        return self._contrast

    def observe(self, attack: str, candidate: Candidate) -> None:
        verdict, best = candidate.verdict, self.closest.get(attack)
        assert verdict is not None
        margin = self.goal.margin(verdict)
        if best is None or best.verdict is None or margin <= self.goal.margin(best.verdict):
            self.closest[attack] = candidate
        if not (self.exact and verdict.exact):
            return
        if np.isclose(margin, self.margin, rtol=1e-6):
            self.seen_through.add(candidate.tactic or "")
        elif all(edit.old and edit.start in self.layout.word_at for edit in candidate.edits):
            words = list({self.layout.word_at[edit.start] for edit in candidate.edits})
            self._trials = [*self._trials[1 - RECENT_TRIALS :], _Trial(words, self.margin - margin)]

    def gains(self) -> tuple[Array, Array]:
        """(words,): how far the margin falls if a word is hidden wherever it stands, and the
        standard deviation of that. The surrogate's weights, corrected by Gaussian-process
        regression on the answers about this message."""
        mean, variance = self._prior = self._prior or self._predict()
        if not self._trials:
            return mean, np.sqrt(variance)
        design = np.zeros((len(self._trials), len(mean)))
        for row, trial in zip(design, self._trials, strict=True):
            row[trial.words] = 1
        falls = np.array([trial.fall for trial in self._trials])
        expected = design @ mean
        shared = design * variance + SCALE_DOUBT * np.outer(expected, mean)  # (trials, words)
        kernel = shared @ design.T
        kernel += np.diag(NOISE**2 * kernel.diagonal() + 1e-12)
        pulls = np.linalg.solve(kernel, shared)
        prior = variance + SCALE_DOUBT * mean**2
        left = np.minimum(variance, prior - (pulls * shared).sum(axis=0)).clip(min=0)
        corrected = mean + (falls - expected) @ pulls
        # A disguise that pushes the wrong way says nothing against the order of the words.
        return (corrected if corrected @ mean > 0 or not mean.any() else mean), np.sqrt(left)

    def pulls(self, texts: Sequence[str]) -> Array:
        """(texts,): how far the margin is expected to fall if each is added."""
        return -self._summed([read_words(text)[0] for text in texts])[0]

    def _summed(self, groups: Sequence[Sequence[str]]) -> tuple[Array, Array]:
        """(groups,): the weight of each group's tokens on the margin, and its variance."""
        owners = np.arange(len(groups)).repeat([len(group) for group in groups])
        weights, doubt = self.surrogate.look_up([token for group in groups for token in group])
        variances = (OWN_DOUBT * (self.surrogate.spread or 1.0)) ** 2 * (1 + doubt)
        mean = np.bincount(owners, weights @ self.contrast, len(groups)).astype(float)
        return mean, np.bincount(owners, variances, len(groups)).astype(float)

    def _predict(self) -> tuple[Array, Array]:
        surrogate, layout = self.surrogate, self.layout
        # A word's position is near enough its share of the characters.
        pace = layout.length / max(1, len(layout.text))
        reach = surrogate.reach.clip(min=LEAST_REACH).tolist()
        amounts = np.array(
            [sum(reach[min(int(s * pace), REACH - 1)] for s, _ in spans) for spans in layout.places]
        )
        mean, variance = self._summed(self._tokens)
        return amounts * mean, amounts**2 * variance
