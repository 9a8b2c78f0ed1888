"""The guard for scikit-learn. Saved pipelines name these classes, so they stay in this module."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin, clone

from oracle_service import migrations
from oracle_service.guards.backstop import Backstop
from oracle_service.guards.folding import fold
from oracle_service.guards.guard import WINDOW, Guarded, guarded_classes
from oracle_service.guards.one_way import OneWay
from oracle_service.models.base import Classifier, Floats, Mask
from oracle_service.models.wrapped import classifier_of

__all__ = ["FoldDisguises", "GuardedClassifier"]


class _Versioned(BaseEstimator):  # type: ignore[misc]
    """An estimator that stores a format version in its pickle."""

    _format = 3

    def __getstate__(self) -> dict[str, Any]:
        state = {name: value for name, value in super().__getstate__().items() if name != "_cache"}
        return state | {"_format": self._format}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(migrations.upgrade_pickle(state))


class FoldDisguises(TransformerMixin, _Versioned):  # type: ignore[misc]
    """A first step that undoes what is surely a disguise. It learns nothing, and needs no `fit`."""

    def fit(self, texts: Iterable[str], y: Any = None) -> Self:
        return self

    def transform(self, texts: Iterable[str]) -> list[str]:
        folded = list(map(fold, _listed(texts)))
        return migrations.split_letters(folded) if self._format == 1 else folded

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.input_tags.string, tags.input_tags.two_d_array = False, True, False
        return tags


class GuardedClassifier(ClassifierMixin, _Versioned):  # type: ignore[misc]
    """A classifier of texts behind the whole guard. One that is fitted already needs no `fit`.

    `labels` are the classes that windows are searched for: by default, those named like spam.
    The other arguments are those of `Guarded`, and `dancin-oracle harden` sets them.

    The guard starts from the estimator's own `predict`, or from `threshold` on the score of the
    last class. Either is built into `predict_proba`, whose highest class is always the verdict.
    """

    # Pickles of format 1 and 2 have neither of these.
    guesses = True
    threshold: float | None = None

    def __init__(
        self,
        estimator: Any,
        labels: Sequence[Any] | None = None,
        window: int = WINDOW,
        margin: float | None = None,
        logit_bias: float = 0.0,
        backstop: Backstop | OneWay | None = None,
        guesses: bool = True,
        threshold: float | None = None,
    ) -> None:
        self.estimator, self.labels, self.window = estimator, labels, window
        self.margin, self.logit_bias, self.backstop = margin, logit_bias, backstop
        self.guesses, self.threshold = guesses, threshold

    def fit(self, texts: Iterable[str], y: Any) -> Self:
        self.estimator_ = clone(self.estimator).fit(FoldDisguises().transform(texts), y)
        self._format = _Versioned._format
        return self

    @property
    def classes_(self) -> NDArray[Any]:
        return np.asarray(self._fitted.classes_)

    def predict_proba(self, texts: Iterable[str]) -> Floats:
        return self._guard().probabilities(_listed(texts))

    def predict(self, texts: Iterable[str]) -> NDArray[Any]:
        chosen: NDArray[Any] = self.classes_[self.predict_proba(texts).argmax(axis=1)]
        return chosen

    def proved(self, texts: Iterable[str]) -> Mask:
        """Mark the texts for which `predict` gives a guarded class with any lines around them."""
        return self._guard().proved(_listed(texts))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self._fitted, "classes_")

    @property
    def _fitted(self) -> Any:
        return getattr(self, "estimator_", self.estimator)

    def _guard(self) -> Guarded:
        """Return the guard. It indexes the vocabulary, so it is kept until a parameter changes."""
        labels = None if self.labels is None else list(map(str, self.labels))
        settings = self.window, self.margin, self.logit_bias, self.guesses, self.threshold
        key = self._fitted, labels, self.backstop, settings
        if getattr(self, "_cache", [None])[0] != key:
            self._cache = key, self._new_guard(labels)
        return self._cache[1]

    def _new_guard(self, labels: list[str] | None) -> Guarded:
        classes = list(map(str, self.classes_))
        model: Classifier
        if self._format == 1:
            model, guarded = migrations.format_1_guard(self, classes, labels)
        else:
            model = classifier_of(self._fitted, self.threshold)
            guarded = guarded_classes(classes, labels)
        return Guarded(
            model=model,
            guarded=guarded,
            window=self.window,
            margin=self.margin,
            logit_bias=self.logit_bias,
            backstop=self.backstop,
            guesses=self.guesses,
            as_written=self._format > 1,
        )


def _listed(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str):
        raise ValueError("Expected a list of texts, and got one text.")
    if hasattr(texts, "columns"):  # A data frame would give the names of its columns.
        if len(texts.columns) > 1:
            raise ValueError("Expected texts, and got a data frame. Pass its column of texts.")
        return list(np.asarray(texts)[:, 0])
    return list(texts)
