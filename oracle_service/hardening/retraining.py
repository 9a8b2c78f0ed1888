"""Training again with the rewrites that an audit found, and with the defences."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from oracle_service.hardening.defences import PULL_LIMITS, Allowance, Defences, limit_pull
from oracle_service.hardening.rewrites import Row, unrelated_examples, unrelated_rows, with_rewrites
from oracle_service.models.backstop import Backstopped, stricter
from oracle_service.models.base import Examples, Floats, Mask, Model
from oracle_service.models.naive_bayes import NaiveBayes, fit_naive_bayes
from oracle_service.models.tokens import Preset
from oracle_service.training import Kind, Splits, fit, to_examples
from shared.data import split_messages
from shared.errors import InputError
from shared.messages import Message

_ENOUGH_TO_CALIBRATE = 3_000
_FOLDS = 8

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hardening:
    before: Model
    """What `train` gives for the same data and seed."""
    after: Model
    held_out: Examples
    """Without the rewritten messages and their near-duplicates."""


def harden(
    kind: Kind,
    splits: Splits,
    rows: Sequence[Row],
    preset: Preset,
    seed: int,
    defences: Defences | None,
) -> Hardening:
    """Guards each class that `rows` attacked. Without `defences`, only adds the rewrites."""
    training = with_rewrites(splits.training, rows)
    held_out = unrelated_examples(splits.held_out, rows)
    log.info("Adding %d rewrites.", len(training.texts) - len(splits.training.texts))
    if related := len(splits.held_out.texts) - len(held_out.texts):
        log.info("Leaving %d held-out messages that resemble them out of the figures.", related)
    if defences and not splits.validation.texts:
        raise InputError(
            "There are too few distinct messages to set the defences by. "
            "Give more data, or use --no-defences."
        )
    before = fit(kind, splits.training, preset, seed)
    if defences is None:
        return Hardening(before, fit(kind, training, preset, seed), held_out)

    guarded = np.isin(training.classes, [row.label for row in rows])
    log.info("Guarding: %s.", ", ".join(np.array(training.classes)[guarded]))
    limit, change, excess = _choose_limit(_folds(splits, seed), rows, preset, defences, guarded)
    log.info("Limit on the pull of one word: %g in log-odds.", limit)
    limited = limit_pull(_fit_unlimited(training, preset, defences), guarded, limit)
    defended = replace(limited, bias=limited.bias + change)
    after: Model = defended
    if kind != "nb":
        model = fit(kind, training, preset, seed)
        if (validation := unrelated_examples(splits.validation, rows)).texts:
            undefended = before.evidence(validation.texts)
            allowance = Allowance(validation.labels, guarded, undefended, defences.max_loss)
            defended, excess = _calibrate_behind(model, defended, validation, allowance)
        after = Backstopped(classes=model.classes, model=model, backstop=defended, guarded=guarded)
    if excess:
        log.warning("In validation it costs %.1f points more than --max-loss.", 100 * excess)
    return Hardening(before, after, held_out)


def _folds(splits: Splits, seed: int) -> list[tuple[Examples, Examples]]:
    """What to fit on and what to validate on: the real split, then more for a small corpus.

    A threshold set on a few hundred messages would rest on their one or two false positives.
    """
    training, validation, _ = splits
    folds = [(training, validation)]
    if wanted := math.ceil(_ENOUGH_TO_CALIBRATE / len(validation.texts)) - 1:
        classes = training.classes
        messages = list(map(Message, training.texts, (classes[i] for i in training.labels)))
        parts = split_messages(messages, [1] * _FOLDS, seed)
        for index, part in enumerate(parts[:wanted]):
            rest = to_examples(list(chain(*parts[:index], *parts[index + 1 :])), classes)
            if part and len(np.unique(rest.labels)) == len(classes):
                folds.append((rest, to_examples(part, classes)))
    return folds


def _fit_unlimited(examples: Examples, preset: Preset, defences: Defences) -> NaiveBayes:
    return fit_naive_bayes(
        examples,
        preset,
        number_shapes=defences.number_shapes,
        count_once=defences.count_once,
        word_pairs=defences.word_pairs,
    )


def _choose_limit(
    folds: Sequence[tuple[Examples, Examples]],
    rows: Sequence[Row],
    preset: Preset,
    defences: Defences,
    guarded: Mask,
) -> tuple[float, Floats, float]:
    """The strictest limit within the allowance, or else the closest; its bias change and excess."""
    limits = PULL_LIMITS if defences.max_pull is None else [defences.max_pull]
    evidence: dict[float, list[Floats]] = {limit: [] for limit in limits}
    undefended = []
    for training, validation in folds:
        undefended.append(fit_naive_bayes(training, preset).evidence(validation.texts))
        examples = with_rewrites(training, unrelated_rows(rows, validation))
        model = _fit_unlimited(examples, preset, defences)
        features = model.features(model.read(validation.texts))
        for limit in limits:
            evidence[limit].append(
                features @ limit_pull(model, guarded, limit).weights + model.bias
            )
    labels = np.concatenate([validation.labels for _, validation in folds])
    allowance = Allowance(labels, guarded, np.vstack(undefended), defences.max_loss)
    trials = [(limit, *allowance.calibrate(np.vstack(evidence[limit]))) for limit in limits]
    return min(trials, key=lambda trial: trial[-1])


def _calibrate_behind(
    model: Model, backstop: NaiveBayes, validation: Examples, allowance: Allowance
) -> tuple[NaiveBayes, float]:
    """Their false positives add up, so the backstop's threshold is set again."""
    own = model.evidence(validation.texts)
    change, excess = allowance.calibrate(
        backstop.evidence(validation.texts), lambda other: stricter(own, other, allowance.guarded)
    )
    return replace(backstop, bias=backstop.bias + change), excess
