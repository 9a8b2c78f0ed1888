"""Scoring several readings of a text, and letting the strictest answer."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate, chain, pairwise
from statistics import median
from typing import Any

import numpy as np

from oracle_service.guards.folding import fold
from oracle_service.guards.guessing import Guesser
from oracle_service.guards.one_way import OneWay
from oracle_service.guards.windows import windows
from oracle_service.models.backstop import lead, stricter
from oracle_service.models.base import Classifier, Floats, Mask, evidence_of, softmax
from shared.classes import class_roles

WINDOW = 160
"""Characters: a text message, or two sentences."""
WINDOW_PULL = (3.5, 20.0)
"""The log-odds that a window has to add to those of a blank text, since a long honest text has
many windows to be unlucky in. Between these two, it follows how far the model's scores swing."""
SWING_SHARE = 0.75
"""Of the median swing among a text's windows."""
GUESS_PULL = 0.5
"""The log-odds that a guess has to add. Less is the noise of a name read as two words."""
BLANK = "."
TEXTS_AT_ONCE = 2_048
"""Windows handed to the classifier in one call, so that a huge text takes bounded memory."""

Score = Callable[[Sequence[str]], Floats]
"""From texts to (texts, classes) confidences."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Guard:
    guarded: Mask
    """(classes,): true for a class that a text belongs to if any part of it does."""
    guesser: Guesser
    window: int = WINDOW
    """0 scores no windows."""
    margin: float | None = None
    """The log-odds that a window has to reach. None goes by `WINDOW_PULL`."""
    tilt: float = 0.0
    """Log-odds added to the guarded classes: the threshold, moved."""
    backstop: OneWay | None = None
    as_written: bool = True
    """Also score a text before folding, so that the guard catches all that the bare model does."""

    def probabilities(self, score: Score, texts: Sequence[str]) -> Floats:
        """A text keeps the scores of its folded self unless another reading changes the verdict."""
        if not texts:
            return np.empty((0, len(self.guarded)))
        folded = list(map(fold, texts))
        scores = np.array(score(folded), np.float64)
        if not takes_sides(self.guarded):
            return self._surest(score, folded, scores)
        evidence = evidence_of(scores) + self.tilt * self.guarded
        if self.tilt:
            scores = softmax(evidence)
        rows = np.flatnonzero(lead(evidence, self.guarded) <= 0)
        still_open = [folded[row] for row in rows]
        guess, window = self.readings(score, still_open, evidence_of(scores[rows]), self.tilt)
        readings = [guess, window - (self.margin or 0.0) * self.guarded]
        if self.backstop:  # It tells that a text is guarded, and the model tells of which class.
            gap = self.backstop.leads(still_open) - lead(evidence[rows], self.guarded)
            readings.append(evidence[rows] + np.outer(gap, self.guarded))
        changed = [at for at, row in enumerate(rows.tolist()) if texts[row] != folded[row]]
        if self.as_written and changed:
            readings.append(written := evidence[rows])
            scored = score([texts[rows[at]] for at in changed])
            written[changed] = evidence_of(scored) + self.tilt * self.guarded
        strictest = reduce(partial(stricter, guarded=self.guarded), readings)
        caught = lead(strictest, self.guarded) > 0
        scores[rows[caught]] = softmax(strictest[caught])
        return scores

    def readings(
        self, score: Score, folded: Sequence[str], evidence: Floats, tilt: float = 0.0
    ) -> tuple[Floats, Floats]:
        """The evidence of each text's guess, and of its strictest window before the `margin`."""

        def weigh(texts: Sequence[str]) -> Floats:
            starts = range(0, len(texts), TEXTS_AT_ONCE)
            scores = np.vstack([score(texts[start : start + TEXTS_AT_ONCE]) for start in starts])
            return evidence_of(scores) + tilt * self.guarded

        guesses, whole = list(map(self.guesser.guess, folded)), evidence.copy()
        if rows := [row for row, text in enumerate(folded) if guesses[row] != text]:
            first, second = evidence[rows], weigh([guesses[row] for row in rows])
            counts = lead(second, self.guarded) - lead(first, self.guarded) >= GUESS_PULL
            whole[rows] = np.where(counts[:, None], second, first)
        return whole, self._strictest_windows(weigh, guesses)

    def _strictest_windows(self, weigh: Score, texts: Sequence[str]) -> Floats:
        parts = [windows(text, self.window) if self.window else [] for text in texts]
        strictest = np.tile(evidence_of(np.where(self.guarded, 0.0, 1.0)), (len(texts), 1))
        if not any(parts):
            return strictest
        evidence = weigh([*chain.from_iterable(parts), BLANK])
        leads = lead(evidence, self.guarded).tolist()
        for row, (start, end) in enumerate(pairwise(accumulate(map(len, parts), initial=0))):
            if own := leads[start:end]:
                margin = _usual_margin(own, leads[-1]) if self.margin is None else 0.0
                strictest[row] = evidence[start + own.index(max(own))] - margin * self.guarded
        return strictest

    def _surest(self, score: Score, folded: Sequence[str], scores: Floats) -> Floats:
        """No class is stricter than another, but a model is surer of words that it knows."""
        guesses = list(map(self.guesser.guess, folded))
        if rows := [row for row, text in enumerate(folded) if guesses[row] != text]:
            first, second = scores[rows], score([guesses[row] for row in rows])
            differs = second.argmax(axis=1) != first.argmax(axis=1)
            wins = differs & (second.max(axis=1) > first.max(axis=1))
            scores[rows] = np.where(wins[:, None], second, first)
        return scores


