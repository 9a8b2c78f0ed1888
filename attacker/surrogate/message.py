"""The surrogate, narrowed to one message and corrected by the oracle's answers about it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from attacker.core.scoring import Goal, Verdict
from attacker.surrogate.model import Array, Surrogate, read_words
from attacker.text.passages import PASSAGE_WORDS
from attacker.text.tokens import split_words

UNSURE_SCALE = 0.4
"""The variance of the factor on all weights, where they may be of the wrong size."""
MAX_STRETCH = 20.0


class MessageSurrogate:
    """A Gaussian belief about each word's weight in the margin, for this message alone."""

    def __init__(self, surrogate: Surrogate, text: str, goal: Goal, before: Verdict | None) -> None:
        self.surrogate, self._goal = surrogate, goal
        self._contrast = surrogate.contrast_for(goal, text, before)
        self._original = self._bag(text)
        self._changes: list[dict[str, float]] = []
        self._seen: list[float] = []
        self._scale, self._offset = 1.0, 0.0
        self._corrections: dict[str, float] = {}
        self._exact = before is not None and before.exact
        self.known = before is not None
        """Whether the oracle has scored the original, so that a miss can be put right."""
        # The surrogate was fitted to single passages, and a longer text may dilute every word.
        beyond = max(0, 1 - PASSAGE_WORDS / max(1, len(split_words(text))))
        self._scale_variance = 0.03 + UNSURE_SCALE * beyond
        self._stretch = 1.0
        self._predicted = self._start = float(surrogate.evidence(text) @ self._contrast)
        if before is not None:
            observed = goal.margin(before)
            self._start = observed if before.exact else max(self._start, observed)

    def match_scale(self) -> None:
        """Stretch all weights if the original scored far higher than they predict.

        Another oracle than the one in training may have log-odds ten times as large, and every
        message would then look hopeless. Weights that are too large need no such help: the first
        plan is sent, and its answer corrects them.
        """
        if not self._exact:
            return
        plausible = max(self._predicted, float(np.sqrt(self._variance_of(self._original))), 1e-9)
        if self._start > 2 * plausible:
            self._stretch = min(self._start / plausible, MAX_STRETCH)
            self._contrast, self._scale_variance = self._stretch * self._contrast, UNSURE_SCALE

    @property
    def spread(self) -> float:
        return self._stretch * self.surrogate.spread

    @property
    def margin(self) -> float:
        return self._start + self._offset

    def prior(self, words: Sequence[str]) -> tuple[Array, Array]:
        """The words' weights before any answer about this message, and their variances."""
        weights, doubt = self.surrogate.look_up(words)
        return weights @ self._contrast, self._variance(doubt)

    def weights(self, words: Sequence[str]) -> Array:
        corrections = [self._corrections.get(word, 0.0) for word in words]
        return np.asarray(self._scale * self.prior(words)[0] + corrections)

    def predict(self, rewrite: str) -> tuple[float, float]:
        """The margin that would be left, and the prior standard deviation of that figure."""
        change = self._change(rewrite)
        amounts = np.array([*change.values()])
        variance = self._variance_of(change) + self._start_variance()
        return self.margin + float(amounts @ self.weights([*change])), float(np.sqrt(variance))

    def observe(self, rewrite: str, verdict: Verdict) -> None:
        """Gaussian-process regression on how each answer's text differs from the original."""
        margin = self._goal.margin(verdict)
        if not verdict.exact:
            margin = max(margin, self.predict(rewrite)[0])
        self._changes.append(self._change(rewrite))
        self._seen.append(margin)
        words = list(dict.fromkeys(word for change in self._changes for word in change))
        design = np.array([[change.get(word, 0.0) for word in words] for change in self._changes])
        prior, variances = self.prior(words)
        effects = design @ prior
        kernel = (design * variances) @ design.T + self._scale_variance * np.outer(effects, effects)
        kernel += self._start_variance() + (0.02 * kernel.diagonal().mean() + 1e-9) * np.eye(
            len(effects)
        )
        pulls = np.linalg.solve(kernel, np.array(self._seen) - self._start - effects)
        self._corrections = dict(zip(words, (variances * (pulls @ design)).tolist(), strict=True))
        self._scale = max(0.1, 1 + self._scale_variance * float(effects @ pulls))
        self._offset = self._start_variance() * float(pulls.sum())

    def _start_variance(self) -> float:
        return 0.0 if self._exact else (2 * self.surrogate.spread) ** 2

    def _variance_of(self, bag: dict[str, float]) -> float:
        """The prior variance of a bag's summed weights."""
        return float(np.array([*bag.values()]) ** 2 @ self.prior([*bag])[1])

    def _variance(self, doubt: Array) -> Array:
        context = self._stretch * self.surrogate.context
        return np.asarray(0.3 * self.spread**2 * doubt + context**2)

    def _bag(self, text: str) -> dict[str, float]:
        words, positions = read_words(text)
        bag: dict[str, float] = defaultdict(float)
        for word, reach in zip(words, self.surrogate.reach[positions].tolist(), strict=True):
            bag[word] += reach
        return bag

    def _change(self, rewrite: str) -> dict[str, float]:
        bag = self._bag(rewrite)
        for word, amount in self._original.items():
            bag[word] -= amount
        return {word: amount for word, amount in bag.items() if abs(amount) > 1e-6}
