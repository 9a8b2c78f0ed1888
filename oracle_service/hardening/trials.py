"""What a defence buys and costs on validation messages, and the thresholds that suit it best."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from oracle_service.guards.guard import takes_sides
from oracle_service.models.backstop import lead
from oracle_service.models.base import Floats, Integers, Mask

CLEAN, LONG = "clean", "long"
SPENT = 0.5
"""Of the allowance, in validation. The rest is for the bad luck of new messages."""
LONG_FACTOR = 6
"""A long honest text is made of many messages, and has that many more chances to be unlucky."""
TILTS = (0.0, -0.25, -0.5, -1.0, -2.0, -4.0, -8.0, -16.0)
FORWARD_TILTS = (0.25, 0.5, 1.0, 2.0, 4.0)
OFF = 1e6
"""A margin that nothing reaches."""
_ACCUSED = (0, 1, 2, 3, 5, 8, 12, 18, 27, 40, 60, 100)
"""Margins are tried that let this many honest texts reach them."""

Tilting = Literal["back", "both ways"]


@dataclass(frozen=True)
class Scored:
    """The validation texts as one recipe reads them, each by a model that has not seen it."""

    evidence: Floats
    """(texts, classes)"""
    window: Floats
    """(texts,): the lead of the strictest window."""
    backstop: Floats
    """(texts,): its lead."""

    @classmethod
    def plain(cls, evidence: Floats) -> Self:
        return cls(evidence, *np.full((2, len(evidence)), -OFF))

    @classmethod
    def join(cls, folds: Sequence[Self]) -> Self:
        columns = zip(*(vars(fold).values() for fold in folds), strict=True)
        return cls(*map(np.concatenate, columns))


@dataclass(frozen=True)
class Thresholds:
    tilt: float = 0.0
    window: float = OFF
    backstop: float = OFF


@dataclass(frozen=True)
class Figures:
    """Shares of the validation texts. One is None where there are no such texts."""

    accuracy: float
    false_positives: float | None
    long_false_positives: float | None
    missed: float | None
    """Of the guarded messages as they were written."""
    passed: float
    """Of the attacked copies."""


class Trials:
    """`kinds` has `CLEAN`, `LONG` or an attack for each text. Costs count from `undefended`."""

    def __init__(
        self,
        labels: Integers,
        kinds: NDArray[np.str_],
        guarded: Mask,
        undefended: Scored,
        max_loss: float,
    ) -> None:
        self._labels, self._guarded, self._allowed = labels, guarded, SPENT * max_loss
        self._sides = takes_sides(guarded)
        self._clean, self._long = kinds == CLEAN, kinds == LONG
        self._copies = ~self._clean & ~self._long
        self._honest = ~guarded[labels] & self._sides
        self._unwanted = guarded[labels] & self._clean & self._sides
        self._unwanted_share = _share(self._unwanted, self._clean) or 0.0
        self.undefended = self._figures(self._outcomes(undefended), undefended, Thresholds())

    def excess(self, figures: Figures) -> float:
        """By how much the worst of the costs passes the allowance, or 0."""
        old = self.undefended
        costs = (
            old.accuracy - figures.accuracy,
            (figures.false_positives or 0) - (old.false_positives or 0),
            ((figures.long_false_positives or 0) - (old.long_false_positives or 0)) / LONG_FACTOR,
            # Accuracy alone would let fewer false positives pay for more misses.
            ((figures.missed or 0) - (old.missed or 0)) * self._unwanted_share,
        )
        return max(0.0, round(max(costs) - self._allowed, 9))

    def best(self, scored: Scored, tilting: Tilting) -> tuple[Thresholds, Figures]:
        """Those that let the fewest copies pass within the allowance, or else come closest."""
        outcomes, choices = self._outcomes(scored), [Thresholds()]
        if self._sides:
            tilts = (*TILTS, *FORWARD_TILTS) if tilting == "both ways" else TILTS
            margins = self._margins(scored.window), self._margins(scored.backstop)
            choices = [Thresholds(*each) for each in product(tilts, *margins)]
        tried = [(choice, self._figures(outcomes, scored, choice)) for choice in choices]
        choice, figures = min(tried, key=lambda pair: (self.excess(pair[1]), pair[1].passed))
        # The guard tilts a window before it takes the margin off.
        return replace(choice, window=choice.window + choice.tilt), figures

    def _margins(self, leads: Floats) -> list[float]:
        """Each lies halfway between two honest texts, and none is below the model's own verdict."""
        if leads.max() <= 0:
            return [OFF]
        honest = np.sort(leads[self._honest].clip(min=0))[::-1]
        top = honest.max(initial=0.0)
        ranked = np.concatenate([[top + max(1.0, top / 4)], honest, [0.0]])
        between = {float(ranked[n : n + 2].mean()) for n in _ACCUSED if n <= len(honest)}
        return [OFF, *sorted(between, reverse=True)]

    def _outcomes(self, scored: Scored) -> tuple[Floats, Mask, Mask]:
        """The model's lead, and whether the verdict is right if a text is caught, and if not."""
        if not self._sides:
            right = scored.evidence.argmax(axis=1) == self._labels
            return np.zeros(len(right)), right, right
        caught, free = (
            np.where(side, scored.evidence, -np.inf).argmax(axis=1) == self._labels
            for side in (self._guarded, ~self._guarded)
        )
        return lead(scored.evidence, self._guarded), caught, free

    def _figures(
        self, outcomes: tuple[Floats, Mask, Mask], scored: Scored, at: Thresholds
    ) -> Figures:
        leads, right_if_caught, right_if_free = outcomes
        caught = (leads > -at.tilt) | (scored.window > at.window) | (scored.backstop > at.backstop)
        right = np.where(caught, right_if_caught, right_if_free)
        return Figures(
            accuracy=_share(right, self._clean) or 0.0,
            false_positives=_share(caught, self._clean & self._honest),
            long_false_positives=_share(caught, self._long),
            missed=_share(~caught, self._unwanted),
            passed=_share(~right, self._copies) or 0.0,
        )


def _share(outcomes: Mask, among: Mask) -> float | None:
    total = np.count_nonzero(among)
    return float(np.count_nonzero(outcomes & among) / total) if total else None
