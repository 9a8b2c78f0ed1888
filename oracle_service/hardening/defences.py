"""The defences inside Naive Bayes, and how far they may go before honest messages pay for them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from oracle_service.evaluation import share
from oracle_service.models.backstop import lead
from oracle_service.models.base import Floats, Integers, Mask
from oracle_service.models.naive_bayes import NaiveBayes
from shared.copies import ATTACKS

PULL_LIMITS = (0.2, 0.5, 1.0, 2.0, math.inf)
"""In log-odds, strictest first."""
PAIR_PULL_FACTOR = 10
_MAX_SHIFTS = 500


@dataclass(frozen=True)
class Defences:
    word_pairs: bool = True
    """Also weigh each two neighbouring words. An inserted word seldom completes a known pair."""
    count_once: bool = True
    """A word or a pair counts once in a text, so repeating it gains nothing."""
    number_shapes: bool = True
    """Read every digit as 0, so that a new phone number or price is still a known word."""
    max_pull: float | None = None
    """The furthest that one word may pull away from a guarded class. None tries `PULL_LIMITS`."""
    max_loss: float = 0.003
    """How far validation accuracy may fall, and false positives rise, as a share."""
    labels: Sequence[str] = ()
    """The unwanted classes. With none, the class names tell."""
    attacks: Sequence[str] = ATTACKS
    without: Sequence[str] = ()


def limit_pull(model: NaiveBayes, guarded: Mask, limit: float) -> NaiveBayes:
    """No word favours any class over a guarded one by more than `limit`.

    Its pull towards a guarded class stays whole. A pair, being harder to plant, may pull further.
    """
    limits = np.repeat([limit, PAIR_PULL_FACTOR * limit], [len(model.vocabulary), len(model.pairs)])
    floor = (model.weights.max(axis=1) - limits)[:, None]
    return replace(model, weights=np.where(guarded, model.weights.clip(min=floor), model.weights))


@dataclass(frozen=True)
class Allowance:
    """What the defences may cost on the validation messages, against an undefended model."""

    labels: Integers
    guarded: Mask
    undefended: Floats
    """(texts, classes): that model's evidence."""
    max_loss: float

    def excess(self, evidence: Floats) -> float:
        """By how much the worse of the two costs passes the allowance, or 0."""
        costs = self._error_rates(evidence) - self._error_rates(self.undefended)
        return max(0.0, float(costs.max()) - self.max_loss)

    def calibrate(self, evidence: Floats) -> tuple[Floats, float]:
        """The least change of bias that keeps within the allowance, or else comes closest.

        Limiting the pull one way tilts a model towards the guarded classes; this tilts it back.
        Returns the change, (classes,), and the excess that remains.
        """
        changes = [np.where(self.guarded, shift, 0.0) for shift in self._shifts(evidence)]
        excesses = [self.excess(evidence + change) for change in changes]
        best = int(np.argmin(excesses))
        return changes[best], excesses[best]

    def _shifts(self, evidence: Floats) -> list[float]:
        """Zero, then each shift that lets one more false positive go, with room to spare."""
        if self.guarded.all():
            return [0.0]
        leads = lead(evidence, self.guarded)
        wrong = np.unique(leads[(leads > 0) & ~self.guarded[self.labels]])
        ordered = np.unique(np.append(leads, leads.max() + 2))
        following = ordered[np.searchsorted(ordered, wrong) + 1]
        shifts = -(wrong + following) / 2
        return [0.0, *shifts[:: 1 + len(shifts) // _MAX_SHIFTS].tolist()]

    def _error_rates(self, evidence: Floats) -> Floats:
        """The share of all messages misread, and of unguarded ones put in a guarded class."""
        chosen = evidence.argmax(axis=1)
        accused = self.guarded[chosen[~self.guarded[self.labels]]]
        return np.array([share(chosen != self.labels) or 0.0, share(accused) or 0.0])