def takes_sides(guarded: Mask) -> bool:
    return bool(guarded.any() and not guarded.all())


def _usual_margin(leads: Sequence[float], blank: float) -> float:
    least, most = WINDOW_PULL
    swing = median(abs(each - blank) for each in leads)
    # A model that gives only labels has log-odds in the hundreds, even for a blank text.
    start = blank if abs(blank) < most else 0.0
    return max(0.0, start + min(max(SWING_SHARE * swing, least), most))


@dataclass
class Guarded:
    classes: list[str]
    classifier: Classifier
    guard: Guard

    def probabilities(self, texts: Sequence[str]) -> Floats:
        return self.guard.probabilities(self.classifier.probabilities, texts)


def guarded(
    classifier: Classifier,
    labels: Sequence[str] | None = None,
    *,
    window: int = WINDOW,
    margin: float | None = None,
) -> Classifier:
    """`classifier` behind the guard. `labels` are the classes that windows are searched for.

    By default they are those named like spam or abuse. With none, disguises are still undone.
    """
    mask = guarded_classes(classifier.classes, labels)
    guard = Guard(mask, Guesser(known_words(classifier)), window, margin)
    return Guarded(classifier.classes, classifier, guard)


def guarded_classes(classes: Sequence[str], labels: Iterable[str] | None) -> Mask:
    """Mark the classes that windows are searched for, and say so if there are none."""
    if labels is not None and not (labels := [*labels]):
        return np.zeros(len(classes), bool)
    roles = class_roles(classes, labels or ())
    if roles.undecided:
        log.warning(
            "%s The guard searches no windows until it is given a label: "
            "--guard-label for `serve`, or `labels` in Python.",
            roles,
        )
    elif not roles.guarded:
        log.info("%s The guard undoes disguises, and searches no windows.", roles)
    return np.array([name in roles.guarded for name in classes])


def known_words(model: Any, depth: int = 8) -> list[str]:
    """The vocabulary of our models or of scikit-learn's vectorizers, however they are wrapped."""
    if isinstance(model, list | tuple):
        parts = model if depth and len(model) < 100 else ()
    elif hasattr(model, "vocabulary_"):
        return list(model.vocabulary_) if getattr(model, "analyzer", None) == "word" else []
    elif isinstance(words := getattr(model, "vocabulary", None), list):
        return words
    elif depth and (hasattr(model, "probabilities") or hasattr(model, "get_params")):
        parts = list(vars(model).values())
    else:
        return []
    return [word for part in parts for word in known_words(part, depth - 1)]
