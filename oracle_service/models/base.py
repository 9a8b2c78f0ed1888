"""What every classifier offers, and arithmetic on its scores.

*Evidence* is a (texts, classes) array of logits: the difference of two columns is their log-odds.
A *guarded* mask is (classes,), and true for each class that an attacker wants a text to leave.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray

from shared.messages import Message

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]


class Classifier(Protocol):
    """Anything that the oracle can serve."""

    classes: list[str]

    def probabilities(self, texts: Sequence[str]) -> Floats:
        """Return a (texts, classes) array."""


@dataclass(frozen=True, eq=False)
class Examples:
    """Texts, each with the position of its true class in `classes`."""

    texts: list[str]
    labels: Integers
    classes: list[str]

    @classmethod
    def of(cls, messages: Sequence[Message], classes: list[str]) -> Self:
        positions: dict[str | None, int] = {name: label for label, name in enumerate(classes)}
        labels = np.array([positions[message.label] for message in messages], np.int64)
        return cls([message.text for message in messages], labels, classes)

    def messages(self) -> list[Message]:
        return list(map(Message, self.texts, (self.classes[label] for label in self.labels)))

    def where(self, chosen: Mask) -> "Examples":
        texts = [self.texts[row] for row in np.flatnonzero(chosen)]
        return Examples(texts, self.labels[chosen], self.classes)

    def __add__(self, more: "Examples") -> "Examples":
        return Examples(self.texts + more.texts, np.append(self.labels, more.labels), self.classes)


def softmax(evidence: Floats) -> Floats:
    """Give each class its own exponential, never 1 - p, so that 1e-300 keeps all its digits."""
    odds: Floats = np.exp(evidence - evidence.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def evidence_of(probabilities: Floats) -> Floats:
    return np.log(np.maximum(probabilities, np.finfo(np.float64).tiny))


def takes_sides(guarded: Mask) -> bool:
    """Whether some classes are guarded and others are not."""
    return bool(guarded.any() and not guarded.all())


def lead(evidence: Floats, guarded: Mask) -> Floats:
    """Return each text's log-odds of the best guarded class against the best of the others."""
    odds: Floats = evidence[:, guarded].max(axis=1) - evidence[:, ~guarded].max(axis=1)
    return odds


def stricter(first: Floats, second: Floats, guarded: Mask) -> Floats:
    """Take each text's evidence with the higher lead, or the mean if there are no sides."""
    if not takes_sides(guarded):
        return (first + second) / 2
    return np.where((lead(second, guarded) > lead(first, guarded))[:, None], second, first)
