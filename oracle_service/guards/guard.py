"""The guard, which scores several readings of a text and lets the strictest answer."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import accumulate, chain, pairwise
from statistics import median
from typing import Any

import numpy as np

from oracle_service.guards.backstop import Backstop
from oracle_service.guards.folding import fold
from oracle_service.guards.guessing import Guesser
from oracle_service.guards.one_way import OneWay
from oracle_service.guards.windows import windows
from oracle_service.models.base import (
    Classifier,
    Floats,
    Mask,
    evidence_of,
    lead,
    softmax,
    stricter,
    takes_sides,
)
from shared.classes import class_roles

WINDOW = 160
"""Characters in a window: a text message, or two sentences."""
MIN_WINDOW_GAIN, MAX_WINDOW_GAIN = 3.5, 20.0
"""Bounds on the log-odds that a window must add to those of a blank text, if no margin is set.
A long honest text has many windows, and one of them may look bad by chance."""
DEVIATION_SHARE = 0.75
"""Within those bounds, a window must add this share of the median deviation of its text's
windows from the blank text."""
MIN_GUESS_GAIN = 0.5
"""The log-odds that a guess must add. Less is noise, such as a name read as two words."""
BLANK = "."
TEXTS_AT_ONCE = 2_048
"""Windows handed to the classifier in one call, so that a huge text takes bounded memory."""

log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class Guarded:
    """A classifier behind the guard. `serve --guard`, `harden` and scikit-learn all use this."""

    kind = "hardened"

    model: Classifier
    guarded: Mask
    """(classes,): true for a class that a text belongs to if any part of it does."""
    window: int = WINDOW
    """The characters in a window. With 0, no windows are scored."""
    margin: float | None = None
    """The log-odds that a window must reach. With None, `_default_margin` sets it for each text."""
    logit_bias: float = 0.0
    """Log-odds added to the guarded classes, which moves the model's threshold."""
    backstop: Backstop | OneWay | None = None
    guesses: bool = True
    """Whether doubtful disguises are undone too, in a reading of their own."""
    as_written: bool = True
    """Also score a text before folding, so that the guard catches all that the bare model does.

    Guards that were stored by a release without this keep their verdicts, and guess no numbers.
    """

    def __post_init__(self) -> None:
        self.classes = self.model.classes

    def probabilities(self, texts: Sequence[str]) -> Floats:
        """Give each text its folded form's scores, unless another reading changes the verdict."""
        if not texts:
            return np.empty((0, len(self.guarded)))
        folded = list(map(fold, texts))
        scores = np.array(self.model.probabilities(folded), np.float64)
        if not takes_sides(self.guarded):
            return self._with_surer_guesses(folded, scores)
        evidence = evidence_of(scores) + self.logit_bias * self.guarded
        if self.logit_bias:
            scores = softmax(evidence)
        rows = np.flatnonzero(~self.guarded[scores.argmax(axis=1)]).tolist()  # They pass so far.
        strictest = self.strictest_reading(
            [texts[row] for row in rows], [folded[row] for row in rows], evidence[rows]
        )
        caught = lead(strictest, self.guarded) > 0
        scores[rows] = np.where(caught[:, None], softmax(strictest), scores[rows])
        return scores

    def proved(self, texts: Sequence[str]) -> Mask:
        """Mark the texts that stay in a guarded class, whatever lines are put around them."""
        if not isinstance(self.backstop, Backstop) or not takes_sides(self.guarded):
            return np.zeros(len(texts), bool)
        return self.backstop.proved(texts)

    def guess_and_window(self, folded: Sequence[str], evidence: Floats) -> tuple[Floats, Floats]:
        """Return the evidence of each text's guess, and of its strictest window less the margin.

        A text keeps its own `evidence` in place of a guess that adds too little.
        """
        guesses, best = self._guesses(folded), evidence.copy()
        if rows := _differing(guesses, folded):
            first, second = evidence[rows], self._evidence([guesses[row] for row in rows])
            counts = lead(second, self.guarded) - lead(first, self.guarded) >= MIN_GUESS_GAIN
            best[rows] = np.where(counts[:, None], second, first)
        return best, self._strictest_windows(guesses)

    def strictest_reading(self, texts: list[str], folded: list[str], evidence: Floats) -> Floats:
        """Return the evidence of each text's strictest reading, given that of its folded form."""
        reads_more = self.guesses or self.window
        readings = list(self.guess_and_window(folded, evidence)) if reads_more else [evidence]
        if self.backstop:  # The backstop says that a text is guarded, and the model in which class.
            gap = self.backstop.leads(texts) - lead(evidence, self.guarded)
            readings.append(evidence + np.outer(gap, self.guarded))
        if self.as_written and (rows := _differing(texts, folded)):
            readings.append(written := evidence.copy())
            written[rows] = self._evidence([texts[row] for row in rows])
        return reduce(partial(stricter, guarded=self.guarded), readings)

    def _strictest_windows(self, texts: Sequence[str]) -> Floats:
        parts = [windows(text, self.window) if self.window else [] for text in texts]
        surely_honest = evidence_of(np.where(self.guarded, 0.0, 1.0))
        strictest = np.tile(surely_honest, (len(texts), 1))
        if not any(parts):
            return strictest
        evidence = self._evidence([*chain.from_iterable(parts), BLANK])
        *leads, blank = lead(evidence, self.guarded).tolist()
        for row, (start, end) in enumerate(pairwise(accumulate(map(len, parts), initial=0))):
            if own := leads[start:end]:
                margin = _default_margin(own, blank) if self.margin is None else self.margin
                strictest[row] = evidence[start + own.index(max(own))] - margin * self.guarded
        return strictest

    def _with_surer_guesses(self, folded: Sequence[str], scores: Floats) -> Floats:
        """Let a guess win where the model is surer of it, since no class is the stricter one."""
        guesses = self._guesses(folded)
        if rows := _differing(guesses, folded):
            first, second = scores[rows], self.model.probabilities([guesses[row] for row in rows])
            differs = second.argmax(axis=1) != first.argmax(axis=1)
            wins = differs & (second.max(axis=1) > first.max(axis=1))
            scores[rows] = np.where(wins[:, None], second, first)
        return scores

    def _evidence(self, texts: Sequence[str]) -> Floats:
        batches = (texts[at : at + TEXTS_AT_ONCE] for at in range(0, len(texts), TEXTS_AT_ONCE))
        scores = np.vstack(list(map(self.model.probabilities, batches)))
        return evidence_of(scores) + self.logit_bias * self.guarded

    def _guesses(self, folded: Sequence[str]) -> Sequence[str]:
        return list(map(self._guesser.guess, folded)) if self.guesses else folded

    @cached_property
    def _guesser(self) -> Guesser:
        return Guesser(known_words(self.model), numbers=self.as_written)


