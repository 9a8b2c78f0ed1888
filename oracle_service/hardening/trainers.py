"""How `harden` fits and saves a classifier: a bundled one, or the user's own pipeline."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Collection
from copy import copy, deepcopy
from dataclasses import asdict, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import sklearn
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import FeatureUnion, Pipeline

from oracle_service import training
from oracle_service.guards.estimators import GuardedClassifier
from oracle_service.guards.guard import Guarded
from oracle_service.models import Kind, Preset
from oracle_service.models.base import Classifier, Examples, Mask, lead
from oracle_service.models.estimator import Estimator, is_exactly, is_search, own_threshold
from oracle_service.models.linear import Ensemble, NaiveBayes, fit_naive_bayes
from oracle_service.models.storage import load_pipeline, save_model, save_pickle
from shared.classes import ClassRoles
from shared.errors import InputError

WEIGHT_LIMIT = 0.2
"""The most log-odds by which one word may favour another class over a guarded one."""
PAIR_LIMIT_FACTOR = 10
"""A pair of words is harder to plant in a text, so its limit is this many times as high."""
NGRAM_SIZES = (3, 4)
MAX_NGRAMS = 100_000

log = logging.getLogger(__name__)


class Trainer(ABC):
    """What `Selection` needs to know about one kind of classifier."""

    defences: Collection[str] = ()
    """The names of the defences that `fit` can apply."""
    original: Classifier | None = None
    """The user's fitted model. It is deployed as it is unless a defence needs it fitted again."""
    cross_validates = True

    @abstractmethod
    def fit(self, examples: Examples, defences: Collection[str], guarded: Mask) -> Classifier:
        """Fit a new model, with those of `defences` that this trainer offers."""

    @abstractmethod
    def save(self, hardened: Guarded, roles: ClassRoles, path: Path) -> None:
        """Write a model from `fit`, or the original, with its guard."""


class BundledTrainer(Trainer):
    """Trains the classifier of `--model`. Its defences are those of Naive Bayes."""

    defences = ("pairs", "limit")

    def __init__(self, kind: Kind, preset: Preset, seed: int) -> None:
        self._kind = kind
        self.cross_validates = kind != "lstm"  # An LSTM is too slow to train for every fold.
        # Recipes share their examples, and often differ only in the Naive Bayes.
        self._fit_plain = cache(partial(training.fit, kind, preset=preset, seed=seed))
        self._fit_bayes = cache(partial(fit_naive_bayes, preset=preset))

    def fit(self, examples: Examples, defences: Collection[str], guarded: Mask) -> Classifier:
        if "pairs" not in defences and "limit" not in defences:
            return self._fit_plain(examples)
        bayes = self._fit_bayes(examples, with_pairs="pairs" in defences)
        if "limit" in defences:
            bayes = _recentred(limit_weights(bayes, guarded), guarded, examples)
        if self._kind == "nb":
            return bayes
        model = self._fit_plain(examples)
        return Ensemble(classes=model.classes, model=model, bayes=bayes, guarded=guarded)

    def save(self, hardened: Guarded, roles: ClassRoles, path: Path) -> None:
        save_model(hardened, path, roles)


def limit_weights(model: NaiveBayes, guarded: Mask, limit: float = WEIGHT_LIMIT) -> NaiveBayes:
    """Cap how far a feature favours any class over a guarded one. The other way has no cap."""
    counts = len(model.vocabulary), len(model.pairs)
    limits = np.repeat([limit, PAIR_LIMIT_FACTOR * limit], counts)
    floor = (model.weights.max(axis=1) - limits)[:, None]
    return replace(model, weights=np.where(guarded, model.weights.clip(min=floor), model.weights))


def _recentred(model: NaiveBayes, guarded: Mask, examples: Examples) -> NaiveBayes:
    """Offset a limit's lean to the guarded classes, so that they get their true share of texts."""
    leads = lead(model.evidence(examples.texts), guarded)
    boundary = np.quantile(leads, 1 - guarded[examples.labels].mean())
    return replace(model, bias=model.bias - boundary * guarded)


class PipelineTrainer(Trainer):
    """Fits copies of the user's scikit-learn pipeline, with its own estimator and settings."""

    def __init__(self, path: Path) -> None:
        pipeline = load_pipeline(path)
        if is_exactly(pipeline, "GuardedClassifier"):
            log.info("Starting from the pipeline inside the guard. 'Before' is that pipeline.")
            pipeline = getattr(pipeline, "estimator_", pipeline.estimator)
        if is_search(pipeline):
            pipeline = pipeline.best_estimator_
        self._pipeline = pipeline
        self.original = Estimator(classes=list(map(str, pipeline.classes_)), estimator=pipeline)
        self.defences = ("ngrams",) if _with_ngrams(_unfitted(pipeline)) else ()

    def fit(self, examples: Examples, defences: Collection[str], guarded: Mask) -> Classifier:
        try:
            estimator = _unfitted(self._pipeline)
            if "ngrams" in defences:
                estimator = _with_ngrams(estimator)
            estimator.fit(examples.texts, np.asarray(self._pipeline.classes_)[examples.labels])
            estimator.predict(examples.texts[:1])
        except Exception as error:  # The user's own steps can raise anything.
            raise InputError(
                f"A copy of the pipeline could not be fitted on the texts ({error!r:.200}). "
                "`dancin-oracle serve --guard` needs no fitting."
            ) from error
        return Estimator(classes=examples.classes, estimator=estimator)

    def save(self, hardened: Guarded, roles: ClassRoles, path: Path) -> None:
        assert isinstance(hardened.model, Estimator)
        labels = np.asarray(self._pipeline.classes_)[hardened.guarded].tolist()
        settings = hardened.window, hardened.margin, hardened.logit_bias, hardened.backstop
        classifier = GuardedClassifier(hardened.model.estimator, labels, *settings)
        classifier.class_roles_ = asdict(roles)
        save_pickle(classifier, path, "harden")
        log.info("Where it is loaded, install dancin and scikit-learn %s.", sklearn.__version__)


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


def _with_ngrams(template: Any) -> Any:
    """Give the vectorizer of words a twin for characters, in place. Return None if it has none."""
    inner = template.estimator if isinstance(template, FixedThresholdClassifier) else template
    for name, step in inner.steps if isinstance(inner, Pipeline) else ():
        if isinstance(step, CountVectorizer | HashingVectorizer) and step.analyzer == "word":
            changes: dict[str, Any] = {"analyzer": "char_wb", "ngram_range": NGRAM_SIZES}
            changes |= {"stop_words": None, "tokenizer": None}
            changes["token_pattern"] = CountVectorizer().token_pattern
            if isinstance(step, CountVectorizer):
                changes |= {"vocabulary": None, "max_features": step.max_features or MAX_NGRAMS}
            union = [("words", clone(step)), ("characters", clone(step).set_params(**changes))]
            inner.set_params(**{name: FeatureUnion(union)})
            return template
    return None
