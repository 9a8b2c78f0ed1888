"""The model that `harden` starts from, and how to fit it again if that is possible."""

import logging
from collections.abc import Callable, Sequence
from copy import copy, deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import FeatureUnion, Pipeline

from oracle_service import training
from oracle_service.bridges.base import SOME_TEXTS, kind_of
from oracle_service.bridges.spec import ModelSpec
from oracle_service.guards.guard import known_words
from oracle_service.models import Kind, Preset
from oracle_service.models.base import Classifier, Examples, Floats
from oracle_service.models.estimator import Estimator, is_exactly, is_search, own_threshold
from oracle_service.models.storage import load_classifier
from oracle_service.models.tokens import WordModel
from oracle_service.models.wrapped import Wrapped, classifier_of
from shared.errors import InputError
from shared.importing import users_code

NGRAM_SIZES = (3, 4)
MAX_NGRAMS = 100_000
MIN_KNOWN_SHARE = 0.7
"""A copy that is fitted on most of a model's own data has more of its vocabulary than this."""
COMPARED = 100

log = logging.getLogger(__name__)


@dataclass
class _Checked:
    """A model whose failures end `harden` with their cause, and never count as scores."""

    model: Classifier
    classes: list[str]

    def probabilities(self, texts: Sequence[str]) -> Floats:
        with users_code("The model could not score the messages"):
            scores = self.model.probabilities(texts)
        if not np.isfinite(scores).all():
            raise InputError("The model gave a score that is not a number.")
        return scores


@dataclass(frozen=True)
class Base:
    """Any model, as an estimator with `classes_` and `predict`."""

    estimator: Any = None
    """The user's fitted model. It is deployed as it is unless a defence needs it fitted again."""
    threshold: float | None = None
    fit: Callable[[Examples], Any] | None = None
    """Fits a new estimator like it."""
    fit_with_ngrams: Callable[[Examples], Any] | None = None
    folds: int | None = None
    """The most folds that it may be fitted for."""

    @property
    def classes(self) -> list[str] | None:
        return None if self.estimator is None else list(map(str, self.estimator.classes_))

    def classifier(self, estimator: Any) -> Classifier:
        """Read the user's estimator, or a twin of it, at the user's threshold."""
        model = classifier_of(estimator, self.threshold)
        return _Checked(model, model.classes)

    def why_unlike(self, twin: Any, texts: Sequence[str]) -> str | None:
        """Tell why a `twin`, which was fitted without `texts`, can't stand in for the model."""
        if self.estimator is None:
            return None
        models = [self.classifier(each) for each in (self.estimator, twin)]
        words, kept = (set(known_words(model)) for model in models)
        if len(words & kept) < MIN_KNOWN_SHARE * len(words):
            return "It knows many words that the data lacks, so it was fitted on other messages."
        own, other = (model.probabilities(texts[:COMPARED]) for model in models)
        if len(np.unique(own)) > 2 and np.array_equal(own, other):
            return "Fitting it again changes none of its scores."
        return None


def bundled_base(
    kind: Kind, preset: Preset, seed: int, threshold: float | None = None, fitted: Any = None
) -> Base:
    def fit(examples: Examples) -> Wrapped:
        return Wrapped(training.fit(kind, examples, preset, seed), examples.classes)

    # An LSTM is too slow to train for every fold.
    return Base(fitted, threshold, fit, folds=1 if kind == "lstm" else None)


def open_base(source: Any, classes: Sequence[str], threshold: float | None, seed: int) -> Base:
    """Open a `ModelSpec`'s source, and refuse a pickle of another scikit-learn."""
    if kind_of(source)[0] != "fitted":
        model = ModelSpec(source, tuple(classes), threshold).open()
        _Checked(model, []).probabilities(SOME_TEXTS[:1])  # A function's answer names its classes.
        return Base(Wrapped(source, model.classes, {threshold: model}), threshold)
    if classes:
        raise InputError("A fitted model keeps its classes. Map the data's with --rename-label.")
    loaded = load_classifier(source, refuse_other_versions=True)
    estimator = loaded.estimator if isinstance(loaded, Estimator) else None
    while hasattr(loaded, "model"):  # The guard and the ensemble of a stored hardened model
        loaded = loaded.model
    return base_of(
        Wrapped(loaded, loaded.classes) if estimator is None else estimator, threshold, seed
    )


def base_of(estimator: Any, threshold: float | None, seed: int) -> Base:
    """Make the base of a fitted estimator, or of the one inside its guard."""
    if is_exactly(estimator, "GuardedClassifier"):
        log.info("Starting from the model inside the guard. 'Before' is that model.")
        threshold = estimator.threshold if threshold is None else threshold
        estimator = getattr(estimator, "estimator_", estimator.estimator)
    estimator = estimator.best_estimator_ if is_search(estimator) else estimator
    classifier_of(estimator, threshold)  # It refuses a threshold that can't apply.
    if isinstance(estimator, Wrapped) and isinstance(model := estimator.model, WordModel):
        return bundled_base(model.kind, model.preset, seed, threshold, estimator)
    if not hasattr(estimator, "fit") or _is_frozen(estimator):
        return Base(estimator, threshold)
    fit = partial(_fit_copy, estimator)
    with_ngrams = partial(fit, ngrams=True) if _vectorizer_of(estimator) else None
    return Base(estimator, threshold, fit, with_ngrams)


def _is_frozen(estimator: Any) -> bool:
    """Whether fitting would leave a classifier inside the estimator as it is."""
    parts = estimator.get_params().values() if hasattr(estimator, "get_params") else ()
    frozen = (part for part in (estimator, *parts) if is_exactly(part, "FrozenEstimator"))
    return any(hasattr(part, "classes_") for part in frozen)


def _fit_copy(original: Any, examples: Examples, ngrams: bool = False) -> Any:
    with users_code("A copy of the model could not be fitted on the texts"):
        estimator = _with_ngrams(_unfitted(original)) if ngrams else _unfitted(original)
        estimator.fit(examples.texts, np.asarray(original.classes_)[examples.labels])
        estimator.predict(examples.texts[:1])
    return estimator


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


def _vectorizer_of(estimator: Any) -> tuple[Pipeline, str] | None:
    """Return the pipeline that has a vectorizer of words, and the name of that step."""
    if own_threshold(estimator)[0] is not None or is_exactly(estimator, "FixedThresholdClassifier"):
        estimator = estimator.estimator
    for name, step in estimator.steps if isinstance(estimator, Pipeline) else ():
        if isinstance(step, CountVectorizer | HashingVectorizer) and step.analyzer == "word":
            return estimator, name
    return None


def _with_ngrams(template: Any) -> Any:
    """Give the vectorizer of words a twin for characters, in place."""
    found = _vectorizer_of(template)
    assert found
    pipeline, name = found
    step = pipeline[name]
    changes: dict[str, Any] = {"analyzer": "char_wb", "ngram_range": NGRAM_SIZES}
    changes |= {"stop_words": None, "tokenizer": None}
    changes["token_pattern"] = CountVectorizer().token_pattern
    if isinstance(step, CountVectorizer):
        changes |= {"vocabulary": None, "max_features": step.max_features or MAX_NGRAMS}
    union = [("words", clone(step)), ("characters", clone(step).set_params(**changes))]
    pipeline.set_params(**{name: FeatureUnion(union)})
    return template