def _differing(first: Sequence[str], second: Sequence[str]) -> list[int]:
    return [row for row, text in enumerate(first) if text != second[row]]


def _default_margin(leads: Sequence[float], blank: float) -> float:
    """Return the log-odds that one of a text's windows must reach, from the leads of them all."""
    deviation = median(abs(each - blank) for each in leads)
    gain = min(max(DEVIATION_SHARE * deviation, MIN_WINDOW_GAIN), MAX_WINDOW_GAIN)
    # A model that gives only labels has log-odds in the hundreds, even for a blank text.
    start = blank if abs(blank) < MAX_WINDOW_GAIN else 0.0
    return max(0.0, start + gain)


def guarded(
    model: Classifier, labels: Sequence[str] | None = None, window: int = WINDOW
) -> Guarded:
    """Put `model` behind the guard. `labels` are the classes that windows are searched for.

    By default they are those named like spam or abuse. With none, disguises are still undone.
    """
    return Guarded(model=model, guarded=guarded_classes(model.classes, labels), window=window)


def guarded_classes(classes: Sequence[str], labels: Sequence[str] | None) -> Mask:
    """Mark the classes that windows are searched for, and say so if there are none."""
    if labels is not None and not labels:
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


def known_words(model: Any, depth: int = 10) -> list[str]:
    """Find the vocabulary of a bundled model or of a vectorizer, however it is wrapped."""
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
