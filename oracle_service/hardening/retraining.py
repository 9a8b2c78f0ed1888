"""Training again with the rewrites that an audit found, and with the defences."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oracle_service.hardening.defences import PULL_LIMITS, Allowance, Defences, limit_pull
from oracle_service.hardening.rewrites import Row, without_relatives
from oracle_service.models.backstop import Backstopped, stricter
from oracle_service.models.base import Examples, Model
from oracle_service.models.naive_bayes import NaiveBayes, fit_naive_bayes
from oracle_service.models.tokens import Preset
from oracle_service.training import Kind, Splits, fit, to_examples
from shared.errors import InputError
from shared.messages import Message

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
    training, validation, held_out = _add_rewrites(splits, rows)
    if defences and not validation.texts:
        raise InputError(
            "No validation messages are left to set the defences by. "
            "Give more data, or use --no-defences."
        )
    before = fit(kind, splits.training, preset, seed)
    if defences is None:
        return Hardening(before, fit(kind, training, preset, seed), held_out)

    guarded = np.isin(training.classes, [row.label for row in rows])
    log.info("Guarding: %s.", ", ".join(np.array(training.classes)[guarded]))

    def allowance_against(model: Model) -> Allowance:
        evidence = model.evidence(validation.texts)
        return Allowance(validation.labels, guarded, evidence, defences.max_loss)

    plain = before if kind == "nb" else fit("nb", splits.training, preset, seed)
    defended, excess = _defend(training, validation, preset, defences, allowance_against(plain))
    after: Model = defended
    if kind != "nb":
        model = fit(kind, training, preset, seed)
        after, excess = _add_backstop(model, defended, validation, allowance_against(before))
    if excess:
        log.warning(
            "On the validation messages, hardening costs %.1f points more than --max-loss allows.",
            100 * excess,
        )
    return Hardening(before, after, held_out)


def _add_rewrites(splits: Splits, rows: Sequence[Row]) -> Splits:
    """Rewrites join the training messages, and their relatives leave the other two parts."""
    classes = splits.training.classes
    rewrites = [Message(row.rewrite, row.label) for row in rows if row.rewrite]
    added = to_examples(list(dict.fromkeys(rewrites)), classes)
    seen = added.texts + [row.original for row in rows if row.rewrite]
    result = Splits(
        Examples(
            splits.training.texts + added.texts,
            np.append(splits.training.labels, added.labels),
            classes,
        ),
        without_relatives(splits.validation, seen),
        without_relatives(splits.held_out, seen),
    )
    log.info("Adding %d rewrites from %d results.", len(added.texts), len(rows))
    if related := len(splits.held_out.texts) - len(result.held_out.texts):
        log.info(
            "%d held-out messages resemble a rewrite, and are left out of the figures.", related
        )
    return result


def _defend(
    training: Examples,
    validation: Examples,
    preset: Preset,
    defences: Defences,
    allowance: Allowance,
) -> tuple[NaiveBayes, float]:
    """The strictest Naive Bayes within the allowance, or else the closest; and its excess."""
    unlimited = fit_naive_bayes(
        training,
        preset,
        number_shapes=defences.number_shapes,
        count_once=defences.count_once,
        word_pairs=defences.word_pairs,
    )
    features = unlimited.features(unlimited.read(validation.texts))
    trials = []
    for limit in PULL_LIMITS if defences.max_pull is None else [defences.max_pull]:
        model = limit_pull(unlimited, allowance.guarded, limit)
        change, excess = allowance.calibrate(features @ model.weights + model.bias)
        trials.append((excess, limit, replace(model, bias=model.bias + change)))
        if not excess:
            break
    excess, limit, model = min(trials, key=lambda trial: trial[0])
    log.info("Limit on the pull of one word: %g in log-odds.", limit)
    return model, excess


def _add_backstop(
    model: Model, backstop: NaiveBayes, validation: Examples, allowance: Allowance
) -> tuple[Backstopped, float]:
    """Their false positives add up, so the backstop's threshold is set again."""
    own = model.evidence(validation.texts)
    change, excess = allowance.calibrate(
        backstop.evidence(validation.texts), lambda other: stricter(own, other, allowance.guarded)
    )
    backstop = replace(backstop, bias=backstop.bias + change)
    both = Backstopped(
        classes=model.classes, model=model, backstop=backstop, guarded=allowance.guarded
    )
    return both, excess
