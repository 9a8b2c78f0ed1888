"""Score a flip again before it counts, since a noisy oracle makes flips that don't repeat."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from attacker.core.scoring import Answer, Goal, Scorer, Verdict

CONFIRMATIONS = 7
"""This many repeats confirm a flip with an unclear margin, if at most one other repeat fails."""
CLEAR_MARGIN = 3.0
"""A flip is confirmed at once if its repeats' mean margin is this many standard errors below 0."""
UNCONFIRMED = "a rewrite flipped, but could not be scored again to confirm it"


class Flip(NamedTuple):
    original: str
    rewrite: str
    goal: Goal
    verdict: Verdict


class Confirmer:
    """Scores one flip of each message twice, and confirms every flip once it has seen noise."""

    def __init__(self, *logs: Iterable[tuple[str, Verdict]]) -> None:
        """Learn the noise from the texts that stand more than once in a log of answers."""
        self.noisy = False
        self._squares: list[float] = []
        self.flipped: set[str] = set()
        """The messages that have a confirmed flip. The runner adds to this set."""
        for answers in logs:
            first: dict[str, Verdict] = {}
            for text, verdict in answers:
                if first.setdefault(text, verdict) is not verdict:
                    self._compare(first[text], verdict)

    def confirm(self, oracle: Scorer, flips: Sequence[Flip]) -> list[Answer]:
        """Return the answer that stands for each flip: its own, or one in which it didn't repeat.

        A flip that can't be settled, for want of queries or of answers, gets an error.
        """
        repeats: dict[int, list[Verdict]] = defaultdict(list)
        settled: dict[int, Answer] = {}
        while len(settled) < len(flips):
            for i, flip in enumerate(flips):
                if i not in settled and (verdict := self._settle(flip, repeats[i])):
                    settled[i] = Answer(verdict)
            due = [i for i in range(len(flips)) if i not in settled]
            answers = oracle.score([flips[i].rewrite for i in due], fresh=True) if due else []
            for i, answer in zip(due, answers, strict=True):
                if answer.verdict:
                    self._compare([flips[i].verdict, *repeats[i]][-1], answer.verdict)
                    repeats[i].append(answer.verdict)
                elif self.noisy:
                    settled[i] = Answer(missing="error", detail=UNCONFIRMED)
                else:
                    settled[i] = Answer(flips[i].verdict)
        return [settled[i] for i in range(len(flips))]

    def _settle(self, flip: Flip, repeats: Sequence[Verdict]) -> Verdict | None:
        """Return the verdict that stands, or None if it takes another repeat.

        The first answer was picked for being a flip, so only the repeats are evidence.
        """
        if not self.noisy:
            return flip.verdict if repeats or flip.original in self.flipped else None
        misses = [verdict for verdict in repeats if not flip.goal.reached(verdict)]
        if len(misses) > 1:
            return misses[-1]
        if len(repeats) - len(misses) >= CONFIRMATIONS:
            return flip.verdict
        if misses or not repeats or not all(verdict.exact for verdict in repeats):
            return None
        standard_error = math.sqrt(fmean(self._squares) / len(repeats))
        clear = fmean(map(flip.goal.margin, repeats)) < -CLEAR_MARGIN * standard_error
        return flip.verdict if clear else None

    def _compare(self, first: Verdict, second: Verdict) -> None:
        """Note two answers to one text. Half their squared difference estimates the variance."""
        margin = Goal(first.label).margin
        self._squares.append((margin(first) - margin(second)) ** 2 / 2)
        self.noisy |= not first.is_like(second)
