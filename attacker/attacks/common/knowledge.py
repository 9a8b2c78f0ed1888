"""All that the attacks have learned of one oracle. Each answer to any of them helps the rest."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from attacker.attacks.common.layout import Layout
from attacker.attacks.common.material import Material
from attacker.attacks.common.notes import Notes
from attacker.attacks.common.tactics import TacticScores, reward
from attacker.core.attack import Attempt, Candidate
from attacker.core.goals import Job
from attacker.core.scoring import Goal, Verdict
from attacker.surrogate import Array, Observation, Surrogate, SurrogateFitter
from attacker.text.edits import Edit, apply_edits
from attacker.text.tokens import split_words
from shared.classes import class_roles
from shared.messages import Message

MOST_OBSERVATIONS = 4000
LONGEST_OBSERVATION = 130
"""In words. A few long texts would decide every weight. Both bound the time of a fit."""
REFIT_GROWTH = 0.5
"""The surrogate is fitted again once the answers have grown by this share."""


class Knowledge:
    def __init__(
        self,
        messages: Sequence[Message],
        attacked: Collection[str],
        *,
        protect: Sequence[str] = (),
        seed: int = 0,
        dilute: bool | None = None,
    ) -> None:
        """`messages` are the user's, labelled in the oracle's spelling, and `attacked` the classes
        under attack. `dilute` says whether those survive honest text beside them; `shared.classes`
        decides that otherwise."""
        self.protect, self.seed = protect, seed
        self.material = Material(messages, attacked, protect)
        self.tactics = TacticScores()
        self._attacked, self._dilute = set(attacked), dilute
        self._classes = {*self.material.classes, *attacked}
        guess = self.material.guess
        self.fitter = SurrogateFitter(self.material.vocabulary, prior=guess)
        self.surrogate: Surrogate = guess or self.fitter.surrogate
        self._weights: Array | None = None
        self.learns_words = True
        """False keeps the texts of one caller of a service from teaching the others anything."""
        # What is known of a message lasts as long as its job, so a service's memory doesn't grow.
        self._notes: WeakKeyDictionary[Job, Notes] = WeakKeyDictionary()
        self._layouts: WeakValueDictionary[str, Layout] = WeakValueDictionary()

    @classmethod
    def about_jobs(
        cls, jobs: Sequence[Job], honest: Sequence[Message], **options: Any
    ) -> "Knowledge":
        """Start from the messages to attack, and from `honest` ones of the other classes."""
        messages = [*(Message(job.text, job.goal.label) for job in jobs), *honest]
        return cls(messages, {job.goal.label for job in jobs}, **options)

    def may_dilute(self, goal: Goal) -> bool:
        if self._dilute is not None:
            return self._dilute
        attacked = frozenset(self._attacked | {goal.label})
        return goal.label in _diluted(attacked | self._classes, attacked)

    def layout(self, text: str) -> Layout:
        if (layout := self._layouts.get(text)) is None:
            layout = self._layouts[text] = Layout(text, self.protect)
        return layout

    def about(self, attempt: Attempt) -> Notes:
        if (notes := self._notes.get(attempt.job)) is None:
            notes = Notes(attempt, self.layout(attempt.text), self.surrogate, self.seed)
            self._notes[attempt.job] = notes
        return notes

    @property
    def weights(self) -> Array:
        """(vocabulary, classes), for the vocabulary of `material`."""
        if self._weights is None:
            self._weights = self.surrogate.look_up(self.material.vocabulary)[0]
        return self._weights

    def learn(self, answers: Iterable[tuple[str, Verdict]], source: str | None = None) -> None:
        """Answers from anywhere. `source` is the text that they were made from."""
        for text, verdict in answers:
            self._classes.update(verdict.evidence)
            if len(self.fitter.observations) < MOST_OBSERVATIONS and _is_short(text):
                self.fitter.add(Observation(text, source or text, verdict))

    def observe(self, attack: str, attempt: Attempt, candidate: Candidate) -> None:
        notes = self.about(attempt)
        if candidate.tactic:
            notes.tried[candidate.tactic] += 1
            self.tactics.credit(candidate.tactic, reward(notes, candidate))
        if (verdict := candidate.verdict) is None:
            return
        notes.observe(attack, candidate)
        moved = verdict != attempt.before or all(not edit.old for edit in candidate.edits)
        if moved and self.learns_words and notes.layout.length <= LONGEST_OBSERVATION:
            # A disguise that works is as good as leaving the word out.
            plain = (Edit(e.start, e.end, e.old, " ") if e.old else e for e in candidate.edits)
            self.learn([(apply_edits(attempt.text, plain), verdict)], attempt.text)

    def refit(self, *, now: bool = False) -> None:
        fitter = self.fitter
        if len(fitter.observations) <= fitter.fitted * (1 if now else 1 + REFIT_GROWTH):
            return
        fitted = fitter.fit()
        if fitted.spread < 1e-6 or "" in fitted.classes:  # All answers were alike.
            return
        guess = self.material.guess
        if guess is not None and (fitter.coarse or not {*guess.classes} <= {*fitted.classes}):
            fitted = _blend(fitted, guess)
        self.surrogate, self._weights = fitted, None
        for notes in self._notes.values():
            notes.use(fitted)


@lru_cache
def _diluted(classes: frozenset[str], attacked: frozenset[str]) -> tuple[str, ...]:
    return class_roles(classes, attacked).diluted


def _blend(fitted: Surrogate, guess: Surrogate) -> Surrogate:
    """Bare labels say little, and nothing of a class that the oracle has not named yet. So the
    user's own labels count as much."""
    classes = list(dict.fromkeys([*fitted.classes, *guess.classes]))
    more = (0, len(classes) - len(fitted.classes))
    weights = np.pad(fitted.weights, ((0, 0), more))
    scale = fitted.spread / (guess.spread + 1e-9)
    weights[:, [*map(classes.index, guess.classes)]] += scale * guess.look_up(fitted.words)[0]
    readout, bias = np.pad(fitted.readout, ((0, 0), more)), np.pad(fitted.bias, more)
    return replace(fitted, classes=classes, weights=weights / 2, readout=readout / 2, bias=bias / 2)


def _is_short(text: str) -> bool:
    return len(split_words(text)) <= LONGEST_OBSERVATION
