"""Trying each defence in turn, and keeping those that measure well."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import chain, compress
from statistics import median
from typing import Generic, Literal, TypeVar

import numpy as np

from oracle_service.guards import fold
from oracle_service.guards.guard import WINDOW, Guard, known_words, takes_sides
from oracle_service.guards.guessing import Guesser
from oracle_service.guards.one_way import OneWay
from oracle_service.hardening.one_way import fit_one_way
from oracle_service.hardening.rewrites import Row, unrelated_rows, with_rewrites
from oracle_service.hardening.trials import OFF, Figures, Scored, Thresholds, Trials
from oracle_service.hardening.validation import Fold, Probes, probes, to_messages
from oracle_service.models.backstop import lead
from oracle_service.models.base import Classifier, Examples, Floats, Mask, evidence_of
from shared.copies import ATTACKS, DISGUISES, Copier

Defence = Literal["guard", "backstop", "copies", "ngrams", "threshold"]
TITLES: dict[Defence, str] = {
    "guard": "Guard",
    "backstop": "One-way backstop",
    "copies": "Training on attacked copies",
    "ngrams": "Character n-grams",
    "threshold": "Stricter threshold",
}
LEAST_GAIN = 0.005
"""Of the attacked copies. A defence that stops fewer is not worth its time and its risk."""
LONGEST_WINDOW = 4 * WINDOW
"""A window is as long as the usual guarded message, between `WINDOW` and this."""

Trained = TypeVar("Trained", bound=Classifier)
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trainer(Generic[Trained]):
    undefended: Callable[[Examples], Classifier]
    """What costs are counted from."""
    fit: Callable[[Examples], Trained]
    with_ngrams: Callable[[Examples], Trained] | None = None


@dataclass(frozen=True)
class Plan:
    guarded: Mask
    max_loss: float
    rows: Sequence[Row] = ()
    attacks: Sequence[str] = ATTACKS
    """Those that copies are made with, for training and for validation."""
    without: Collection[str] = ()
    seed: int = 0


@dataclass(frozen=True)
class Step:
    title: str
    figures: Figures
    verdict: str = ""


@dataclass(frozen=True)
class Choice:
    kept: frozenset[Defence]
    thresholds: Thresholds
    steps: list[Step] = field(default_factory=list)


class Selection(Generic[Trained]):
    def __init__(self, trainer: Trainer[Trained], folds: Sequence[Fold], plan: Plan) -> None:
        self._trainer, self._plan = trainer, plan
        self._training = [training for training, _ in folds]
        self._rows = [unrelated_rows(plan.rows, validation) for _, validation in folds]
        total = sum(len(validation.texts) for _, validation in folds)
        self._probes = [
            probes(part, plan.guarded, plan.attacks, len(part.texts) / total, plan.seed)
            for _, part in folds
        ]
        first = self._training[0]
        lengths = [
            len(t) for t, i in zip(first.texts, first.labels, strict=True) if plan.guarded[i]
        ]
        self._window = int(min(max(median(lengths or [0]), WINDOW), LONGEST_WINDOW))
        self._copies: dict[str, str] = {}
        self._fold, self._read = cache(fold), cache(self._read_with)

    def choose(self) -> Choice:
        """Each defence is added to those kept so far. The guard's folding is always kept."""
        plan, sides = self._plan, takes_sides(self._plan.guarded)
        undefended = [
            Scored.plain(evidence_of(self._trainer.undefended(training).probabilities(each.texts)))
            for training, each in zip(self._training, self._probes, strict=True)
        ]
        labels = np.concatenate([each.labels for each in self._probes])
        kinds = np.concatenate([each.kinds for each in self._probes])
        trials = Trials(labels, kinds, plan.guarded, Scored.join(undefended), plan.max_loss)
        unfit = {"backstop": not sides, "threshold": not sides}
        unfit["ngrams"] = self._trainer.with_ngrams is None
        choice, best = Choice(frozenset(), Thresholds()), (np.inf, 1.0)
        choice.steps.append(Step("Undefended", trials.undefended))
        for defence, title in TITLES.items():
            if defence != "guard" and (unfit.get(defence) or defence in plan.without):
                continue
            log.info("Trying: %s.", title.lower())
            wanted = choice.kept | {defence}
            scored = self._read("copies" in wanted, "ngrams" in wanted)
            if "backstop" in wanted:
                scored = replace(scored, backstop=self._backstop_leads)
            at, figures = trials.best(scored, "both ways" if "threshold" in wanted else "back")
            excess = trials.excess(figures)
            if (excess, figures.passed + LEAST_GAIN) <= best:
                choice, best = Choice(wanted, at, choice.steps), (excess, figures.passed)
            refusal = "costs too much" if excess > best[0] else "buys too little"
            choice.steps.append(Step(title, figures, "kept" if defence in choice.kept else refusal))
        if best[0]:
            log.warning("In validation it costs %.1f points more than it may.", 100 * best[0])
        return choice

    def train(self, choice: Choice, examples: Examples) -> Trained:
        return self._fit(
            examples, self._plan.rows, "copies" in choice.kept, "ngrams" in choice.kept
        )

    def guard(self, choice: Choice, examples: Examples) -> Guard:
        """Without a vocabulary, which whoever holds the guard takes from its model."""
        at, backstop = choice.thresholds, None
        if at.backstop < OFF / 2 and (fitted := self._fit_backstop(examples, self._plan.rows)):
            backstop = replace(fitted, bias=fitted.bias - at.backstop)
        window, margin = (self._window, at.window) if at.window < OFF / 2 else (0, 0.0)
        return Guard(self._plan.guarded, Guesser(), window, margin, at.tilt, backstop)

    def _read_with(self, copies: bool, ngrams: bool) -> Scored:
        models = (
            self._fit(training, rows, copies, ngrams)
            for training, rows in zip(self._training, self._rows, strict=True)
        )
        return Scored.join(list(map(self._score, models, self._probes)))

    def _score(self, model: Classifier, each: Probes) -> Scored:
        guarded = self._plan.guarded
        guard = Guard(guarded, Guesser(known_words(model)), self._window, margin=0.0)
        if not takes_sides(guarded):
            return Scored.plain(evidence_of(guard.probabilities(model.probabilities, each.texts)))
        evidence = evidence_of(model.probabilities(each.folded))
        whole, window = guard.readings(model.probabilities, each.folded, evidence)
        return replace(Scored.plain(whole), window=lead(window, guarded))

    @cached_property
    def _backstop_leads(self) -> Floats:
        fitted = map(self._fit_backstop, self._training, self._rows)
        leads = [
            backstop.leads(each.folded) if backstop else np.full(len(each.folded), -OFF)
            for backstop, each in zip(fitted, self._probes, strict=True)
        ]
        return np.concatenate(leads)

    def _fit(self, examples: Examples, rows: Sequence[Row], copies: bool, ngrams: bool) -> Trained:
        fit = (ngrams and self._trainer.with_ngrams) or self._trainer.fit
        return fit(self._prepared(examples, rows, copies))

    def _fit_backstop(self, examples: Examples, rows: Sequence[Row]) -> OneWay | None:
        prepared = self._prepared(examples, rows, "copies" not in self._plan.without)
        is_guarded = self._plan.guarded[prepared.labels]
        sides = (list(compress(prepared.texts, side)) for side in (is_guarded, ~is_guarded))
        return fit_one_way(next(sides), next(sides), self._plan.seed)

    def _prepared(self, examples: Examples, rows: Sequence[Row], copies: bool) -> Examples:
        """Folded, as the model will meet them. All classes get copies, or a typo means spam."""
        # Folding leaves nothing of invisible characters to learn from.
        attacks = [a for a in self._plan.attacks if a in DISGUISES and a != "invisible"]
        if copies and attacks:
            copier = Copier((), (), attacks, self._plan.seed)
            for message in to_messages(examples):
                if message.text not in self._copies:
                    attack = attacks[len(self._copies) % len(attacks)]
                    self._copies[message.text] = copier.copy(message, attack)
            texts = list(chain(examples.texts, map(self._copies.__getitem__, examples.texts)))
            examples = replace(examples, texts=texts, labels=np.tile(examples.labels, 2))
        examples = with_rewrites(examples, rows)
        return replace(examples, texts=list(map(self._fold, examples.texts)))
