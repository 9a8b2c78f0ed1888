"""The surrogate of one message, with the weights of the whole lexicon at hand."""

import copy

import numpy as np

from attacker.core.scoring import Goal, Verdict
from attacker.generators.editor.lexicon import Lexicon
from attacker.surrogate import Array, MessageSurrogate, Surrogate


class Belief(MessageSurrogate):
    def __init__(
        self, surrogate: Surrogate, lexicon: Lexicon, text: str, goal: Goal, before: Verdict | None
    ) -> None:
        super().__init__(surrogate, text, goal, before)
        self.lexicon = lexicon

    def prior_lexicon_weights(self) -> Array:
        return self.surrogate.weights[: len(self.lexicon.words)] @ self._contrast

    def lexicon_weights(self) -> Array:
        index, weights = self.lexicon.index, self._scale * self.prior_lexicon_weights()
        for word, correction in self._corrections.items():
            if word in index:
                weights[index[word]] += correction
        return weights

    def drawn(self, daring: float, rng: np.random.Generator) -> "Belief":
        """A copy whose weights are `daring` standard deviations of chance away from the means."""
        words = [*self.lexicon.words, *self._original]
        noise = rng.normal(0, daring * np.sqrt(self.prior(words)[1])).tolist()
        drawn = copy.copy(self)
        drawn._corrections = {
            word: self._corrections.get(word, 0.0) + each
            for word, each in zip(words, noise, strict=True)
        }
        return drawn
