"""What every classifier offers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from shared.errors import InputError

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]
Arrays = dict[str, Any]
"""NumPy arrays and Python's own types, and nothing that a library upgrade could break."""


class Classifier(Protocol):
    """Anything that the oracle can serve."""

    classes: list[str]

    def probabilities(self, texts: Sequence[str]) -> Floats:
        """(texts, classes)"""


@dataclass(kw_only=True)
class Model(ABC):
    """A classifier that was trained here, and so fits in a model file."""

    kind: ClassVar[str]
    classes: list[str]

    @abstractmethod
    def evidence(self, texts: Sequence[str]) -> Floats:
        """(texts, classes), on a log scale: the difference of two columns is their log-odds."""

    def probabilities(self, texts: Sequence[str]) -> Floats:
        return softmax(self.evidence(texts))


@dataclass(frozen=True)
class Examples:
    """Texts, each with the position of its true class in `classes`."""

    texts: list[str]
    labels: Integers
    classes: list[str]


def softmax(evidence: Floats) -> Floats:
    """Each class gets its own exponential, never 1 - p, so 1e-300 keeps all its digits."""
    odds: Floats = np.exp(evidence - evidence.max(axis=1, keepdims=True))
    odds /= odds.sum(axis=1, keepdims=True)
    return odds


def evidence_of(probabilities: Floats) -> Floats:
    return np.log(np.maximum(probabilities, np.finfo(np.float64).tiny))


def require(purpose: str, *packages: str) -> None:
    """Stop with a plain message if an optional package is missing."""
    if missing := [package for package in packages if find_spec(package) is None]:
        raise InputError(
            f"{purpose} needs {' and '.join(missing)}, which this environment lacks. "
            f"Run: pip install {' '.join(missing)}"
        )
