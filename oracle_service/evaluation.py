"""How well a model classifies messages that it was not trained on."""

from dataclasses import dataclass

import numpy as np

from oracle_service.models.backstop import lead
from oracle_service.models.base import Examples, Floats, Mask, Model


@dataclass(frozen=True)
class Evaluation:
    """A figure is None where the messages lack a class that it needs."""

    accuracy: float | None
    auc: float | None
    """The mean over the classes, each against the rest."""
    false_positives: dict[str, float | None]
    """For each class, the share of the other classes' messages that were put in it."""


def evaluate(model: Model, examples: Examples) -> Evaluation:
    if not examples.texts:
        return Evaluation(None, None, dict.fromkeys(model.classes))
    evidence = model.evidence(examples.texts)
    chosen, labels = evidence.argmax(axis=1), examples.labels
    return Evaluation(
        accuracy=share(chosen == labels),
        auc=_auc(evidence, examples),
        false_positives={
            name: share(chosen[labels != label] == label)
            for label, name in enumerate(model.classes)
        },
    )


def share(outcomes: Mask) -> float | None:
    return float(outcomes.mean()) if len(outcomes) else None


def _auc(evidence: Floats, examples: Examples) -> float | None:
    """Ranks by log-odds, since probabilities tie at 0 and 1."""
    from sklearn.metrics import roc_auc_score  # Slow to import, and unused in serving.

    present = np.unique(examples.labels)
    if len(present) < 2:
        return None
    columns = np.arange(len(examples.classes))
    areas = [roc_auc_score(examples.labels == c, lead(evidence, columns == c)) for c in present]
    return float(np.mean(areas))
