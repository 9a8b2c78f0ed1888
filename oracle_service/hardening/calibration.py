"""What a defence gains and costs on the validation texts, and the thresholds that suit it."""

import math
from collections.abc import Iterator, Sequence
from itertools import product, repeat
from operator import itemgetter
from typing import Literal, NamedTuple

import numpy as np

from oracle_service.models.base import Floats, Integers, Mask, lead, takes_sides

LONG_CHARS = 1_000
LONG_FACTOR = 10 / 3
"""False positives may rise this many times as far in long texts, which have more chances."""
MAX_STRICTER = 1.0
"""With a higher logit bias, texts that the model knows nothing about might be blocked."""
BIAS_STEP, MARGIN_STEP = 1.3, 1.1
"""Of two thresholds in a row that are tried, one blocks this many times as many honest texts."""
COARSE = 2
MAX_BLOCKED = 0.6
"""No threshold is tried that blocks a larger share of the honest texts."""
RECALL_ERRORS, SHORT_ERRORS, ERRORS, LONG_ERRORS = 1.0, 1.5, 0.5, 0.25
"""The standard errors that are added to a cost. Short messages repeat, so their counts vary more.
The deployed backstop, a mean of the folds', blocks fewer long honest texts than they do."""
BIAS_COST, LOST_COST, BLOCKED_COST = 0.005, 3.0, 10.0
"""Even within the allowance, the weakness has to fall by these: for each unit of logit bias up to
five, and for the shares of guarded messages that now pass and of honest ones that now don't."""
TAIL = 10
"""This many of the highest honest scores show how far beyond them a new one may lie."""
CHECKS = 5
"""For the final figures, each of this many parts gets thresholds that were set on the others."""

Moves = Literal["no", "lenient", "both"]
"""The directions in which the model's own threshold may move."""


class Probes(NamedTuple):
    """What each validation text is."""

    labels: Integers
    is_message: Mask
    """It is a message as it was written."""
    is_long: Mask
    """It is a long message, or short honest ones run together."""
    is_copy: Mask
    opens: Mask
    """False if it is one more attacked copy of the same message as the text before."""


class Scored(NamedTuple):
    """The scores of the validation texts, each from models that have not seen it."""

    evidence: Floats
    """(texts, classes)"""
    backstop: Floats | None = None
    """(texts, 2): the backstop's scores."""


class Thresholds(NamedTuple):
    """The logit bias of the guarded classes, and the margins of the backstop."""

    logit_bias: float = 0.0
    margins: tuple[float, float] = (math.inf, math.inf)


class Figures(NamedTuple):
    """Shares of the validation texts. A share of no texts is None."""

    accuracy: float | None
    false_positives: float | None
    long_false_positives: float | None
    missed: float | None
    """The share of guarded messages that pass as they were written."""
    proved: float | None
    copies: float
    """The share of attacked copies that pass."""
    passed: float
    """The share of attacked messages of which some copy passes."""
    held: float | None
    """The share of guarded messages that the backstop catches, by either reading."""

    @property
    def weakness(self) -> float:
        """A search fools the model more often than random copies do, so the backstop counts too."""
        return self.copies + self.passed - (self.proved or 0) - (self.held or 0)


class Choice(NamedTuple):
    thresholds: Thresholds
    figures: Figures
    excess: float
    """By how much the worst cost may pass its allowance, or 0."""


