"""The guard for scikit-learn. Saved pipelines name these classes, so they stay in this module."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone

from oracle_service.guards.folding import fold
from oracle_service.guards.guard import WINDOW, Guard, guarded_classes, known_words
from oracle_service.guards.guessing import Guesser
from oracle_service.guards.one_way import OneWay
from oracle_service.models.base import Floats, softmax

__all__ = ["FoldDisguises", "GuardedClassifier"]


class FoldDisguises(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """A first step that undoes what is surely a disguise. It learns nothing, and needs no `fit`."""

    def fit(self, texts: Iterable[str], y: Any = None) -> Self:
        return self

    def transform(self, texts: Iterable[str]) -> list[str]:
        return list(map(fold, _listed(texts)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.input_tags.string, tags.input_tags.two_d_array = False, True, False
        return tags


class GuardedClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier of texts behind the whole guard. One that is fitted already needs no `fit`.

    `labels` are the classes that windows are searched for: by default, those named like spam.
    The other arguments are those of `Guard`, and `dancin-oracle harden` sets them.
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

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_known"}

    @property
    def _fitted(self) -> Any:
        return getattr(self, "estimator_", self.estimator)

    def _score(self, texts: Sequence[str]) -> Floats:
        return confidences(self._fitted, texts)

    def _guard(self) -> Guard:
        if getattr(self, "_known", [None])[0] is not self._fitted:
            self._known = self._fitted, Guesser(known_words(self._fitted))
        mask = guarded_classes(list(map(str, self.classes_)), self.labels)
        return Guard(mask, self._known[1], self.window, self.margin, self.tilt, self.backstop)


def confidences(estimator: Any, texts: Sequence[str]) -> Floats:
    """(texts, classes). The margins of an SVM are read as log-odds, which keeps its verdict."""
    if hasattr(estimator, "predict_proba"):
        return np.asarray(estimator.predict_proba(list(texts)), np.float64)
    if not hasattr(estimator, "decision_function"):
        chosen = np.asarray(estimator.predict(list(texts)))
        return np.asarray(chosen[:, None] == np.asarray(estimator.classes_), np.float64)
    margins = np.asarray(estimator.decision_function(list(texts)), np.float64)
    return softmax(margins if margins.ndim == 2 else np.outer(margins, [0, 1]))


def _listed(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str):
        raise ValueError("Expected a list of texts, and got one text.")
    return list(texts)
