"""The surrogate: a bag-of-words model with a weight for each word and a factor for each position.

A word here is a lower-case token, so a punctuation mark or a Chinese character is one too.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import chain, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from attacker.core.generator import State
from attacker.core.scoring import Goal, Verdict
from attacker.text.tokens import split_words, tokenize

Array = NDArray[np.float64]
Indices = NDArray[np.signedinteger[Any]]
REACH = 65
"""The number of positions that have a factor of their own. Later ones share the last factor."""
THRESHOLD = "<threshold>"
"""The name of an extra class that stands for the threshold, if each class is judged alone."""
_ASCII_TOKEN = re.compile(r"[a-z0-9]+(?:'[a-z]+)*|\S")
_CHECKPOINT_KEYS = {
    "classes": "classes",
    "words": "words",
    "weights": "weights",
    "relative_variance": "doubt",
    "unknown_weights": "readout",
    "bias": "bias",
    "reach": "reach",
    "weight_std": "spread",
    "error_std": "context",
}
"""The key of each field in a checkpoint. The keys stay as the releases stored them."""


def read_words(text: str) -> tuple[list[str], Indices]:
    """Return the words of a text, and the position of each."""
    groups = [*map(words_in, split_words(text))]
    positions = np.minimum(np.arange(len(groups)), REACH - 1)
    return [*chain.from_iterable(groups)], positions.repeat([*map(len, groups)])


def words_in(text: str) -> list[str]:
    """Return the words of a text. ASCII text has a pattern that is faster than `tokenize`."""
    if text.isascii():
        return _ASCII_TOKEN.findall(text.lower())
    return [token.text.lower() for token in tokenize(text)]


def _columns_in(columns: dict[str, int], chunk: str) -> list[int]:
    return [columns.setdefault(word, len(columns)) for word in words_in(chunk)]


class WordCounts:
    """A table with a row for each text and a column for each word. It reads like `read_words`."""

    def __init__(self, texts: Iterable[str] = (), words: Iterable[str] = ()) -> None:
        self.columns = {word: i for i, word in enumerate(dict.fromkeys(words))}
        self.lengths: list[int] = []
        """The length of each text, as `split_words` counts it."""
        self._columns_in = cache(partial(_columns_in, self.columns))
        self._entries = np.zeros((3, 0), np.int32)  # The row, column and position of each word.
        self.extend(texts)

    def extend(self, texts: Iterable[str]) -> None:
        chunks = [*map(split_words, texts)]
        groups = [*map(self._columns_in, chain.from_iterable(chunks))]
        lengths = np.fromiter(map(len, chunks), np.int32)
        sizes = np.fromiter(map(len, groups), np.int32)
        rows = len(self.lengths) + np.arange(len(chunks)).repeat(lengths)
        positions = np.arange(len(groups)) - (lengths.cumsum() - lengths).repeat(lengths)
        columns = np.fromiter(chain.from_iterable(groups), np.int32)
        new = [rows.repeat(sizes), columns, positions.clip(max=REACH - 1).repeat(sizes)]
        self._entries = np.hstack([self._entries, np.array(new)], dtype=np.int32)
        self.lengths += lengths.tolist()

    def matrix(self, reach: Array | None = None) -> csr_array:
        """Return the counts (texts, words). With `reach`, a word counts as much as its position."""
        _, columns, positions = self._entries
        values = np.ones(len(columns)) if reach is None else reach[positions]
        return self._table(values, columns, len(self.columns))

    def by_position(self, weights: Array) -> csr_array:
        """Add up the words' `weights` at each position of each text, giving (texts, REACH)."""
        _, columns, positions = self._entries
        return self._table(weights[columns], positions, REACH)

    def _table(self, values: Array, columns: Indices, width: int) -> csr_array:
        starts = self._entries[0].searchsorted(np.arange(len(self.lengths) + 1, dtype=np.int32))
        return csr_array((values, columns, starts), (len(self.lengths), width), copy=True)


