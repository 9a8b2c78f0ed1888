"""Hardening the user's own scikit-learn pipeline. Its estimator and its settings stay."""

import logging
from collections.abc import Sequence
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import FeatureUnion, Pipeline

from oracle_service.guards.estimators import GuardedClassifier
from oracle_service.guards.guard import known_words
from oracle_service.hardening.retraining import Hardening, require_validation
from oracle_service.hardening.rewrites import unrelated_examples
from oracle_service.hardening.selection import Choice, Plan, Selection, Trainer
from oracle_service.hardening.validation import folds
from oracle_service.models.base import Examples
from oracle_service.models.estimator import Estimator, is_exactly, is_search, own_threshold
from oracle_service.training import Splits, split_examples
from shared.data import match_label
from shared.errors import InputError
from shared.messages import Message

NGRAM_SIZES = (3, 4)
MOST_NGRAMS = 100_000
KNOWN_SHARE = 0.8
"""Of a pipeline's vocabulary, in the data. With less, it was fitted on other messages too."""

log = logging.getLogger(__name__)


def bare(base: Any) -> Any:
    """The pipeline inside an earlier hardening, or the one that a search of settings chose."""
    if is_exactly(base, "GuardedClassifier"):
        log.info("Starting again from the pipeline inside the guard. 'Before' is that pipeline.")
        base = getattr(base, "estimator_", base.estimator)
    return base.best_estimator_ if is_search(base) else base


def split_for(base: Any, messages: Sequence[Message], seed: int) -> Splits:
    """With the pipeline's own classes, in its order."""
    splits, classes = split_examples(messages, seed), list(map(str, base.classes_))
    found = splits.training.classes
    matched = [match_label(name, classes) for name in found]
    if None in matched or len(set(matched)) < len(classes):
        raise InputError(
            f"The pipeline's classes are {', '.join(classes)}, and the data's labels are "
            f"{', '.join(found)}. They have to be the same: map them with --rename-label OLD=NEW."
        )
    places = np.array([classes.index(str(name)) for name in matched])
    return Splits(*(Examples(part.texts, places[part.labels], classes) for part in splits))


def harden_pipeline(base: Any, splits: Splits, plan: Plan) -> tuple[GuardedClassifier, Hardening]:
    """What to deploy, which is fitted on all the messages, and its like on the training split."""
    require_validation(splits)
    fit = partial(_fit, base, False)
    before = fit(splits.training)
    _warn_if_frozen(base, before, splits.validation)
    with_ngrams = partial(_fit, base, True) if _with_ngrams(_unfitted(base)) else None
    trainer = Trainer(fit, fit, with_ngrams)
    selection = Selection(trainer, folds(splits, plan.seed), plan)
    choice = selection.choose()
    retrains = bool(choice.kept & {"copies", "ngrams"}) or any(row.rewrite for row in plan.rows)

    def build(examples: Examples, unchanged: Any) -> GuardedClassifier:
        estimator = selection.train(choice, examples).estimator if retrains else unchanged
        return _guarded(estimator, selection, choice, examples)

    labels = np.concatenate([part.labels for part in splits])
    everything = replace(splits.training, texts=[t for p in splits for t in p.texts], labels=labels)
    if retrains:
        _warn_of_other_data(base, everything)
    after = replace(before, estimator=build(splits.training, before.estimator))
    held_out = unrelated_examples(splits.held_out, plan.rows)
    return build(everything, base), Hardening(before, after, held_out, choice.steps)


def _guarded(
    estimator: Any, selection: Selection[Estimator], choice: Choice, examples: Examples
) -> GuardedClassifier:
    guard = selection.guard(choice, examples)
    labels = np.asarray(estimator.classes_)[guard.guarded].tolist()
    return GuardedClassifier(
        estimator, labels, guard.window, guard.margin, guard.tilt, guard.backstop
    )


def _unfitted(step: Any) -> Any:
    """Copy `step` for fitting, with the threshold and the settings that tuning has chosen."""
    if is_search(step):
        return _unfitted(step.best_estimator_)
    if is_exactly(step, "Pipeline"):
        pipeline = copy(step)
        pipeline.steps = [(name, _unfitted(each)) for name, each in step.steps]
        return pipeline
    threshold, pos_label = own_threshold(step)
    if threshold is not None:
        return FixedThresholdClassifier(
            _unfitted(getattr(step, "estimator_", step.estimator)),
            threshold=threshold,
            pos_label=pos_label,
            response_method=step.response_method,
        )
    # `clone` would lose a threshold that the user's own class keeps outside its parameters.
    is_own = hasattr(step, "predict") and not type(step).__module__.startswith("sklearn.")
    starts_afresh = not getattr(step, "warm_start", False)
    return deepcopy(step) if is_own and starts_afresh else clone(step, safe=False)


def _fit(base: Any, ngrams: bool, examples: Examples) -> Estimator:
    try:
        estimator = _with_ngrams(_unfitted(base)) if ngrams else _unfitted(base)
        estimator.fit(examples.texts, np.asarray(base.classes_)[examples.labels])
        estimator.predict(examples.texts[:1])
    except Exception as error:  # The user's own steps can raise anything.
        raise InputError(
            f"A copy of the pipeline could not be fitted on the texts ({error!r:.200}). "
            "`dancin-oracle serve --guard` needs no fitting."
        ) from error
    return Estimator(classes=examples.classes, estimator=estimator)


def _with_ngrams(template: Any) -> Any:
    """Give the vectorizer of words a twin for characters, in place. Return None if it has none."""
    inner = template.estimator if isinstance(template, FixedThresholdClassifier) else template
    for name, step in inner.steps if isinstance(inner, Pipeline) else ():
        if isinstance(step, CountVectorizer | HashingVectorizer) and step.analyzer == "word":
            changes: dict[str, Any] = {"analyzer": "char_wb", "ngram_range": NGRAM_SIZES}
            changes |= {"stop_words": None, "tokenizer": None}
            changes["token_pattern"] = CountVectorizer().token_pattern
            if isinstance(step, CountVectorizer):
                changes |= {"vocabulary": None, "max_features": step.max_features or MOST_NGRAMS}
            union = [("words", clone(step)), ("characters", clone(step).set_params(**changes))]
            inner.set_params(**{name: FeatureUnion(union)})
            return template
    return None


def _warn_if_frozen(base: Any, refitted: Estimator, validation: Examples) -> None:
    given = replace(refitted, estimator=base).probabilities(validation.texts)
    has_scores = len(np.unique(given)) > 2
    if has_scores and np.array_equal(given, refitted.probabilities(validation.texts)):
        log.warning(
            "Fitting the pipeline again changes none of its scores. If it has seen these "
            "messages, the figures flatter it: give messages that it has not seen."
        )


def _warn_of_other_data(base: Any, examples: Examples) -> None:
    words = [word for word in known_words(base) if word.isalpha()]
    seen = set(CountVectorizer().build_analyzer()(" ".join(examples.texts)))
    if words and sum(word.lower() in seen for word in words) < KNOWN_SHARE * len(words):
        log.warning(
            "The pipeline knows many words that the data lacks, and fitting it again forgets them. "
            "Give all the data that it was fitted on, or add --without copies --without ngrams."
        )
