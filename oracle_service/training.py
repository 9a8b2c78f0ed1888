"""Splitting labelled messages, fitting a bundled classifier, and judging it on held-out ones."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from oracle_service.models import Kind, Preset
from oracle_service.models.base import Classifier, Examples, Integers, evidence_of, lead
from oracle_service.models.linear import fit_logistic, fit_naive_bayes
from oracle_service.models.tokens import WordModel
from shared.classes import ClassRoles
from shared.data import match_label, split_messages
from shared.errors import InputError
from shared.messages import Message
from shared.terminal import printable

SHARES = (0.8, 0.1, 0.1)
_FEW_CLASSES = 20

log = logging.getLogger(__name__)


class Splits(NamedTuple):
    training: Examples
    validation: Examples
    """Hardening makes its choices on these."""
    held_out: Examples
    """The printed figures come from these."""


def split_examples(
    messages: Sequence[Message], seed: int, model: Classifier | None = None
) -> Splits:
    """Split labelled messages 80/10/10. The classes are sorted, or are those of `model`."""
    labelled = [message for message in messages if message.label is not None]
    classes = sorted({message.label for message in messages if message.label is not None})
    if len(classes) < 2:
        found = f"only the class {classes[0]!r}" if classes else "no labels"
        raise InputError(f"Training needs messages of two or more classes; the data has {found}.")
    if len(classes) > max(_FEW_CLASSES, len(labelled) / 2):
        raise InputError(
            f"{len(labelled):,} messages have {len(classes):,} different labels. "
            "Name the column of classes with --label-column."
        )
    if unlabelled := len(messages) - len(labelled):
        log.warning("Left out %d messages that have no label.", unlabelled)
    splits = Splits(*(Examples.of(p, classes) for p in split_messages(labelled, SHARES, seed)))
    for label, name in enumerate(classes):
        if label not in splits.training.labels:
            raise InputError(f"The class {name!r} has too few distinct messages to train on.")
    if not any(text.strip() for text in splits.training.texts):
        raise InputError("Every training message is empty. Name their column with --text-column.")
    return _in_order_of(model.classes, splits) if model else splits


def _in_order_of(classes: list[str], splits: Splits) -> Splits:
    """Renumber the labels to follow a fitted model's `classes`."""
    found = splits.training.classes
    matched = [match_label(name, classes) for name in found]
    if None in matched or len(set(matched)) < len(classes):
        raise InputError(
            f"The pipeline's classes are {', '.join(classes)}, and the data's labels are "
            f"{', '.join(found)}. They have to be the same: map them with --rename-label OLD=NEW."
        )
    places = np.array([classes.index(str(name)) for name in matched])
    return Splits(*(Examples(part.texts, places[part.labels], classes) for part in splits))


def fit(kind: Kind, examples: Examples, preset: Preset, seed: int) -> WordModel:
    if kind == "nb":
        return fit_naive_bayes(examples, preset)
    if kind == "logistic":
        return fit_logistic(examples, preset)
    from oracle_service.models.lstm import fit_lstm  # It needs torch.

    return fit_lstm(examples, preset, seed)


class Evaluation(NamedTuple):
    """A figure is None where the messages lack a class that it needs."""

    accuracy: float | None
    auc: float | None
    """The mean over the classes, each against the rest."""
    confusion: Integers
    """(true class, given class): the number of messages."""


class Mistakes(NamedTuple):
    """How many of `total` messages a model got wrong in one way."""

    title: str
    wrong: int
    total: int

    def __str__(self) -> str:
        return f"{self.wrong:,} ({self.wrong / self.total:.2%})" if self.total else "too few"


def evaluate(model: Classifier, examples: Examples) -> Evaluation:
    texts, labels, columns = examples.texts, examples.labels, np.arange(len(model.classes))
    confusion = np.zeros((len(columns), len(columns)), np.int64)
    if not texts:
        return Evaluation(None, None, confusion)
    # The AUC ranks by logits where the model has them, since probabilities tie at 0 and 1.
    logits = getattr(model, "evidence", None)
    evidence = logits(texts) if logits else evidence_of(model.probabilities(texts))
    np.add.at(confusion, (labels, evidence.argmax(axis=1)), 1)
    auc = None
    if len(present := np.unique(labels)) > 1:
        areas = [roc_auc_score(labels == c, lead(evidence, columns == c)) for c in present]
        auc = float(np.mean(areas))
    return Evaluation(float(confusion.trace() / len(texts)), auc, confusion)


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


def print_figures(columns: Mapping[str, Evaluation], roles: ClassRoles) -> None:
    figures = list(columns.values())
    table = [
        [f"On {figures[0].confusion.sum():,} held-out messages", *columns],
        ["Accuracy", *(_cell(each.accuracy, ".2%") for each in figures)],
        ["AUC", *(_cell(each.auc, ".4f") for each in figures)],
    ]
    for row in zip(*(mistakes(each.confusion, roles) for each in figures), strict=True):
        table.append([f"{printable(row[0].title)}, of {row[0].total:,}", *map(str, row)])
    width = max(len(title) for title, *_ in table)
    for title, *cells in table:
        print((title.ljust(width) + "".join(cell.rjust(16) for cell in cells)).rstrip())


def warn_of_losses(
    before: Evaluation, after: Evaluation, roles: ClassRoles, max_loss: float
) -> None:
    rows = (mistakes(each.confusion, roles) for each in (before, after))
    for old, new in zip(*rows, strict=True):
        if new.wrong - old.wrong > max(1, max_loss * old.total):  # One message may be chance.
            change = f"from {old.wrong:,} to {new.wrong:,} of {old.total:,} held out"
            log.warning("%s rose %s. Check that before you deploy it.", old.title, change)


def _cell(figure: float | None, spec: str) -> str:
    return "too few" if figure is None else format(figure, spec)
