"""Trying each defence in turn on any classifier, and keeping those that measure well."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from statistics import median
from typing import NamedTuple

import numpy as np

from oracle_service.guards.folding import fold
from oracle_service.guards.guard import WINDOW, Guarded, known_words
from oracle_service.guards.one_way import OneWay, fit_one_way
from oracle_service.hardening import DEFENCES
from oracle_service.hardening.calibration import OFF, Calibrator, Figures, Scored, Thresholds
from oracle_service.hardening.trainers import Trainer
from oracle_service.hardening.validation import (
    Plan,
    Row,
    make_folds,
    rewrites_in,
    unrelated_examples,
)
from oracle_service.models.base import Classifier, Examples, Floats, evidence_of, lead, takes_sides
from oracle_service.training import Splits
from shared.classes import ClassRoles, class_roles
from shared.copies import DISGUISES, Copier
from shared.errors import InputError

MIN_GAIN = 0.005
"""A defence that stops a smaller share of the attacked copies is not worth its time and risk."""
MAX_WINDOW = 4 * WINDOW
"""A window is as long as the median guarded message, between `WINDOW` and this."""
NEED_SIDES = ("limit", "backstop", "threshold")
"""The defences that favour the guarded classes, and so need some classes that are not guarded."""
MIN_KNOWN_SHARE = 0.8
"""If the data has less of a model's vocabulary, the model was fitted on other data too."""

log = logging.getLogger(__name__)


class Step(NamedTuple):
    """One defence that was tried, and whether it was kept."""

    title: str
    figures: Figures
    verdict: str


@dataclass(frozen=True)
class Hardening:
    deployed: Guarded
    """The result, fitted on all the messages."""
    before: Classifier
    after: Guarded
    """`before` and `after` are fitted on the training split alone, and judged on `held_out`."""
    held_out: Examples
    steps: list[Step]


def roles_for(classes: Sequence[str], labels: Sequence[str], rows: Sequence[Row]) -> ClassRoles:
    """Take the unwanted classes from `labels`, the names, or the only class among `rows`."""
    roles, attacked = class_roles(classes, labels), {row.label for row in rows}
    if not roles.unwanted and len(attacked) == 1:
        log.info("Taking the only class of --rewrites as --label.")
        roles = class_roles(classes, attacked)
    if roles.undecided:
        raise InputError(
            f"{roles} Name it with --label. If neither is, as with opinions, name both: "
            "then neither is guarded against added text."
        )
    if not roles.guarded:
        hint = "" if roles.unwanted else " For added text too, name a class with --label."
        log.info("Only disguises are defended against.%s", hint)
    return roles