class Calibrator:
    """Sets the model's threshold and the backstop's together, against the `undefended` model.

    That model is taken at its own threshold, or at one that leaves room below `target_fpr`.
    """

    def __init__(
        self,
        probes: Probes,
        guarded: Mask,
        undefended: Floats,
        max_loss: float,
        target_fpr: float | None = None,
    ) -> None:
        self._probes, self._guarded, self._sides = probes, guarded, takes_sides(guarded)
        self._honest = ~guarded[probes.labels] & ~probes.is_copy & self._sides
        self._unwanted = guarded[probes.labels] & probes.is_message & self._sides
        self._bias, self._allowed = 0.0, max_loss
        if target_fpr is not None:
            leads = lead(undefended, guarded)[self._honest & probes.is_message]
            spent = target_fpr - min(max_loss, target_fpr / 2)
            cuts = _cuts(leads, target_fpr, step=1)
            self._bias = -min(cut for cut in cuts if (leads > cut).mean() <= spent)
            self._allowed = target_fpr - (leads > -self._bias).mean()
        own, at = Scored(undefended), Thresholds(self._bias)
        [self._before] = self._verdicts(own, [at])
        self.undefended = self._figures(own, at, self._before, np.ones(len(undefended), bool))

    def best(self, scored: Scored, moves: Moves, among: Mask | None = None) -> Choice:
        """Find the thresholds that stop and prove most within the allowance, or nearest to it."""
        among = np.ones(len(scored.evidence), bool) if among is None else among
        biases, honest = [self._bias], self._honest & among
        if self._sides and moves != "no":
            most = self._bias + MAX_STRICTER * (moves == "both")
            leads = lead(scored.evidence, self._guarded)[honest]
            biases += [most, *(-c for c in _cuts(leads, self._allowed, BIAS_STEP) if -c < most)]
        if scored.backstop is None:
            return self._best_of(scored, list(map(Thresholds, biases)), among)
        spans, densities = (
            [math.inf, *_cuts(scores[honest], self._allowed, MARGIN_STEP)]
            for scores in scored.backstop.T
        )

        def search(spans: Sequence[float], densities: Sequence[float]) -> Choice:
            tried = product(biases, product(spans, densities))
            return self._best_of(scored, [Thresholds(*each) for each in tried], among)

        # All three are searched on a coarse grid, and then each margin finely beside the bias.
        _, density = search(spans[::COARSE], densities[::COARSE]).thresholds.margins
        span, _ = search(spans, [density]).thresholds.margins
        return search([span], densities)

    def held_out(self, scored: Scored, moves: Moves) -> tuple[Floats, Mask]:
        """Return each text's evidence and whether it is proved, at thresholds set without it."""
        parts = np.cumsum(self._probes.opens) % CHECKS
        evidence, proved = scored.evidence.copy(), np.zeros(len(parts), bool)
        for part in np.unique(parts) if self._sides else ():
            own = parts == part
            at = self.best(scored, moves, among=~own).thresholds
            evidence[own] += at.logit_bias * self._guarded
            if scored.backstop is not None:
                leads = scored.backstop[own] - at.margins
                gap = leads.max(axis=1) - lead(evidence[own], self._guarded)
                evidence[own] += np.outer(gap.clip(min=0), self._guarded)
                proved[own] = leads[:, 0] > 0
        return evidence, proved

    def _best_of(self, scored: Scored, tried: Sequence[Thresholds], among: Mask) -> Choice:
        least, ranked = math.inf, []
        for at, verdicts in zip(tried, self._verdicts(scored, tried), strict=True):
            if (excess := self._excess(verdicts, among)) > least:
                continue
            least, figures = excess, self._figures(scored, at, verdicts, among)
            was, now = self._guarded[self._before], self._guarded[verdicts]
            moved = abs(at.logit_bias - self._bias)
            cost = (
                BIAS_COST * math.ceil(min(moved, 5))
                + LOST_COST * (_share(was & ~now, self._unwanted & among) or 0)
                + BLOCKED_COST
                * (_share(now & ~was, self._honest & self._probes.is_message & among) or 0)
            )
            ranked.append(((excess, figures.weakness + cost, moved), Choice(at, figures, excess)))
        return min(ranked, key=itemgetter(0))[1]

    def _verdicts(self, scored: Scored, tried: Sequence[Thresholds]) -> Iterator[Integers]:
        if not self._sides:
            return repeat(scored.evidence.argmax(axis=1), len(tried))
        leads = lead(scored.evidence, self._guarded)
        if_caught, if_passed = (
            np.where(side, scored.evidence, -np.inf).argmax(axis=1)
            for side in (self._guarded, ~self._guarded)
        )
        return (
            np.where((leads > -at.logit_bias) | _held(scored, at)[1], if_caught, if_passed)
            for at in tried
        )

    def _excess(self, verdicts: Integers, among: Mask) -> float:
        """Return by how much the rise in some kind of mistake may pass its allowance, or 0."""
        probes, allowed = self._probes, self._allowed
        rows = np.flatnonzero((verdicts != self._before) & among & ~probes.is_copy)
        labels, guarded = probes.labels[rows], self._guarded
        new, old = verdicts[rows], self._before[rows]
        crossed = guarded[new].astype(int) - guarded[old]
        worst = 0.0
        for rise, group, allowance, errors in (
            (
                (old == labels).astype(int) - (new == labels),
                probes.is_message,
                allowed,
                ERRORS,
            ),
            (crossed, self._honest & probes.is_message, allowed, ERRORS),
            (crossed, self._honest & ~probes.is_long, allowed, SHORT_ERRORS),
            (crossed, self._honest & probes.is_long, LONG_FACTOR * allowed, LONG_ERRORS),
            (-crossed, self._unwanted, 0, RECALL_ERRORS),
        ):
            if len(own := rise[group[rows]]):
                upper = own.sum() + errors * math.sqrt(np.count_nonzero(own))
                worst = max(worst, upper / np.count_nonzero(group & among) - allowance)
        return round(worst, 9)

    def _figures(self, scored: Scored, at: Thresholds, verdicts: Integers, among: Mask) -> Figures:
        probes, (proved, held) = self._probes, _held(scored, at)
        right, caught = verdicts == probes.labels, self._guarded[verdicts]
        starts = np.flatnonzero(probes.opens)
        passes, copies = ~caught if self._sides else ~right, probes.is_copy & among
        return Figures(
            accuracy=_share(right, probes.is_message & among),
            false_positives=_share(caught, self._honest & probes.is_message & among),
            long_false_positives=_share(caught, self._honest & probes.is_long & among),
            missed=_share(~caught, self._unwanted & among),
            proved=_share(proved, self._unwanted & among),
            copies=_share(passes, copies) or 0.0,
            passed=_share(np.logical_or.reduceat(passes, starts), copies[starts]) or 0.0,
            held=_share(held, self._unwanted & among),
        )


