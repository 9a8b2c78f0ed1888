"""How well a model classifies messages that it was not trained on."""

from dataclasses import dataclass

import numpy as np

from oracle_service.models.backstop import lead
from oracle_service.models.base import Examples, Floats, Integers, Mask, Model
from shared.classes import ClassRoles


@dataclass(frozen=True)
class Evaluation:
    """A figure is None where the messages lack a class that it needs."""

    accuracy: float | None
    auc: float | None
    """The mean over the classes, each against the rest."""
    confusion: Integers
    """(true class, given class): the number of messages."""


def evaluate(model: Model, examples: Examples) -> Evaluation:
    confusion = np.zeros((len(model.classes),) * 2, np.int64)
    if not examples.texts:
        return Evaluation(None, None, confusion)
    evidence = model.evidence(examples.texts)
    chosen = evidence.argmax(axis=1)
    np.add.at(confusion, (examples.labels, chosen), 1)
    return Evaluation(share(chosen == examples.labels), _auc(evidence, examples), confusion)


@dataclass(frozen=True)
class Mistakes:
    """How many of `total` messages a model got wrong in one way."""

    title: str
    count: int
    total: int


def mistakes(confusion: Integers, roles: ClassRoles) -> list[Mistakes]:
    """Count what is missed and blocked for each unwanted class, or else each class's errors."""
    honest = ~np.isin(roles.classes, roles.unwanted)
    of_honest, found = confusion[honest], []
    for label, name in enumerate(roles.classes):
        own, total = confusion[label], confusion[label].sum()
        if honest.all() or not honest.any():
            found.append(Mistakes(f"Messages of {name!r} misread", total - own[label], total))
        elif not honest[label]:
            blocked = of_honest[:, label].sum()
            found.append(Mistakes(f"Messages of {name!r} missed", own[honest].sum(), total))
            found.append(Mistakes(f"Honest messages blocked as {name!r}", blocked, of_honest.sum()))
    return found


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
