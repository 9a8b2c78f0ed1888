"""A fitted model under the user's names for its classes, and with its true verdict."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oracle_service.bridges import confidences
from oracle_service.bridges.base import position_of, two_classes
from oracle_service.models.base import Classifier, Floats
from oracle_service.models.foreign import Pipeline
from shared.errors import InputError

LOG_ODDS_PER_MARGIN = 3.0
"""An SVM's surest support vectors have a margin of 1, which then reads as 95% and not as 73%."""


def adapted(model: Classifier, classes: Sequence[str], threshold: float | None) -> Classifier:
    """`threshold` is on the scale of the model's own score for the last of `classes`."""
    estimator = model.estimator if isinstance(model, Pipeline) else None
    has_margins = hasattr(estimator, "decision_function") and not hasattr(
        estimator, "predict_proba"
    )
    if threshold is not None:
        two_classes(model.classes, "--threshold")
    if has_margins:
        return _Margins(estimator, model.classes, classes, threshold)
    if threshold is not None:
        if estimator is not None and not hasattr(estimator, "predict_proba"):
            raise InputError("This model gives only labels, so --threshold can't apply.")
        if not 0 < threshold < 1:
            raise InputError("This model gives probabilities: --threshold lies between 0 and 1.")
    elif _decides_apart(estimator):
        model = _OwnVerdict(model, estimator)
    return _Named(model, classes, threshold) if classes or threshold is not None else model


class _Named:
    def __init__(self, model: Classifier, classes: Sequence[str], threshold: float | None) -> None:
        self._model, self._threshold = model, threshold
        self._columns = _columns(model.classes, classes)
        self.classes = list(classes or model.classes)

    def probabilities(self, texts: Sequence[str]) -> Floats:
        scores = self._model.probabilities(texts)[:, self._columns]
        if self._threshold is None:
            return scores
        return confidences.with_threshold(scores, self._threshold)


class _Margins:
    """An estimator with `decision_function` and no probabilities, such as an SVM."""

    def __init__(
        self, estimator: Any, own: list[str], classes: Sequence[str], threshold: float | None
    ) -> None:
        self._estimator, self._threshold = estimator, threshold
        self._columns = _columns(own, classes)
        self.classes = list(classes or own)

    def probabilities(self, texts: Sequence[str]) -> Floats:
        margins = np.asarray(self._estimator.decision_function(list(texts)), np.float64)
        if margins.ndim == 1:
            margins = np.column_stack([np.zeros_like(margins), margins])
        if self._threshold is not None:
            first, last = margins[:, self._columns].T
            return confidences.from_scores(
                LOG_ODDS_PER_MARGIN * (last - first - self._threshold), 0
            )
        many = len(self.classes) > 2
        if many or _decides_apart(self._estimator):
            verdicts = _verdicts(self._estimator, texts)
        else:
            verdicts = margins.argmax(axis=1).tolist()
        by_pairs = getattr(_last_step(self._estimator), "decision_function_shape", "") == "ovo"
        if many and by_pairs:  # No margin is a class's own.
            return np.eye(len(self.classes))[verdicts][:, self._columns]
        scores = confidences.from_margins(LOG_ODDS_PER_MARGIN * margins)
        return confidences.with_verdicts(scores, verdicts)[:, self._columns]


class _OwnVerdict:
    """An estimator whose `predict` need not choose its most probable class."""

    def __init__(self, model: Classifier, estimator: Any) -> None:
        self._model, self._estimator = model, estimator
        self.classes = model.classes

    def probabilities(self, texts: Sequence[str]) -> Floats:
        verdicts = _verdicts(self._estimator, texts)
        return confidences.with_verdicts(self._model.probabilities(texts), verdicts)


def _last_step(estimator: Any) -> Any:
    while True:
        if hasattr(estimator, "steps"):
            estimator = estimator.steps[-1][1]
        elif hasattr(estimator, "best_estimator_"):
            estimator = estimator.best_estimator_
        else:
            return estimator


def _decides_apart(estimator: Any) -> bool:
    """As `FixedThresholdClassifier`, `TunedThresholdClassifierCV` and `SVC(probability=True)`."""
    step = _last_step(estimator)
    return hasattr(step, "response_method") or getattr(step, "probability", None) is True


def _verdicts(estimator: Any, texts: Sequence[str]) -> list[int]:
    classes = list(estimator.classes_)
    return [classes.index(label) for label in estimator.predict(list(texts))]


def _columns(own: Sequence[str], classes: Sequence[str]) -> list[int]:
    """For each of `classes`, the model's column: by name if it has those names, else in order."""
    in_order = list(range(len(own)))
    if not classes:
        return in_order
    mismatch = f"--classes names {', '.join(classes)}, and the model has {', '.join(own)}."
    if len(classes) != len(own):
        raise InputError(f"{mismatch} Name each of them.")
    places = [position_of(name, classes) for name in own]
    if set(places) == set(in_order):
        return [places.index(place) for place in in_order]
    named = {name.casefold() for name in classes}
    if any(name.casefold() in named and places[i] != i for i, name in enumerate(own)):
        raise InputError(f"{mismatch} Give the names in the model's order.")
    return in_order
