"""The surrogate for one message, corrected by the oracle's answers about that message."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from attacker.core.scoring import Goal, Verdict
from attacker.surrogate.model import Array, Surrogate, read_words, words_in
from attacker.text.passages import PASSAGE_WORDS
from attacker.text.tokens import split_words

UNSURE_SCALE = 0.4
"""The prior variance of the scale, where all the weights may be of the wrong size."""
MAX_STRETCH = 20.0
NOISE = 0.02
"""The variance of an answer's noise, as a share of the prior variance of that answer."""
RECENT_ANSWERS = 40
"""Only this many answers narrow the variances, so that an update takes constant time."""
_SCALE, _OFFSET, _WORDS = 0, 1, slice(2, None)


class MessageSurrogate:
    """A Bayesian linear regression of a rewrite's margin on the words that it adds and drops.

    margin = original margin + offset + sum of change[word] * (scale * weight[word] + error[word])

    The weights are the surrogate's. The scale, the offset and the errors are the parameters.
    """

    def __init__(
        self,
        surrogate: Surrogate,
        text: str,
        goal: Goal,
        before: Verdict | None,
        scale_variance: float | None = None,
    ) -> None:
        self.surrogate, self._text, self._goal = surrogate, text, goal
        self.contrast = surrogate.contrast_for(goal, text, before)
        self._exact, self._stretch = before is not None and before.exact, 1.0
        self._start = goal.margin(before) if before else -math.inf
        if not self._exact:  # A bare label gives only a lower bound on the margin.
            self._start = max(self._start, float(surrogate.evidence(text) @ self.contrast))
        if scale_variance is None:
            # The surrogate was fitted to single passages, and a longer text may dilute every word.
            beyond = max(0, 1 - PASSAGE_WORDS / max(1, len(split_words(text))))
            scale_variance = 0.03 + UNSURE_SCALE * beyond
        offset_variance = 0.0 if self._exact else (2 * surrogate.weight_std) ** 2
        self._columns: dict[str, int] = {}
        self._weights = np.zeros(0)
        self._means = np.array([1.0, 0.0])
        self._variances = np.array([scale_variance, offset_variance])
        # The parameters' covariance is diag(variances) - explained.T @ explained.
        self._explained = np.zeros((0, 2))

    def match_scale(self) -> None:
        """Stretch all weights if the original scored far higher than they predict.

        Another oracle than the one in training may have log-odds ten times as large, and every
        message would then look hopeless. Weights that are too large need no such help, since the
        first rewrite is sent and its answer corrects them. Call this before any other method.
        """
        predicted = float(self.surrogate.evidence(self._text) @ self.contrast)
        plausible = max(predicted, math.sqrt(self._variance_of(self._original)), 1e-9)
        if self._exact and self._start > 2 * plausible:
            self._stretch = min(self._start / plausible, MAX_STRETCH)
            self.contrast, self._variances[_SCALE] = self._stretch * self.contrast, UNSURE_SCALE

    @property
    def weight_std(self) -> float:
        return self._stretch * self.surrogate.weight_std

    @property
    def margin(self) -> float:
        """The estimated margin of the untouched message."""
        return self._start + float(self._means[_OFFSET])

    def prior(self, terms: Sequence[str]) -> tuple[Array, Array]:
        """Return the weight of each word or phrase before any answer, and its variance."""
        index = self.surrogate.index
        groups = [[term] if term in index else words_in(term) for term in terms]
        owners = np.arange(len(terms)).repeat([*map(len, groups)])
        weights, relative = self.surrogate.look_up(chain.from_iterable(groups))
        error_std = self._stretch * self.surrogate.error_std
        variances = 0.3 * self.weight_std**2 * relative + error_std**2
        means = np.bincount(owners, weights @ self.contrast, len(terms))
        return means.astype(float), np.bincount(owners, variances, len(terms)).astype(float)

    def weights(self, words: Sequence[str]) -> Array:
        """Return the corrected weight of each word."""
        errors = [self._means[self._columns[w]] if w in self._columns else 0.0 for w in words]
        return np.asarray(self._scale * self.prior(words)[0] + errors)

    def track(self, terms: Iterable[str]) -> None:
        """Give each of these distinct words or phrases an error parameter, if it has none."""
        if new := [term for term in terms if term not in self._columns]:
            weights, variances = self.prior(new)
            self._columns |= {term: i for i, term in enumerate(new, len(self._means))}
            self._weights = np.concatenate([self._weights, weights])
            self._means = np.concatenate([self._means, np.zeros(len(new))])
            self._variances = np.concatenate([self._variances, variances])
            unexplained = np.zeros((len(self._explained), len(new)))
            self._explained = np.hstack([self._explained, unexplained])

    def columns(self, terms: Sequence[str]) -> list[int]:
        """Track these terms, and return the place of each in the arrays of `tracked`."""
        self.track(dict.fromkeys(terms))
        return [self._columns[term] - _WORDS.start for term in terms]

    def prior_effects(self, change: Sequence[tuple[str, float]]) -> list[float]:
        """Return what each term's change in count does to the margin, by the surrogate alone."""
        columns = self.columns([term for term, _ in change])
        return [self._weights.item(i) * n for i, (_, n) in zip(columns, change, strict=True)]

    def tracked(self) -> tuple[Array, Array]:
        """Return the corrected weights of the tracked terms, and their standard deviations."""
        variances = self._variances - np.square(self._explained).sum(axis=0)
        return self._scale * self._weights + self._means[_WORDS], np.sqrt(abs(variances[_WORDS]))

    def predict(self, rewrite: str) -> tuple[float, float]:
        """Return a rewrite's expected margin, and the prior standard deviation of that figure."""
        change = self._change(rewrite)
        effect = np.array([*change.values()]) @ self.weights([*change])
        variance = self._variance_of(change) + self._variances[_OFFSET]
        return self.margin + float(effect), math.sqrt(variance)

    def observe(self, rewrite: str, verdict: Verdict) -> None:
        """Learn from the oracle's verdict on a rewrite."""
        margin = self._goal.margin(verdict)
        if not verdict.exact:
            margin = max(margin, self.predict(rewrite)[0])
        self.update(self._change(rewrite), margin)

    def update(
        self, change: Mapping[str, float], margin: float, *, exact: bool = True, error: float = 0
    ) -> None:
        """Learn that this change in the terms' counts gave this margin, by a Kalman update.

        If it is not `exact`, only its sign is used, as in assumed density filtering for a probit.
        `error` is a standard error of the margin, beyond the usual noise.
        """
        self.track(change)
        features = np.zeros(len(self._means))
        features[[self._columns[term] for term in change]] = [*change.values()]
        features[_SCALE], features[_OFFSET] = features[_WORDS] @ self._weights, 1
        prior = self._variances * features
        covariances = prior - (self._explained @ features) @ self._explained
        variance = (covariances + NOISE * prior) @ features + 1e-9 + error**2
        expected, deviation = self._start + self._means @ features, math.sqrt(variance)
        surprise, share = (margin - expected) / deviation, 1.0
        if not exact:
            sign = math.copysign(1, margin)
            z = min(8, max(-8, sign * expected / deviation))
            ratio = math.sqrt(2 / math.pi) * math.exp(-z * z / 2) / math.erfc(-z / math.sqrt(2))
            surprise, share = sign * ratio, ratio * (ratio + z)
        self._means += covariances * (surprise / deviation)
        recent = self._explained[1 - RECENT_ANSWERS :]
        self._explained = np.concatenate([recent, [covariances * (math.sqrt(share) / deviation)]])

    @property
    def _scale(self) -> float:
        # An answer that moves the wrong way is no reason to reverse the order of the words.
        return max(0.1, float(self._means[_SCALE]))

    @cached_property
    def _original(self) -> dict[str, float]:
        return self._counts(self._text)

    def _variance_of(self, counts: dict[str, float]) -> float:
        return float(np.array([*counts.values()]) ** 2 @ self.prior([*counts])[1])

    def _counts(self, text: str) -> dict[str, float]:
        words, positions = read_words(text)
        counts: dict[str, float] = defaultdict(float)
        for word, reach in zip(words, self.surrogate.reach[positions].tolist(), strict=True):
            counts[word] += reach
        return counts

    def _change(self, rewrite: str) -> dict[str, float]:
        counts = self._counts(rewrite)
        for word, count in self._original.items():
            counts[word] -= count
        return {word: count for word, count in counts.items() if abs(count) > 1e-6}
