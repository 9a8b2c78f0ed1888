"""Splitting labelled messages, fitting a bundled classifier, and judging it on held-out ones."""

import logging
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from oracle_service.models import Kind, Preset
from oracle_service.models.base import Classifier, Examples, Floats, Integers, evidence_of, lead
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
    held_out: Examples
    """The printed figures come from these."""


def split_examples(messages: Sequence[Message], seed: int) -> Splits:
    """Take 80% of the labelled messages for training, and hold out 10%."""
    examples = labelled_examples(messages)
    first, _, last = split_messages(examples.messages(), SHARES, seed)
    splits = Splits(Examples.of(first, examples.classes), Examples.of(last, examples.classes))
    for label, name in enumerate(examples.classes):
        if label not in splits.training.labels:
            raise InputError(f"The class {name!r} has too few distinct messages to train on.")
    return splits


def labelled_examples(messages: Sequence[Message], order: list[str] | None = None) -> Examples:
    """Keep the labelled messages. The classes are sorted, or follow a fitted model's `order`."""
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
    if not any(message.text.strip() for message in labelled):
        raise InputError("Every training message is empty. Name their column with --text-column.")
    examples = Examples.of(labelled, classes)
    if order is None:
        return examples
    matched = [match_label(name, order) for name in classes]
    if None in matched or len(set(matched)) < len(order):
        raise InputError(
            f"The model's classes are {', '.join(order)}, and the data's labels are "
            f"{', '.join(classes)}. They have to be the same: map them with --rename-label OLD=NEW."
        )
    places = np.array([order.index(str(name)) for name in matched])
    return Examples(examples.texts, places[examples.labels], order)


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
    if not examples.texts:
        return evaluation_of(np.empty((0, len(model.classes))), examples.labels)
    # The AUC ranks by logits where the model has them, since probabilities tie at 0 and 1.
    texts, logits = examples.texts, getattr(model, "evidence", None)
    evidence = logits(texts) if logits else evidence_of(model.probabilities(texts))
    return evaluation_of(evidence, examples.labels)


def evaluation_of(evidence: Floats, labels: Integers) -> Evaluation:
    columns = np.arange(evidence.shape[1])
    confusion = np.zeros((len(columns), len(columns)), np.int64)
    np.add.at(confusion, (labels, evidence.argmax(axis=1)), 1)
    auc = None
    if len(present := np.unique(labels)) > 1:
        areas = [roc_auc_score(labels == c, lead(evidence, columns == c)) for c in present]
        auc = float(np.mean(areas))
    return Evaluation(confusion.trace() / len(labels) if len(labels) else None, auc, confusion)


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


def print_figures(
    columns: Mapping[str, Evaluation], roles: ClassRoles, more: Sequence[Sequence[Mistakes]] = ()
) -> None:
    """Print a column for each evaluation, with `more` rows of counts at the end."""
    figures = list(columns.values())
    table = [
        [f"On {figures[0].confusion.sum():,} held-out messages", *columns],
        ["Accuracy", *(_cell(each.accuracy, ".2%") for each in figures)],
        ["AUC", *(_cell(each.auc, ".4f") for each in figures)],
    ]
    for row in [*zip(*(mistakes(each.confusion, roles) for each in figures), strict=True), *more]:
        table.append([f"{printable(row[0].title)}, of {row[0].total:,}", *map(str, row)])
    width = max(len(title) for title, *_ in table)
    for title, *cells in table:
        print((title.ljust(width) + "".join(cell.rjust(16) for cell in cells)).rstrip())


def _cell(figure: float | None, spec: str) -> str:
    return "too few" if figure is None else format(figure, spec)
