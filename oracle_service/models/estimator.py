"""Reading a scikit-learn classifier by its own verdict, for serving, guarding and hardening."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from oracle_service.bridges import confidences
from oracle_service.models.base import Floats

LOG_ODDS_PER_MARGIN = 3.0
"""An SVM's surest support vectors have a margin of 1, which then reads as 95% and not as 73%."""


@dataclass(kw_only=True)
class Estimator:
    """A fitted scikit-learn classifier that takes raw texts."""

    classes: list[str]
    estimator: Any

    def probabilities(self, texts: Sequence[str]) -> Floats:
        return own_confidences(self.estimator, texts)


def own_confidences(estimator: Any, texts: Sequence[str]) -> Floats:
    """Return (texts, classes) confidences whose highest is the class that `predict` gives."""
    step, inputs = _last_step(estimator, list(texts))
    if is_exactly(step, "GuardedClassifier"):  # Its `predict` would only run the guard again.
        return np.asarray(step.predict_proba(inputs), np.float64)
    classes, predicted = list(estimator.classes_), step.predict(inputs)
    if np.shape(predicted)[1:] == (len(classes),):  # A multi-label model has no one verdict.
        return np.asarray(step.predict_proba(inputs), np.float64)
    try:
        positions = {label: position for position, label in enumerate(classes)}
        verdicts = [positions[label] for label in np.ravel(predicted)]
    except KeyError as error:
        raise ValueError(f"`predict` gave {error}, which is not among `classes_`") from error
    scores = _scores(step, inputs, classes)
    if scores is None:
        return np.eye(len(classes))[verdicts]
    return confidences.with_verdicts(scores, verdicts)


def own_threshold(step: Any) -> tuple[Any, Any]:
    """Return the threshold and `pos_label` of a threshold classifier, or None for each."""
    if is_exactly(step, "TunedThresholdClassifierCV"):
        return step.best_threshold_, step._curve_scorer._get_pos_label()
    if is_exactly(step, "FixedThresholdClassifier") and step.threshold != "auto":
        return step.threshold, step.pos_label
    return None, None


def margins_of(estimator: Any, inputs: Any) -> Floats:
    """Return `decision_function` as (texts, classes), also where there are two classes."""
    margins = np.asarray(estimator.decision_function(inputs), np.float64)
    return margins if margins.ndim == 2 else np.outer(margins, [0, 1])


def is_exactly(step: Any, name: str) -> bool:
    """Whether `step` has this class of ours or scikit-learn's. A subclass may predict otherwise."""
    kind = type(step)
    return kind.__name__ == name and kind.__module__.startswith(("sklearn.", "oracle_service."))


def is_search(step: Any) -> bool:
    """Whether `step` is a fitted search that leaves predicting to its `best_estimator_`."""
    in_library = type(step).__module__.startswith("sklearn.model_selection.")
    return in_library and hasattr(step, "best_estimator_")


def _last_step(step: Any, inputs: Any) -> tuple[Any, Any]:
    """Return the step that decides and its inputs, so that texts are vectorized only once."""
    if is_search(step):
        return _last_step(step.best_estimator_, inputs)
    if is_exactly(step, "FrozenEstimator"):
        return _last_step(step.estimator, inputs)
    if not is_exactly(step, "Pipeline"):
        return step, inputs
    for _, transformer in step.steps[:-1]:
        if transformer not in (None, "passthrough"):
            inputs = transformer.transform(inputs)
    return _last_step(step.steps[-1][1], inputs)


def _scores(step: Any, inputs: Any, classes: list[Any]) -> Floats | None:
    """Return confidences with a known threshold moved to one half, or None for labels only."""
    threshold, pos_label = own_threshold(step)
    # The columns with the class that the threshold applies to last. It is its own inverse.
    order = [1, 0] if pos_label == classes[0] else [0, 1]
    has_probabilities = hasattr(step, "predict_proba")
    if has_probabilities and getattr(step, "response_method", None) != "decision_function":
        scores = np.asarray(step.predict_proba(inputs), np.float64)
        if threshold is None or not 0 < threshold < 1:
            return scores
        return confidences.with_threshold(scores[:, order], threshold)[:, order]
    by_pairs = len(classes) > 2 and getattr(step, "decision_function_shape", None) == "ovo"
    if by_pairs or not hasattr(step, "decision_function"):
        return None
    margins = margins_of(step, inputs)
    if threshold is not None:
        margins[:, order[1]] -= threshold
    # Beside probabilities, as in logistic regression, margins are log-odds already.
    return confidences.from_margins(margins * (1 if has_probabilities else LOG_ODDS_PER_MARGIN))
