"""The folds that defences are chosen on, and keeping a scan's rewrites out of them."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from random import Random

import numpy as np
from pydantic import BaseModel

from oracle_service.hardening import MAX_LOSS
from oracle_service.hardening.calibration import LONG_CHARS, Probes
from oracle_service.models.base import Examples, Mask, takes_sides
from shared import results
from shared.classes import ClassRoles
from shared.copies import WITH_NUMBERS, Copier
from shared.data import match_label, split_messages
from shared.data.splits import without_duplicates
from shared.errors import InputError
from shared.messages import Message

ENOUGH_TO_CALIBRATE = 10_000
"""Folds are added until they hold this many messages, as a threshold rests on the top few."""
PARTS = 5
ENOUGH_LONG, MAX_ORDERS = 400, 3
MAX_ATTACKED, MAX_ATTACKED_CHARS = 300, 120_000
"""Limits on the messages that each attack is tried on, over all folds."""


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
    target_fpr: float | None = None
    rows: Sequence[Row] = ()
    """Results whose rewrites are trained on."""
    attacks: Sequence[str] = WITH_NUMBERS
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
    texts: list[str]
    """The validation messages, their attacked copies and long honest texts."""
    probes: Probes


def make_folds(
    examples: Examples, unseen: Examples | None, plan: Plan, most: int | None
) -> list[Fold]:
    """Return up to `most` folds. With `unseen`, only those of the examples are validated on."""
    classes, pairs, total = examples.classes, [], 0
    parts = split_messages(examples.messages(), [1] * PARTS, plan.seed)
    eligible = set((unseen or examples).texts)
    for index, part in enumerate(parts):
        rest = Examples.of(list(chain(*parts[:index], *parts[index + 1 :])), classes)
        part = [message for message in part if message.text in eligible]
        if part and len(np.unique(rest.labels)) == len(classes):
            pairs.append((rest, part))
            total += len(part)
        if total >= ENOUGH_TO_CALIBRATE or len(pairs) == most:
            break
    if not pairs:
        raise InputError("There are too few distinct messages to set the defences by. Give more.")
    return [_fold(rest, part, plan, len(part) / total) for rest, part in pairs]


def _fold(training: Examples, messages: list[Message], plan: Plan, share: float) -> Fold:
    """Make a fold that has this `share` of all the validation messages."""
    classes, sides = training.classes, takes_sides(plan.guarded)
    diluted = plan.roles.guarded if sides else ()
    copier, rng = Copier(messages, diluted, plan.attacks, plan.seed), Random(plan.seed)
    targets = {m.text: m for m in messages if m.label in diluted or not sides}
    some = rng.sample(list(targets), min(len(targets), math.ceil(share * MAX_ATTACKED)))
    attacked = [targets[t] for t in sample_within(some, int(share * MAX_ATTACKED_CHARS), rng)]
    long = _long_texts([m for m in messages if m.label not in diluted and sides], share, rng)
    copies = [Message(copier.copy(m, name), m.label) for m in attacked for name in copier.attacks]
    examples = Examples.of([*messages, *long, *copies], classes)
    kinds = np.repeat([0, 1, 2], [len(messages), len(long), len(copies)])
    is_long = np.array([len(text) >= LONG_CHARS for text in examples.texts]) & (kinds < 2)
    opens = np.ones(len(kinds), bool)
    opens[kinds == 2] = np.arange(len(copies)) % max(1, len(copier.attacks)) == 0
    probes = Probes(examples.labels, kinds == 0, is_long, kinds == 2, opens)

    unrelated = set(without_duplicates(_trained_texts(plan.rows), of=[m.text for m in messages]))
    rows = [row for row in plan.rows if unrelated.issuperset(_trained_texts([row]))]
    return Fold(training, rewrites_in(rows, classes), examples.texts, probes)


def _long_texts(honest: Sequence[Message], share: float, rng: Random) -> list[Message]:
    """Run short honest messages of one class together, in several orders if long ones are few."""
    long: list[Message] = []
    wanted = share * ENOUGH_LONG - sum(len(m.text) >= LONG_CHARS for m in honest)
    for _ in range(MAX_ORDERS):
        for name in sorted({str(m.label) for m in honest}):
            texts = [m.text for m in honest if m.label == name]
            rng.shuffle(texts)
            long += [Message(text, name) for text in run_together(texts, LONG_CHARS)]
        if len(long) >= wanted:
            break
    return long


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


def _trained_texts(rows: Sequence[Row]) -> list[str]:
    return [text for row in rows if row.rewrite for text in (row.original, row.rewrite)]


def run_together(texts: Sequence[str], size: int) -> list[str]:
    """Join the short ones among `texts` into long texts of about `size` characters."""
    long, current = [], ""
    for text in texts:
        if 2 * len(text) < size and len(current := f"{current}{text}\n") >= size:
            long.append(current)
            current = ""
    return long


def sample_within(texts: Sequence[str], chars: int, rng: Random) -> list[str]:
    """Take a random sample of at most about `chars` characters in all."""
    total = sum(map(len, texts))
    return list(texts) if total <= chars else rng.sample(texts, 1 + len(texts) * chars // total)
