"""The folds that defences are chosen on, with attacked copies and long honest texts added."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from random import Random

import numpy as np

from oracle_service.guards import fold
from oracle_service.guards.guard import takes_sides
from oracle_service.hardening.one_way import run_together, within
from oracle_service.hardening.trials import CLEAN, LONG
from oracle_service.models.base import Examples, Mask
from oracle_service.training import Splits, to_examples
from shared.copies import Copier
from shared.data import split_messages
from shared.messages import Message

ENOUGH_TO_CALIBRATE = 3_000
PARTS = 4
ATTACKED_CHARS = 60_000
MOST_ATTACKED = 300
"""The messages that each attack is tried on, over all folds, come to neither more nor longer."""
LONG_CHARS = 1_000

Fold = tuple[Examples, Examples]
"""What to fit on, and what to validate on."""


@dataclass(frozen=True)
class Probes:
    texts: list[str]
    folded: list[str]
    labels: list[int]
    kinds: list[str]


def folds(splits: Splits, seed: int) -> list[Fold]:
    """The real split, then more for a small corpus.

    A threshold set on a few hundred messages would rest on their one or two false positives.
    """
    training, validation, _ = splits
    found = [(training, validation)]
    missing = ENOUGH_TO_CALIBRATE - len(validation.texts)
    if (wanted := math.ceil(missing * PARTS / len(training.texts))) > 0:
        classes = training.classes
        parts = split_messages(to_messages(training), [1] * PARTS, seed)
        for index, part in enumerate(parts[:wanted]):
            rest = to_examples(list(chain(*parts[:index], *parts[index + 1 :])), classes)
            if part and len(np.unique(rest.labels)) == len(classes):
                found.append((rest, to_examples(part, classes)))
    return found


def probes(
    validation: Examples, guarded: Mask, attacks: Sequence[str], share: float, seed: int
) -> Probes:
    """The messages, their attacked copies and long honest texts. `share` is this fold's of all."""
    messages, classes, sides = to_messages(validation), validation.classes, takes_sides(guarded)
    diluted = [name for name, is_in in zip(classes, guarded, strict=True) if is_in and sides]
    copier, rng = Copier(messages, diluted, attacks, seed), Random(seed)
    targets = {m.text: m for m in messages if m.label in diluted or not sides}
    some = rng.sample(list(targets), min(len(targets), math.ceil(share * MOST_ATTACKED)))
    attacked = [targets[text] for text in within(some, int(share * ATTACKED_CHARS), rng)]
    rows = [(m.text, m.label, CLEAN) for m in messages]
    rows += [(copier.copy(m, name), m.label, name) for name in copier.attacks for m in attacked]
    for name in sorted(set(classes) - set(diluted)) if sides else ():
        honest = [message.text for message in messages if message.label == name]
        rows += [(text, name, LONG) for text in run_together(honest, LONG_CHARS)]
    texts = [text for text, _, _ in rows]
    labels = [classes.index(str(label)) for _, label, _ in rows]
    return Probes(texts, list(map(fold, texts)), labels, [kind for _, _, kind in rows])


def to_messages(examples: Examples) -> list[Message]:
    return list(map(Message, examples.texts, (examples.classes[i] for i in examples.labels)))
