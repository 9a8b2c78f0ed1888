"""From labelled messages to a model."""

import logging
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from oracle_service.models.base import Examples, Model, require
from oracle_service.models.logistic import fit_logistic
from oracle_service.models.naive_bayes import fit_naive_bayes
from oracle_service.models.tokens import Preset
from shared.data import split_messages
from shared.errors import InputError
from shared.messages import Message

Kind = Literal["nb", "logistic", "lstm"]
SHARES = (0.8, 0.1, 0.1)
_FEW_CLASSES = 20

log = logging.getLogger(__name__)


class Splits(NamedTuple):
    training: Examples
    validation: Examples
    """For the choices that hardening makes."""
    held_out: Examples
    """For the printed figures, and nothing else."""


def split_examples(messages: Sequence[Message], seed: int) -> Splits:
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
    splits = Splits(*(to_examples(p, classes) for p in split_messages(labelled, SHARES, seed)))
    for label, name in enumerate(classes):
        if label not in splits.training.labels:
            raise InputError(f"The class {name!r} has too few distinct messages to train on.")
    if not any(text.strip() for text in splits.training.texts):
        raise InputError("Every training message is empty. Name their column with --text-column.")
    return splits


def to_examples(messages: Sequence[Message], classes: list[str]) -> Examples:
    positions: dict[str | None, int] = {name: label for label, name in enumerate(classes)}
    labels = np.array([positions[message.label] for message in messages], np.int64)
    return Examples([message.text for message in messages], labels, classes)


def fit(kind: Kind, examples: Examples, preset: Preset, seed: int) -> Model:
    if kind == "nb":
        return fit_naive_bayes(examples, preset)
    if kind == "logistic":
        return fit_logistic(examples, preset)
    require("An LSTM", "torch")
    from oracle_service.models.lstm import fit_lstm

    return fit_lstm(examples, preset, seed)
