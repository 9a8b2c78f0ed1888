"""What the oracle's answers have taught: a weight for each word and a reach for each position."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from attacker.core.generator import State
from attacker.core.scoring import Goal, Verdict
from attacker.text.tokens import split_words, tokenize

Array = NDArray[np.float64]
Indices = NDArray[np.int64]
REACH = 65
"""Positions that are told apart. All later ones count like the last."""
THRESHOLD = "<threshold>"
"""A class that stands for the threshold, where the oracle judges each class alone."""
_ARRAYS = ("weights", "doubt", "readout", "bias", "reach")


def read_words(text: str) -> tuple[list[str], Indices]:
    """A text as the surrogate sees it: lower-case tokens, and the position of each."""
    groups = [_tokens_of(word) for word in split_words(text)]
    positions = np.arange(len(groups)).clip(max=REACH - 1)
    return list(chain.from_iterable(groups)), positions.repeat(list(map(len, groups)))


@lru_cache(1 << 15)
def _tokens_of(word: str) -> tuple[str, ...]:
    return tuple(token.text.lower() for token in tokenize(word))


@dataclass(frozen=True)
class Surrogate:
    """Evidence for a class = its bias + the sum over words of reach[position] * weight[word]."""

    classes: list[str]
    words: list[str]
    """Starts with the vocabulary that it was fitted for."""
    weights: Array
    """(words, classes)"""
    doubt: Array
    """(words,): how much of a weight's prior variance is left, from 1 down to 0."""
    readout: Array
    """(1, classes): the weights of any other word."""
    bias: Array
    """(classes,)"""
    reach: Array
    """(REACH,): 1 at first, and 0 where the oracle has stopped reading."""
    spread: float
    """The prior standard deviation of a word's weight."""
    context: float
    """The typical error in predicting what one word does in a new text."""

    @classmethod
    def blank(cls, vocabulary: Sequence[str] = ()) -> "Surrogate":
        """Before any answer: every word is as good as any other."""
        size = len(vocabulary)
        return cls(
            classes=[],
            words=list(vocabulary),
            weights=np.zeros((size, 0)),
            doubt=np.ones(size),
            readout=np.zeros((1, 0)),
            bias=np.zeros(0),
            reach=np.ones(REACH),
            spread=1.0,
            context=0.5,
        )

    @cached_property
    def index(self) -> dict[str, int]:
        return {word: i for i, word in enumerate(self.words)}

    def look_up(self, words: Sequence[str]) -> tuple[Array, Array]:
        """The weights (words, classes) and the doubt (words,) of any lower-case words."""
        rows = np.array([self.index.get(word, -1) for word in words], dtype=np.int64)
        known = rows >= 0
        weights, doubt = np.tile(self.readout[-1], (len(rows), 1)), np.ones(len(rows))
        weights[known], doubt[known] = self.weights[rows[known]], self.doubt[rows[known]]
        return weights, doubt

    def evidence(self, text: str) -> Array:
        """(classes,)"""
        words, positions = read_words(text)
        return self.bias + self.reach[positions] @ self.look_up(words)[0]

    def margin(self, text: str, goal: Goal) -> float:
        """The predicted log-odds that stand in the goal's way. Negative for a predicted flip."""
        return float(self.evidence(text) @ self.contrast_for(goal, text))

    def word_weights(
        self, words: Sequence[str], goal: Goal, text: str = "", verdict: Verdict | None = None
    ) -> Array:
        """(words,): what each lower-case word adds to the margin, at full reach.

        With many classes and no target, the rival class is the one nearest to `text`.
        """
        return self.look_up(words)[0] @ self.contrast_for(goal, text, verdict)

    def contrast(self, goal: Goal, evidence: dict[str, float]) -> Array:
        """(classes,): turns weights for each class into weights for the goal's margin."""
        others = [name for name in self.classes if name not in (goal.label, *goal.also_blocked)]
        nearest = max(others, key=lambda name: evidence.get(name, -np.inf), default=None)
        rival = goal.target or (THRESHOLD if THRESHOLD in others else nearest)
        return np.array([(name == goal.label) - (name == rival) for name in self.classes], float)

    def contrast_for(self, goal: Goal, text: str, verdict: Verdict | None = None) -> Array:
        """The rival class is the oracle's runner-up, or the predicted one if it names none."""
        if verdict is not None and verdict.exact and len(verdict.evidence) > 1:
            return self.contrast(goal, verdict.evidence)
        predicted = self.evidence(text).tolist()
        return self.contrast(goal, dict(zip(self.classes, predicted, strict=True)))

    def state(self) -> State:
        """Plain values and arrays. `models.tensors.with_tensors` makes it fit for a checkpoint."""
        plain = ("classes", "words", "spread", "context")
        return {name: getattr(self, name) for name in (*plain, *_ARRAYS)}

    @classmethod
    def from_state(cls, state: State) -> "Surrogate":
        """Tensors may stand in for the arrays."""
        arrays: State = {name: np.asarray(state[name]) for name in _ARRAYS}
        return cls(**(state | arrays))
