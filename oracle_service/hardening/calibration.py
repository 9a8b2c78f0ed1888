"""What a defence gains and costs on the validation texts, and the thresholds that suit it."""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oracle_service.models.base import Floats, Integers, Mask, lead, takes_sides

CLEAN, LONG = "clean", "long"
SPENT_SHARE = 0.5
"""The share of `--max-loss` that validation may use. The rest is left for sampling error."""
LONG_FACTOR = 6
"""False positives may rise this many times as far in long texts, each made of many messages."""
LENIENT_BIASES = (0.0, -0.25, -0.5, -1.0, -2.0, -4.0, -8.0, -16.0)
STRICT_BIASES = (0.25, 0.5, 1.0, 2.0, 4.0)
OFF = 1e6
"""A margin that no text reaches."""
_FALSE_POSITIVE_COUNTS = (0, 1, 2, 3, 5, 8, 12, 18, 27, 40, 60, 100)
"""For each count, a margin is tried that so many honest texts reach."""


class Scored(NamedTuple):
    """The scores of the validation texts, each from a model that has not seen it."""

    evidence: Floats
    """(texts, classes)"""
    window: Floats | None = None
    """(texts,): the lead of each text's strictest window."""
    backstop: Floats | None = None
    """(texts,): the backstop's lead."""


class Thresholds(NamedTuple):
    """The logit bias of the guarded classes, and the leads that a window or the backstop needs."""

    logit_bias: float = 0.0
    window: float = OFF
    backstop: float = OFF


class Figures(NamedTuple):
    """Shares of the validation texts. A share of no texts is None."""

    accuracy: float | None
    false_positives: float | None
    long_false_positives: float | None
    missed: float | None
    """The share of guarded messages that pass as they were written."""
    passed: float
    """The share of attacked copies that pass."""


class Calibrator:
    """Compares scores on the validation texts with the evidence of the `undefended` model.

    `kinds` has `CLEAN`, `LONG` or the name of an attack for each text.
    """

    def __init__(
        self,
        labels: Integers,
        kinds: NDArray[np.str_],
        guarded: Mask,
        undefended: Floats,
        max_loss: float,
    ) -> None:
        self._labels, self._guarded, self._allowed = labels, guarded, SPENT_SHARE * max_loss
        self._sides = takes_sides(guarded)
        self._clean, self._long = kinds == CLEAN, kinds == LONG
        self._copies = ~self._clean & ~self._long
        self._honest = ~guarded[labels] & self._sides
        self._unwanted = guarded[labels] & self._clean & self._sides
        self._unwanted_share = _share(self._unwanted, self._clean) or 0.0
        [self.undefended] = self._figures(Scored(undefended), [Thresholds()])

    def excess(self, figures: Figures) -> float:
        """Return by how much the worst cost passes the allowance, or 0."""
        accuracy, false_positives, long_false_positives, missed, _ = (
            (new or 0) - (old or 0) for new, old in zip(figures, self.undefended, strict=True)
        )
        # Misses count too, or fewer false positives could pay for more of them in accuracy.
        misses = missed * self._unwanted_share
        worst = max(-accuracy, false_positives, long_false_positives / LONG_FACTOR, misses)
        return max(0.0, round(worst - self._allowed, 9))

    def best(self, scored: Scored, stricter: bool = False) -> tuple[Thresholds, Figures]:
        """Find the thresholds that let the fewest copies pass within the allowance, or nearest it.

        Only with `stricter` may the model's own threshold move towards the guarded classes.
        """
        choices = [Thresholds()]
        if self._sides:
            biases = LENIENT_BIASES + STRICT_BIASES if stricter else LENIENT_BIASES
            margins = self._margins(scored.window), self._margins(scored.backstop)
            choices = [Thresholds(*each) for each in product(biases, *margins)]
        tried = zip(choices, self._figures(scored, choices), strict=True)
        return min(tried, key=lambda pair: (self.excess(pair[1]), pair[1].passed))

    def _margins(self, leads: Floats | None) -> list[float]:
        """List the margins to try. Each lies halfway between two honest texts, from 0 up."""
        if leads is None or leads.max() <= 0:
            return [OFF]
        honest = np.sort(leads[self._honest].clip(min=0))[::-1]
        top = honest.max(initial=0.0)
        ranked = np.concatenate([[top + max(1.0, top / 4)], honest, [0.0]])
        counts = [count for count in _FALSE_POSITIVE_COUNTS if count <= len(honest)]
        return [OFF, *sorted({float(ranked[n : n + 2].mean()) for n in counts}, reverse=True)]

    def _figures(self, scored: Scored, choices: list[Thresholds]) -> list[Figures]:
        if self._sides:
            leads = lead(scored.evidence, self._guarded)
            right_if_caught, right_if_passed = (
                np.where(side, scored.evidence, -np.inf).argmax(axis=1) == self._labels
                for side in (self._guarded, ~self._guarded)
            )
        else:
            leads = np.zeros(len(self._labels))
            right_if_caught = right_if_passed = scored.evidence.argmax(axis=1) == self._labels

        def figures(at: Thresholds) -> Figures:
            caught = leads > -at.logit_bias
            for other, margin in (scored.window, at.window), (scored.backstop, at.backstop):
                if other is not None:
                    caught |= other > margin
            right = np.where(caught, right_if_caught, right_if_passed)
            return Figures(
                accuracy=_share(right, self._clean),
                false_positives=_share(caught, self._clean & self._honest),
                long_false_positives=_share(caught, self._long),
                missed=_share(~caught, self._unwanted),
                passed=_share(~right, self._copies) or 0.0,
            )

        return list(map(figures, choices))


def _share(outcomes: Mask, among: Mask) -> float | None:
    total = np.count_nonzero(among)
    return float(np.count_nonzero(outcomes & among) / total) if total else None
