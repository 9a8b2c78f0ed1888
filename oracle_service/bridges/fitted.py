"""A fitted model under the user's names for its classes, and at the user's threshold."""

from collections.abc import Sequence

import numpy as np

from oracle_service.bridges import confidences
from oracle_service.bridges.base import two_classes
from oracle_service.models.base import Classifier, Floats
from oracle_service.models.estimator import LOG_ODDS_PER_MARGIN, Estimator, margins_of
from shared.answers import position_of
from shared.errors import InputError


def adapted(model: Classifier, classes: Sequence[str], threshold: float | None) -> Classifier:
    """Apply `--classes` and `--threshold`, which is on the scale of the last class's own score."""
    if threshold is None:
        return _Named(model, classes) if classes else model
    two_classes(model.classes, "--threshold")
    if isinstance(model, Estimator) and not hasattr(model.estimator, "predict_proba"):
        if not hasattr(model.estimator, "decision_function"):
            raise InputError("This model gives only labels, so --threshold can't apply.")
    elif not 0 < threshold < 1:
        raise InputError("This model gives probabilities: --threshold lies between 0 and 1.")
    return _Named(model, classes, threshold)


def own_classes(model: Classifier) -> dict[str, str]:
    """Return the fitted model's own name for each class that it is served under."""
    own = [model._model.classes[c] for c in model._columns] if isinstance(model, _Named) else None
    return dict(zip(model.classes, own or model.classes, strict=True))


class _Named:
    def __init__(
        self, model: Classifier, classes: Sequence[str], threshold: float | None = None
    ) -> None:
        self._model, self._threshold = model, threshold
        self._columns = _columns(model.classes, classes)
        self.classes = list(classes or model.classes)

    def probabilities(self, texts: Sequence[str]) -> Floats:
        model, columns, threshold = self._model, self._columns, self._threshold
        if threshold is None:
            return model.probabilities(texts)[:, columns]
        # The user's threshold replaces an estimator's own, so it applies to the raw scores.
        if not isinstance(model, Estimator):
            scores = model.probabilities(texts)
        elif hasattr(model.estimator, "predict_proba"):
            scores = np.asarray(model.estimator.predict_proba(list(texts)), np.float64)
        else:
            first, last = margins_of(model.estimator, list(texts))[:, columns].T
            return confidences.from_scores(LOG_ODDS_PER_MARGIN * (last - first - threshold), 0)
        return confidences.with_threshold(scores[:, columns], threshold)


def _columns(own: Sequence[str], classes: Sequence[str]) -> list[int]:
    """Return the model's column for each of `classes`: by name if names match, else in order."""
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