@dataclass(frozen=True, eq=False)
class Surrogate:
    """The evidence for a class is its bias plus the sum of reach[position] * weights[word]."""

    classes: list[str]
    words: list[str]
    weights: Array
    """(words, classes)"""
    relative_variance: Array
    """(words,): the share of each weight's prior variance that the answers have left."""
    unknown_weights: Array
    """(1, classes): the weights of any word that is not in `words`."""
    bias: Array
    """(classes,)"""
    reach: Array = field(default_factory=partial(np.ones, REACH))
    """(REACH,): the factor of each position. It is 0 where the oracle has stopped reading."""
    weight_std: float = 1.0
    """The prior standard deviation of a word's weight."""
    error_std: float = 0.5
    """The standard deviation of the error in predicting what one word does in a new text."""

    @classmethod
    def blank(cls, vocabulary: Sequence[str] = ()) -> "Surrogate":
        """Return a surrogate that knows no class, and so prefers no word."""
        size = len(vocabulary)
        weights, unknown = np.zeros((size, 0)), np.zeros((1, 0))
        return cls([], list(vocabulary), weights, np.ones(size), unknown, np.zeros(0))

    @cached_property
    def index(self) -> dict[str, int]:
        return {word: i for i, word in enumerate(self.words)}

    @cached_property
    def _with_unknown(self) -> tuple[Array, Array]:
        weights = np.vstack([self.weights, self.unknown_weights[-1]])
        return weights, np.append(self.relative_variance, 1.0)

    def look_up(self, words: Iterable[str]) -> tuple[Array, Array]:
        """Return the weights (words, classes) and the relative variances (words,) of any words."""
        index, (weights, variances) = self.index, self._with_unknown
        rows = np.fromiter(map(index.get, words, repeat(-1)), np.int64)
        return weights[rows], variances[rows]

    def evidence(self, text: str) -> Array:
        """Predict the evidence (classes,) that the oracle would give for a text."""
        words, positions = read_words(text)
        return self.bias + self.reach[positions] @ self.look_up(words)[0]

    def margin(self, text: str, goal: Goal) -> float:
        """Predict the log-odds that stand in the goal's way. They are negative for a flip."""
        return float(self.evidence(text) @ self.contrast_for(goal, text))

    def word_weights(self, words: Sequence[str], goal: Goal, text: str = "") -> Array:
        """Return what each word adds to the margin against the rival class nearest to `text`."""
        return self.look_up(words)[0] @ self.contrast_for(goal, text)

    def contrast(self, goal: Goal, evidence: dict[str, float]) -> Array:
        """Return the vector (classes,) that turns weights for each class into margin weights.

        It is 1 for the message's class, and -1 for the target or the rival with most `evidence`.
        """
        others = [name for name in self.classes if name not in (goal.label, *goal.also_blocked)]
        nearest = max(others, key=lambda name: evidence.get(name, -np.inf), default=None)
        rival = goal.target or (THRESHOLD if THRESHOLD in others else nearest)
        return np.array([(name == goal.label) - (name == rival) for name in self.classes], float)

    def contrast_for(self, goal: Goal, text: str, verdict: Verdict | None = None) -> Array:
        """Return the contrast with the oracle's runner-up, or else with the predicted one."""
        if verdict is not None and verdict.exact and len(verdict.evidence) > 1:
            return self.contrast(goal, verdict.evidence)
        predicted = self.evidence(text).tolist()
        return self.contrast(goal, dict(zip(self.classes, predicted, strict=True)))

    def state(self) -> State:
        """Return plain values and arrays, under the keys that stored checkpoints have."""
        return {key: getattr(self, name) for name, key in _CHECKPOINT_KEYS.items()}

    @classmethod
    def from_state(cls, state: State) -> "Surrogate":
        """Read what `state` returned. Tensors may stand in for its arrays."""
        fields = {name: state[key] for name, key in _CHECKPOINT_KEYS.items()}
        for name in ("weights", "relative_variance", "unknown_weights", "bias", "reach"):
            fields[name] = np.asarray(fields[name])
        return cls(**fields)
