"""Training one of our own classifiers again, with the rewrites and with the defences."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oracle_service.hardening.defences import PULL_LIMITS, Allowance, Defences, limit_pull
from oracle_service.hardening.rewrites import Row, unrelated_examples, unrelated_rows, with_rewrites
from oracle_service.hardening.selection import Plan, Selection, Step, Trainer
from oracle_service.hardening.validation import Fold, folds
from oracle_service.models.backstop import Backstopped
from oracle_service.models.base import Examples, Floats, Mask, Model
from oracle_service.models.hardened import Hardened
from oracle_service.models.naive_bayes import NaiveBayes, fit_naive_bayes
from oracle_service.models.tokens import Preset
from oracle_service.training import Kind, Splits, fit
from shared.classes import ClassRoles, class_roles
from shared.errors import InputError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hardening:
    before: Model
    """The undefended model, trained on the same split."""
    after: Model
    held_out: Examples
    """Without the rewritten messages and their near-duplicates."""
    steps: Sequence[Step] = ()


def roles_for(classes: Sequence[str], labels: Sequence[str], rows: Sequence[Row]) -> ClassRoles:
    """Take the unwanted classes from `labels`, the names, or the only class among `rows`."""
    roles, attacked = class_roles(classes, labels), {row.label for row in rows}
    if not roles.unwanted and len(attacked) == 1:
        log.info("Taking the only class of --rewrites as --label.")
        return class_roles(classes, attacked)
    if roles.undecided:
        raise InputError(
            f"{roles} Name it with --label. If neither is, as with opinions, name both: "
            "then neither is guarded against added text."
        )
    return roles


def plan_for(classes: Sequence[str], rows: Sequence[Row], seed: int, defences: Defences) -> Plan:
    roles = roles_for(classes, defences.labels, rows)
    if not roles.guarded:
        hint = "" if roles.unwanted else " For added text too, name a class with --label."
        log.info("Only disguises are defended against.%s", hint)
    guarded = np.isin(classes, roles.guarded)
    return Plan(guarded, defences.max_loss, rows, defences.attacks, defences.without, seed)


def require_validation(splits: Splits) -> None:
    if not splits.validation.texts:
        raise InputError("There are too few distinct messages to set the defences by. Give more.")


def harden(
    kind: Kind,
    splits: Splits,
    rows: Sequence[Row],
    preset: Preset,
    seed: int,
    defences: Defences | None,
) -> Hardening:
    """Without `defences`, only adds the rewrites."""
    training = with_rewrites(splits.training, rows)
    held_out = unrelated_examples(splits.held_out, rows)
    log.info("Adding %d rewrites.", len(training.texts) - len(splits.training.texts))
    if related := len(splits.held_out.texts) - len(held_out.texts):
        log.info("Leaving %d held-out messages that resemble them out of the figures.", related)
    if defences is None:
        before, after = (fit(kind, each, preset, seed) for each in (splits.training, training))
        return Hardening(before, after, held_out)

    require_validation(splits)
    plan = plan_for(training.classes, rows, seed, defences)
    guarded = plan.guarded if plan.guarded.any() else ~plan.guarded
    parts, before = folds(splits, seed), fit(kind, splits.training, preset, seed)
    limit, change = _choose_limit(parts, rows, preset, defences, guarded)
    log.info("Limit on the pull of one word: %g in log-odds.", limit)

    def undefended(examples: Examples) -> Model:
        return before if examples is splits.training else fit(kind, examples, preset, seed)

    def defended(examples: Examples) -> Model:
        limited = limit_pull(_fit_unlimited(examples, preset, defences), guarded, limit)
        limited = replace(limited, bias=limited.bias + change)
        if kind == "nb":
            return limited
        model = fit(kind, examples, preset, seed)
        return Backstopped(classes=model.classes, model=model, backstop=limited, guarded=guarded)

    # An LSTM takes too long to be trained for every fold.
    selection = Selection(
        Trainer(undefended, defended), parts[:1] if kind == "lstm" else parts, plan
    )
    choice = selection.choose()
    model, guard = (
        selection.train(choice, splits.training),
        selection.guard(choice, splits.training),
    )
    return Hardening(before, Hardened.of(model, guard), held_out, choice.steps)


def _fit_unlimited(examples: Examples, preset: Preset, defences: Defences) -> NaiveBayes:
    return fit_naive_bayes(
        examples,
        preset,
        number_shapes=defences.number_shapes,
        count_once=defences.count_once,
        word_pairs=defences.word_pairs,
    )


def _choose_limit(
    parts: Sequence[Fold],
    rows: Sequence[Row],
    preset: Preset,
    defences: Defences,
    guarded: Mask,
) -> tuple[float, Floats]:
    """The strictest limit within the allowance, or else the closest; and its change of bias."""
    limits = PULL_LIMITS if defences.max_pull is None else [defences.max_pull]
    evidence: dict[float, list[Floats]] = {limit: [] for limit in limits}
    undefended = []
    for training, validation in parts:
        undefended.append(fit_naive_bayes(training, preset).evidence(validation.texts))
        examples = with_rewrites(training, unrelated_rows(rows, validation))
        model = _fit_unlimited(examples, preset, defences)
        features = model.features(model.read(validation.texts))
        for limit in limits:
            evidence[limit].append(
                features @ limit_pull(model, guarded, limit).weights + model.bias
            )
    labels = np.concatenate([validation.labels for _, validation in parts])
    allowance = Allowance(labels, guarded, np.vstack(undefended), defences.max_loss)
    trials = [(limit, *allowance.calibrate(np.vstack(evidence[limit]))) for limit in limits]
    return min(trials, key=lambda trial: trial[-1])[:2]
