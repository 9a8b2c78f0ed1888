"""A model with a hardened Naive Bayes behind it, so that a rewrite has to fool both."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oracle_service.models.base import Floats, Mask, Model


@dataclass(kw_only=True)
class Backstopped(Model):
    kind = "backstopped"

    model: Model
    backstop: Model
    guarded: Mask
    """(classes,): true for a class that rewrites try to leave."""

    def evidence(self, texts: Sequence[str]) -> Floats:
        return stricter(self.model.evidence(texts), self.backstop.evidence(texts), self.guarded)


def stricter(first: Floats, second: Floats, guarded: Mask) -> Floats:
    """For each text, the evidence that leans further towards the guarded classes.

    When every class is guarded neither is stricter, and the two are averaged.
    """
    if guarded.all():
        return (first + second) / 2
    return np.where((lead(second, guarded) > lead(first, guarded))[:, None], second, first)


def lead(evidence: Floats, guarded: Mask) -> Floats:
    """(texts,): the log-odds of the best guarded class against the best of the others."""
    odds: Floats = evidence[:, guarded].max(axis=1) - evidence[:, ~guarded].max(axis=1)
    return odds
