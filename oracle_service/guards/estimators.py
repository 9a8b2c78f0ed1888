"""The guard for scikit-learn. Saved pipelines name these classes, so they stay in this module."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone

from oracle_service.guards.characters import PLAIN, UNSTYLED, Table
from oracle_service.guards.folding import fold
from oracle_service.guards.guard import WINDOW, Guard, guarded_classes, known_words
from oracle_service.guards.guessing import Guesser
from oracle_service.guards.one_way import OneWay
from oracle_service.models.base import Floats, Mask, softmax
from oracle_service.models.estimator import margins_of, own_confidences
from shared.classes import class_named

__all__ = ["FoldDisguises", "GuardedClassifier"]


_SPLIT_LETTERS = Table(lambda c: c.translate(UNSTYLED) if c.translate(PLAIN) == c else c)
"""Format 1 folded letters such as Thai sara am into parts, and what it fitted knows only those."""


class _Versioned(BaseEstimator):  # type: ignore[misc]
    """Stores a format version in its pickle. One without a version is of format 1."""

    _format = 2

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in super().__getstate__().items() if name != "_known"}
        return state | {"_format": self._format}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"_format": 1} | state)


class FoldDisguises(TransformerMixin, _Versioned):  # type: ignore[misc]
    """A first step that undoes what is surely a disguise. It learns nothing, and needs no `fit`."""

    def fit(self, texts: Iterable[str], y: Any = None) -> Self:
        return self

    def transform(self, texts: Iterable[str]) -> list[str]:
        folded = list(map(fold, _listed(texts)))
        return _with_split_letters(folded) if self._format == 1 else folded

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.input_tags.string, tags.input_tags.two_d_array = False, True, False
        return tags


class GuardedClassifier(ClassifierMixin, _Versioned):  # type: ignore[misc]
    """A classifier of texts behind the whole guard. One that is fitted already needs no `fit`.

    `labels` are the classes that windows are searched for: by default, those named like spam.
    The other arguments are those of `Guard`, and `dancin-oracle harden` sets them.

    It starts from the estimator's own `predict`. A threshold of the estimator's is built into
    `predict_proba`, whose highest class is always the verdict. A pickle of format 1 keeps the
    reading that its `margin` and `tilt` were chosen with.
    """

    def __init__(
        self,
        estimator: Any,
        labels: Sequence[Any] | None = None,
        window: int = WINDOW,
        margin: float | None = None,
        tilt: float = 0.0,
        backstop: OneWay | None = None,
    ) -> None:
        self.estimator, self.labels, self.window = estimator, labels, window
        self.margin, self.tilt, self.backstop = margin, tilt, backstop

    def fit(self, texts: Iterable[str], y: Any) -> Self:
        self.estimator_ = clone(self.estimator).fit(FoldDisguises().transform(texts), y)
        self._format = _Versioned._format
        return self

    @property
    def classes_(self) -> NDArray[Any]:
        return np.asarray(self._fitted.classes_)

    def predict_proba(self, texts: Iterable[str]) -> Floats:
        return self._guard().probabilities(self._score, _listed(texts))

    def predict(self, texts: Iterable[str]) -> NDArray[Any]:
        chosen: NDArray[Any] = self.classes_[self.predict_proba(texts).argmax(axis=1)]
        return chosen

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self._fitted, "classes_")

    @property
    def _fitted(self) -> Any:
        return getattr(self, "estimator_", self.estimator)

    def _score(self, texts: Sequence[str]) -> Floats:
        if self._format > 1:
            return own_confidences(self._fitted, texts)
        if hasattr(self, "estimator_") or self.margin is not None:  # `fit` or `harden` fitted it.
            texts = _with_split_letters(texts)
        return _format_1_confidences(self._fitted, texts)

    def _guard(self) -> Guard:
        labels = None if self.labels is None else list(map(str, self.labels))
        known = getattr(self, "_known", None)
        if not known or known[0] is not self._fitted or known[1] != labels:
            guesser = Guesser(known_words(self._fitted))
            self._known = known = self._fitted, labels, self._mask(labels), guesser
        settings = self.window, self.margin, self.tilt, self.backstop
        return Guard(known[2], known[3], *settings, as_written=self._format > 1)

    def _mask(self, labels: list[str] | None) -> Mask:
        classes = list(map(str, self.classes_))
        if self._format == 1 and labels:  # Any class could be guarded, even an opinion.
            return np.isin(classes, [class_named(label, classes) for label in labels])
        return guarded_classes(classes, labels)


def _format_1_confidences(estimator: Any, texts: Sequence[str]) -> Floats:
    """Read the estimator's raw scores, whatever its `predict` makes of them."""
    if hasattr(estimator, "predict_proba"):
        return np.asarray(estimator.predict_proba(list(texts)), np.float64)
    if hasattr(estimator, "decision_function"):
        return softmax(margins_of(estimator, list(texts)))
    return own_confidences(estimator, texts)


def _with_split_letters(texts: Sequence[str]) -> list[str]:
    return [text if text.isascii() else text.translate(_SPLIT_LETTERS) for text in texts]


def _listed(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str):
        raise ValueError("Expected a list of texts, and got one text.")
    return list(texts)
