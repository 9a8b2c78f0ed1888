"""Trying each defence in turn on any classifier, and keeping those that measure well."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cache, cached_property
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from oracle_service.guards.backstop import Backstop
from oracle_service.guards.estimators import GuardedClassifier
from oracle_service.guards.folding import fold
from oracle_service.guards.guard import WINDOW, Guarded
from oracle_service.hardening import DEFENCES, OPTIONAL_DEFENCES
from oracle_service.hardening.bases import Base
from oracle_service.hardening.calibration import Calibrator, Choice, Moves, Probes, Scored
from oracle_service.hardening.fitting import fit_backstop, mean_backstop, span_for
from oracle_service.hardening.outcome import Outcome, Step
from oracle_service.hardening.progress import Doing
from oracle_service.hardening.twins import REFITTING, Twins
from oracle_service.hardening.validation import Plan, Row, make_folds, rewrites_in
from oracle_service.models.base import Examples, Floats, evidence_of, lead, stricter, takes_sides
from shared.classes import ClassRoles, class_roles
from shared.errors import InputError

MIN_GAIN = 0.01
"""A defence that lowers the weakness by less is not worth its risk."""
SLOW, MIN_GAIN_IF_SLOW = ("readings", "ngrams"), 0.2
"""These defences multiply the time to score, so beside a good backstop they have to gain more."""
GOOD_BACKSTOP = 0.5
"""A good backstop proves at least this share of the guarded messages."""
MAX_WINDOW = 4 * WINDOW
"""A window is as long as the median guarded message, between `WINDOW` and this."""
WINDOW_SLACK = 1.1
"""A window has to lead by this many times as much as any window of an honest text did."""
SURE = 50.0
"""The log-odds that stand in for those of a model that is not judged."""

log = logging.getLogger(__name__)


class _Read(NamedTuple):
    """The model's evidence on the validation texts, and the margin that its windows got."""

    evidence: Floats
    margin: float | None = None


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
    """One run of `harden`.

    The model is judged on `unseen`, or else through twins that are fitted without each fold. If
    neither is possible, it is taken to be right about every message and fooled by every attack.
    """

    def __init__(
        self, base: Base, examples: Examples, unseen: Examples | None, plan: Plan, doing: Doing
    ) -> None:
        self._base, self._plan, self._doing = base, plan, doing
        self._guarded, self._sides = plan.guarded, takes_sides(plan.guarded)
        if plan.target_fpr is not None and not self._sides:
            raise InputError("--target-fpr needs a guarded class, and an honest one. See --label.")
        if unseen:
            again = set(unseen.texts)
            examples = examples.where(np.array([t not in again for t in examples.texts])) + unseen
        self._examples = examples
        self._folds = make_folds(examples, unseen, plan, None if unseen else base.folds)
        self._probes = Probes(
            *map(np.concatenate, zip(*(f.probes for f in self._folds), strict=True))
        )
        self._guarded_texts = examples.where(self._guarded[examples.labels]).texts
        usual_length = median(map(len, self._guarded_texts or [""]))
        self._window = int(min(max(usual_length, WINDOW), MAX_WINDOW))
        self._twins, self._read = Twins(base, plan, doing), cache(self._score)
        self._refits = not unseen and self._twins.can_stand_in(self._folds[0])
        self._judged = self._refits or bool(unseen)
        if plan.target_fpr is not None and not self._judged:
            raise InputError(
                "--target-fpr is measured on messages that the model has not seen. Give them "
                "with --unseen, which may name the same file as --data."
            )

    def harden(self) -> Outcome:
        """Choose the defences, and fit the classifier with them."""
        plan, before = self._plan, self._before
        if rewrites := rewrites_in(plan.rows, self._examples.classes).texts:
            log.info("Adding %d rewrites.", len(rewrites))
        calibrator = Calibrator(self._probes, self._guarded, before, plan.max_loss, plan.target_fpr)
        kept, choice, steps = self._choose(calibrator)
        after, proved = calibrator.held_out(self._scored(kept), self._moves(kept))
        if choice.excess:
            log.warning("In validation it costs %.1f points more than it may.", 100 * choice.excess)
        hardened = self._deployed(kept, choice)
        return Outcome(hardened, plan, steps, self._judged, self._probes, before, after, proved)

    def _choose(self, calibrator: Calibrator) -> tuple[frozenset[str], Choice, list[Step]]:
        """Add each defence to those kept so far, and keep it if it helps. The guard is first."""
        offered = {
            "backstop": self._sides,
            "readings": self._sides and self._judged,
            "copies": self._refits,
            "ngrams": self._refits and self._base.fit_with_ngrams is not None,
            "threshold": self._sides and self._judged,
        }

        def tried(defences: frozenset[str]) -> Choice:
            scored = self._scored(defences)
            self._doing("Setting the thresholds")
            return calibrator.best(scored, self._moves(defences))

        best = tried(kept := frozenset({"guard"}))
        steps = [
            Step("Undefended", calibrator.undefended, ""),
            Step("+ Guard", best.figures, "kept"),
        ]
        for defence in filter(offered.get, OPTIONAL_DEFENCES):
            if defence in self._plan.without:
                continue
            log.info("Trying: %s.", DEFENCES[defence])
            choice = tried(wanted := kept | {defence})
            needed = MIN_GAIN_IF_SLOW if defence in SLOW and _proves_most(best) else MIN_GAIN
            gain = best.figures.weakness - choice.figures.weakness
            if (choice.excess, needed) <= (best.excess, gain):
                kept, best, verdict = wanted, choice, "kept"
            else:
                verdict = "costs too much" if choice.excess > best.excess else "buys too little"
            steps.append(Step(f"+ {DEFENCES[defence]}", choice.figures, verdict))
        return kept, best, steps

    def _moves(self, defences: frozenset[str]) -> Moves:
        return "both" if "threshold" in defences else "lenient" if self._judged else "no"

    def _scored(self, defences: frozenset[str]) -> Scored:
        read = self._read(defences & REFITTING, "readings" in defences)
        return Scored(read.evidence, self._backstop_scores if "backstop" in defences else None)

    @cached_property
    def _before(self) -> Floats:
        if not self._judged:
            labels, honest = self._probes.labels, np.argmin(self._guarded)
            return SURE * np.eye(len(self._guarded))[np.where(self._probes.is_copy, honest, labels)]
        scores = []
        for number, each in enumerate(self._folds, 1):
            plain = self._twins.plain(each.training) if self._refits else self._base.estimator
            self._doing(f"Scoring fold {number} of {len(self._folds)}")
            scores.append(self._base.classifier(plain).probabilities(each.texts))
        return evidence_of(np.vstack(scores))

    def _score(self, recipe: frozenset[str], readings: bool) -> _Read:
        """Score every fold behind the guard. With `readings`, add the guesses and the windows."""
        if not self._judged:
            return _Read(self._before)
        evidence, windows = [], []
        for number, each in enumerate(self._folds, 1):
            estimator = self._estimator(each.training, each.rewrites, recipe)
            self._doing(f"Scoring fold {number} of {len(self._folds)} behind the guard")
            model = self._base.classifier(estimator)
            guard = Guarded(model=model, guarded=self._guarded, window=0, guesses=not self._sides)
            folded = list(map(fold, each.texts))
            if not self._sides:
                evidence.append(evidence_of(guard.probabilities(each.texts)))
            elif not readings:
                first = evidence_of(model.probabilities(folded))
                evidence.append(guard.strictest_reading(each.texts, folded, first))
            else:
                start = sum(map(len, evidence))
                first = self._read(recipe, False).evidence[start : start + len(folded)]
                guard = replace(guard, window=self._window, margin=0, guesses=True)
                guess, window = guard.guess_and_window(folded, first)
                evidence.append(guess)
                windows.append(window)
        if not windows:
            return _Read(np.vstack(evidence))
        guess, window, guarded = np.vstack(evidence), np.vstack(windows), self._guarded
        passes = ~guarded[self._probes.labels] & (lead(guess, guarded) <= 0)
        margin = float(WINDOW_SLACK * lead(window, guarded)[passes].max(initial=0))
        return _Read(stricter(guess, window - margin * guarded, guarded), margin)

    def _estimator(self, examples: Examples, rewrites: Examples, recipe: frozenset[str]) -> Any:
        if not self._refits:
            return self._base.estimator
        return self._twins.defended(examples, rewrites, recipe)

    @cached_property
    def _backstops(self) -> list[Backstop]:
        span, fitted = span_for(self._guarded_texts), []
        for number, each in enumerate(self._folds):
            self._doing(f"Fitting the backstop of fold {number + 1} of {len(self._folds)}")
            examples = each.training + each.rewrites
            guarded, honest = (
                examples.where(s[examples.labels]).texts for s in (self._guarded, ~self._guarded)
            )
            seed = self._plan.seed + number
            fitted.append(fit_backstop(guarded, honest, span, self._plan.attacks, seed))
        return fitted

    @cached_property
    def _backstop_scores(self) -> Floats:
        pairs = zip(self._backstops, self._folds, strict=True)
        return np.concatenate([backstop.scores(each.texts) for backstop, each in pairs])

    def _deployed(self, kept: frozenset[str], choice: Choice) -> GuardedClassifier:
        """Put the guard around the user's own model, or around one that is fitted on all data."""
        estimator, recipe, at = self._base.estimator, kept & REFITTING, choice.thresholds
        rewrites = rewrites_in(self._plan.rows, self._examples.classes)
        if estimator is None or recipe or rewrites.texts:
            estimator = self._estimator(self._examples, rewrites, recipe)
        backstop = mean_backstop(self._backstops) if min(at.margins) < np.inf else None
        margin = self._read(recipe, "readings" in kept).margin
        hardened = GuardedClassifier(
            estimator,
            labels=np.asarray(estimator.classes_)[self._guarded].tolist(),
            window=0 if margin is None else self._window,
            margin=margin,
            logit_bias=at.logit_bias,
            backstop=backstop and replace(backstop, margins=at.margins),
            guesses="readings" in kept
            or not self._sides
            or not (self._judged or _proves_most(choice)),
            threshold=self._base.threshold,
        )
        hardened.class_roles_ = asdict(self._plan.roles)
        return hardened


def _proves_most(choice: Choice) -> bool:
    return (choice.figures.proved or 0) >= GOOD_BACKSTOP