class Selection:
    """One run of `harden`. A set of defences that change how the model is fitted is a *recipe*."""

    def __init__(self, trainer: Trainer, splits: Splits, plan: Plan) -> None:
        self._trainer, self._splits, self._plan = trainer, splits, plan
        self._folds = make_folds(splits, plan, trainer.cross_validates)
        self._guarded, self._sides = plan.guarded, takes_sides(plan.guarded)
        guarded_texts = splits.training.where(plan.guarded[splits.training.labels]).texts
        usual_length = median(map(len, guarded_texts or [""]))
        self._window = int(min(max(usual_length, WINDOW), MAX_WINDOW))
        self._copies: dict[str, str] = {}
        self._fold, self._prepared = cache(fold), cache(self._prepare)
        self._tried = cache(self._try_recipe)

    def harden(self) -> Hardening:
        """Choose the defences, and fit the classifier with them."""
        training, validation, held_out = self._splits
        rewrites = rewrites_in(self._plan.rows, training.classes)
        unrelated = unrelated_examples(held_out, self._plan.rows)
        if rewrites.texts:
            log.info("Adding %d rewrites.", len(rewrites.texts))
        if related := len(held_out.texts) - len(unrelated.texts):
            log.info("Leaving %d held-out messages that resemble them out of the figures.", related)
        before = self._trainer.fit(training, (), self._guarded)
        if original := self._trainer.original:
            _warn_if_frozen(original, before, validation)
        recipe, thresholds, steps = self._choose(before)

        everything = training + validation + held_out
        if original and not recipe and not rewrites.texts:
            model = original
        else:
            _warn_of_forgotten_words(known_words(original), everything)
            prepared = self._prepared(everything, rewrites, "copies" in recipe)
            model = self._trainer.fit(prepared, recipe, self._guarded)
        has_backstop = thresholds.backstop < OFF
        backstop = self._fit_backstop(everything, rewrites) if has_backstop else None
        deployed = self._guard(model, backstop, thresholds)
        backstop = self._backstops[0] if has_backstop else None
        after = self._guard(self._tried(recipe)[0], backstop, thresholds)
        return Hardening(deployed, before, after, unrelated, steps)

    def _choose(self, before: Classifier) -> tuple[frozenset[str], Thresholds, list[Step]]:
        """Add each defence to those kept so far, and keep it if it helps. The guard is first."""
        calibrator = self._calibrator(before)
        steps = [Step("Undefended", calibrator.undefended, "")]
        refitting = frozenset({"copies", *self._trainer.defences})
        skipped = {*self._plan.without, *(() if self._sides else NEED_SIDES)}
        offered = (refitting | {"guard", "backstop", "threshold"}) - skipped
        kept, chosen = frozenset[str](), Thresholds()
        least_excess, least_passed = np.inf, 1.0
        for defence, title in DEFENCES.items():
            if defence not in offered:
                continue
            log.info("Trying: %s.", title)
            wanted = kept | {defence}
            _, scored = self._tried(wanted & refitting)
            if "backstop" in wanted:
                scored = scored._replace(backstop=self._backstop_leads)
            # A limit on the weights moves the threshold anyway, so both directions are tried.
            stricter = "threshold" in wanted or "limit" in wanted
            thresholds, figures = calibrator.best(scored, stricter)
            excess = calibrator.excess(figures)
            if (excess, figures.passed + MIN_GAIN) <= (least_excess, least_passed):
                kept, chosen, verdict = wanted, thresholds, "kept"
                least_excess, least_passed = excess, figures.passed
            else:
                verdict = "costs too much" if excess > least_excess else "buys too little"
            steps.append(Step(f"+ {title}", figures, verdict))
        if least_excess:
            log.warning("In validation it costs %.1f points more than it may.", 100 * least_excess)
        return kept & refitting, chosen, steps

    def _calibrator(self, before: Classifier) -> Calibrator:
        folds, plan = self._folds, self._plan
        scores = [before.probabilities(folds[0].probes.texts)]
        for each in folds[1:]:
            model = self._trainer.fit(each.training, (), self._guarded)
            scores.append(model.probabilities(each.probes.texts))
        labels = np.concatenate([each.probes.labels for each in folds])
        kinds = np.concatenate([each.kinds for each in folds])
        undefended = evidence_of(np.vstack(scores))
        return Calibrator(labels, kinds, plan.guarded, undefended, plan.max_loss)

    def _try_recipe(self, recipe: frozenset[str]) -> tuple[Classifier, Scored]:
        """Fit a model for each fold. Return the first one, and the scores of all the probes."""
        first, evidence, windows = None, [], []
        for each in self._folds:
            prepared = self._prepared(each.training, each.rewrites, "copies" in recipe)
            model = self._trainer.fit(prepared, recipe, self._guarded)
            first = first or model
            guard = Guarded(model=model, guarded=self._guarded, window=self._window, margin=0)
            if not self._sides:
                evidence.append(evidence_of(guard.probabilities(each.probes.texts)))
                continue
            folded = list(map(self._fold, each.probes.texts))
            guess, window = guard.guess_and_window(folded, evidence_of(model.probabilities(folded)))
            evidence.append(guess)
            windows.append(lead(window, self._guarded))
        assert first
        return first, Scored(np.vstack(evidence), np.concatenate(windows) if windows else None)

    @cached_property
    def _backstops(self) -> list[OneWay]:
        return [self._fit_backstop(each.training, each.rewrites) for each in self._folds]

    @cached_property
    def _backstop_leads(self) -> Floats:
        pairs = zip(self._backstops, self._folds, strict=True)
        return np.concatenate([b.leads(list(map(self._fold, f.probes.texts))) for b, f in pairs])

    def _fit_backstop(self, examples: Examples, rewrites: Examples) -> OneWay:
        prepared = self._prepared(examples, rewrites, "copies" not in self._plan.without)
        is_guarded = self._guarded[prepared.labels]
        guarded, honest = prepared.where(is_guarded), prepared.where(~is_guarded)
        return fit_one_way(guarded.texts, honest.texts, self._plan.seed)

    def _guard(self, model: Classifier, backstop: OneWay | None, at: Thresholds) -> Guarded:
        has_windows = at.window < OFF
        return Guarded(
            model=model,
            guarded=self._guarded,
            window=self._window if has_windows else 0,
            # The guard adds the bias to a window before it takes the margin off.
            margin=at.window + at.logit_bias if has_windows else 0.0,
            logit_bias=at.logit_bias,
            backstop=backstop and replace(backstop, bias=backstop.bias - at.backstop),
        )

    def _prepare(self, examples: Examples, rewrites: Examples, with_copies: bool) -> Examples:
        """Add attacked copies and the rewrites, and fold everything, as the guard will.

        Every class gets copies, or the model would learn that a typo means spam.
        """
        # Folding leaves nothing of invisible characters to learn from.
        attacks = [a for a in self._plan.attacks if a in DISGUISES and a != "invisible"]
        if with_copies and attacks:
            copier = Copier((), (), attacks, self._plan.seed)
            for message in examples.messages():
                if message.text not in self._copies:
                    attack = attacks[len(self._copies) % len(attacks)]
                    self._copies[message.text] = copier.copy(message, attack)
            examples += replace(examples, texts=[self._copies[text] for text in examples.texts])
        examples += rewrites
        return replace(examples, texts=list(map(self._fold, examples.texts)))


def _warn_if_frozen(original: Classifier, refitted: Classifier, validation: Examples) -> None:
    scores = original.probabilities(validation.texts)
    is_graded = len(np.unique(scores)) > 2
    if is_graded and np.array_equal(scores, refitted.probabilities(validation.texts)):
        log.warning(
            "Fitting the pipeline again changes none of its scores. If it has seen these "
            "messages, the figures flatter it: give messages that it has not seen."
        )


def _warn_of_forgotten_words(vocabulary: Sequence[str], examples: Examples) -> None:
    if not (words := [word.lower() for word in vocabulary if word.isalpha()]):
        return
    seen = set(re.findall(r"\w+", " ".join(examples.texts).lower()))
    if sum(word in seen for word in words) < MIN_KNOWN_SHARE * len(words):
        log.warning(
            "The pipeline knows many words that the data lacks, and fitting it again forgets them. "
            "Give all the data that it was fitted on, or add --without copies --without ngrams."
        )


def print_steps(steps: Sequence[Step]) -> None:
    columns = "Accuracy  False positives  In long texts   Missed  Copies that pass"
    print(f"{'In validation':<30}{columns}")
    for title, figures, verdict in steps:
        cells = ("-" if share is None else f"{share:.2%}" for share in figures)
        row = "".join(map(str.rjust, cells, (8, 17, 15, 9, 18)))
        print(f"{title:<30}{row}  {verdict}".rstrip())
    print()
