"""The messages that defences are chosen on, and keeping a scan's rewrites out of them."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from random import Random

import numpy as np
from pydantic import BaseModel

from oracle_service.guards.one_way import run_together, sample_within
from oracle_service.hardening import MAX_LOSS
from oracle_service.hardening.calibration import CLEAN, LONG
from oracle_service.models.base import Examples, Mask, takes_sides
from oracle_service.training import Splits
from shared import results
from shared.classes import ClassRoles
from shared.copies import ATTACKS, Copier
from shared.data import match_label, split_messages
from shared.data.splits import without_duplicates
from shared.errors import InputError
from shared.messages import Message

ENOUGH_TO_CALIBRATE = 3_000
"""With fewer validation messages, a threshold would rest on one or two false positives."""
PARTS = 4
MAX_ATTACKED, MAX_ATTACKED_CHARS = 300, 60_000
"""Limits on the messages that each attack is tried on, over all folds."""
LONG_CHARS = 1_000


class Row(BaseModel):
    """The part of a result that hardening needs. `label` is the original's true class."""

    original: str
    label: str
    rewrite: str | None


@dataclass(frozen=True)
class Plan:
    """What the user asked `harden` for."""

    roles: ClassRoles
    max_loss: float = MAX_LOSS
    rows: Sequence[Row] = ()
    """Results whose rewrites are trained on."""
    attacks: Sequence[str] = ATTACKS
    """The attacks that copies are made with, for training and for validation."""
    without: Collection[str] = ()
    seed: int = 0

    @property
    def guarded(self) -> Mask:
        return np.isin(self.roles.classes, self.roles.guarded)


@dataclass(frozen=True)
class Fold:
    """Messages to fit a model on, and other texts to judge it on."""

    training: Examples
    rewrites: Examples
    """More to fit on: the rewrites that resemble no validation message."""
    probes: Examples
    """The validation messages, their attacked copies and long honest texts."""
    kinds: list[str]
    """For each probe: `CLEAN`, `LONG` or the name of an attack."""


def make_folds(splits: Splits, plan: Plan, cross_validate: bool) -> list[Fold]:
    """Return the validation split's fold, then for a small corpus more from the training split."""
    training, validation, _ = splits
    if not validation.texts:
        raise InputError("There are too few distinct messages to set the defences by. Give more.")
    pairs, classes = [(training, validation)], training.classes
    missing = ENOUGH_TO_CALIBRATE - len(validation.texts)
    if cross_validate and missing > 0:
        parts = split_messages(training.messages(), [1] * PARTS, plan.seed)
        for index, part in enumerate(parts[: math.ceil(missing * PARTS / len(training.texts))]):
            rest = Examples.of(list(chain(*parts[:index], *parts[index + 1 :])), classes)
            if part and len(np.unique(rest.labels)) == len(classes):
                pairs.append((rest, Examples.of(part, classes)))
    total = sum(len(part.texts) for _, part in pairs)
    return [_fold(rest, part, plan, len(part.texts) / total) for rest, part in pairs]


def _fold(training: Examples, validation: Examples, plan: Plan, share: float) -> Fold:
    """Make a fold that has this `share` of all the validation messages."""
    messages, classes, sides = validation.messages(), validation.classes, takes_sides(plan.guarded)
    diluted = plan.roles.guarded if sides else ()
    copier, rng = Copier(messages, diluted, plan.attacks, plan.seed), Random(plan.seed)
    targets = {m.text: m for m in messages if m.label in diluted or not sides}
    some = rng.sample(list(targets), min(len(targets), math.ceil(share * MAX_ATTACKED)))
    attacked = [targets[t] for t in sample_within(some, int(share * MAX_ATTACKED_CHARS), rng)]
    probes = [(message, CLEAN) for message in messages]
    for attack in copier.attacks:
        probes += [(Message(copier.copy(m, attack), m.label), attack) for m in attacked]
    for name in sorted(set(classes) - set(diluted)) if sides else ():
        honest = [message.text for message in messages if message.label == name]
        probes += [(Message(text, name), LONG) for text in run_together(honest, LONG_CHARS)]

    unrelated = set(without_duplicates(_trained_texts(plan.rows), of=validation.texts))
    rows = [row for row in plan.rows if unrelated.issuperset(_trained_texts([row]))]
    examples = Examples.of([message for message, _ in probes], classes)
    return Fold(training, rewrites_in(rows, classes), examples, [kind for _, kind in probes])


def read_rows(path: Path, classes: Sequence[str]) -> list[Row]:
    """Read a results file, and spell its labels as in `classes`."""
    rows = []
    for number, row in results.read_rows(path, Row).items():
        if (label := match_label(row.label, classes)) is None:
            raise InputError(
                f"Line {number} of {path}: the label {row.label!r} is not among the data's "
                f"classes, which are {', '.join(classes)}."
            )
        rows.append(row.model_copy(update={"label": label}))
    return rows


def rewrites_in(rows: Sequence[Row], classes: list[str]) -> Examples:
    """Return each distinct rewrite under its true label."""
    rewrites = dict.fromkeys(Message(row.rewrite, row.label) for row in rows if row.rewrite)
    return Examples.of(list(rewrites), classes)


def unrelated_examples(examples: Examples, rows: Sequence[Row]) -> Examples:
    """Return the examples that a model may be tested on after it has trained on `rows`."""
    if not (trained_on := _trained_texts(rows)):
        return examples
    unrelated = set(without_duplicates(examples.texts, of=trained_on))
    return examples.where(np.array([text in unrelated for text in examples.texts], bool))


def _trained_texts(rows: Sequence[Row]) -> list[str]:
    return [text for row in rows if row.rewrite for text in (row.original, row.rewrite)]