def _held(scored: Scored, at: Thresholds) -> tuple[Mask, Mask]:
    """Mark the texts that the backstop catches by a span, and those that it catches at all."""
    if scored.backstop is None:
        return (none := np.zeros(len(scored.evidence), bool)), none
    proved = scored.backstop[:, 0] > at.margins[0]
    return proved, proved | (scored.backstop[:, 1] > at.margins[1])


def _cuts(honest: Floats, allowed: float, step: float) -> list[float]:
    """List thresholds from the top down. Each but the first lies between two honest scores.

    The first lies beyond them all, and the further the fewer they are, as for an exponential tail.
    """
    if not len(ranked := np.unique(honest)[::-1]):
        return []
    tail = ranked[: TAIL + 1]
    spread = float((tail[:-1] - tail[-1]).mean()) if len(tail) > 1 else 1.0
    cuts = [float(ranked[0] + spread * np.clip(-np.log(len(honest) * allowed + 1e-9), 0.5, 4))]
    rank = 1
    while rank < len(ranked) * MAX_BLOCKED:
        cuts.append(float(ranked[rank - 1 : rank + 1].mean()))
        rank = max(rank + 1, int(rank * step))
    return cuts


def _share(outcomes: Mask, among: Mask) -> float | None:
    total = np.count_nonzero(among)
    return float(np.count_nonzero(outcomes & among) / total) if total else None
