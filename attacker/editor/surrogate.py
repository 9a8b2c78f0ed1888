"""What the oracle's answers have taught: a weight for each word and a reach for each position."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray

from attacker.editor.lexicon import Lexicon
from attacker.generator import State
from attacker.scoring import Goal, Verdict
from attacker.text.tokens import tokenize

Array = NDArray[np.float64]
Indices = NDArray[np.int64]
REACH = 65
"""Positions that are told apart. All later ones count like the last."""


def read_words(text: str) -> tuple[list[str], Indices]:
    """A text as the surrogate sees it: lower-case tokens, and the position of each."""
    tokens = tokenize(text)
    positions = np.array([token.position for token in tokens], dtype=np.int64)
    return [token.text.lower() for token in tokens], positions.clip(max=REACH - 1)


@dataclass(frozen=True)
class Surrogate:
    """Evidence for a class = its bias + the sum over words of reach[position] * weight[word]."""

    classes: list[str]
    words: list[str]
    """Starts with the lexicon."""
    weights: Array
    """(words, classes)"""
    doubt: Array
    """(words,): how much of a weight's prior variance is left, from 1 down to 0."""
    readout: Array
    """(width + 1, classes): the weights of any other word, from its vector and a constant."""
    bias: Array
    """(classes,)"""
    reach: Array
    """(REACH,): 1 at first, and 0 where the oracle has stopped reading."""
    spread: float
    """The prior standard deviation of a word's weight."""
    context: float
    """The typical error in predicting what one word does in a new text."""

    @classmethod
    def blank(cls, lexicon: Lexicon) -> "Surrogate":
        """Before any answer: every word is as good as any other."""
        size, width = lexicon.vectors.shape
        return cls(
            classes=[],
            words=lexicon.words,
            weights=np.zeros((size, 0)),
            doubt=np.ones(size),
            readout=np.zeros((width + 1, 0)),
            bias=np.zeros(0),
            reach=np.ones(REACH),
            spread=1.0,
            context=0.5,
        )

    @cached_property
    def index(self) -> dict[str, int]:
        return {word: i for i, word in enumerate(self.words)}

    def look_up(self, words: Sequence[str], lexicon: Lexicon) -> tuple[Array, Array]:
        """The weights (words, classes) and the doubt (words,) of any lower-case words."""
        rows = np.array([self.index.get(word, -1) for word in words], dtype=np.int64)
        weights, doubt = self.weights[rows], np.where(rows < 0, 1.0, self.doubt[rows])
        if unseen := [word for word, row in zip(words, rows, strict=True) if row < 0]:
            vectors = lexicon.vectors_of(unseen).numpy()
            weights[rows < 0] = vectors @ self.readout[:-1] + self.readout[-1]
        return weights, doubt

    def evidence(self, text: str, lexicon: Lexicon) -> Array:
        """(classes,)"""
        words, positions = read_words(text)
        return self.bias + self.reach[positions] @ self.look_up(words, lexicon)[0]

    def contrast(self, goal: Goal, evidence: dict[str, float]) -> Array:
        """(classes,): turns weights for each class into weights for the goal's margin."""
        others = [name for name in self.classes if name != goal.label]
        nearest = max(others, key=lambda name: evidence.get(name, -np.inf), default=None)
        rival = nearest if goal.target is None else goal.target
        return np.array([(name == goal.label) - (name == rival) for name in self.classes], float)

    def contrast_for(
        self, goal: Goal, text: str, verdict: Verdict | None, lexicon: Lexicon
    ) -> Array:
        """The rival class is the oracle's runner-up, or the predicted one if it names none."""
        if verdict is not None and verdict.exact and len(verdict.evidence) > 1:
            return self.contrast(goal, verdict.evidence)
        predicted = self.evidence(text, lexicon).tolist()
        return self.contrast(goal, dict(zip(self.classes, predicted, strict=True)))

    def state(self) -> State:
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return {
            name: torch.from_numpy(value) if isinstance(value, np.ndarray) else value
            for name, value in fields.items()
        }

    @classmethod
    def from_state(cls, state: State) -> "Surrogate":
        fields: State = {
            name: value.numpy() if isinstance(value, torch.Tensor) else value
            for name, value in state.items()
        }
        return cls(**fields)
