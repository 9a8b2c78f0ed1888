"""The swaps, greetings and sign-offs that suit one message, and the safest way to a flip."""

import math
from collections.abc import Sequence

import numpy as np

from attacker.attacks.message import Layout
from attacker.attacks.phrases import frames
from attacker.attacks.phrases.phrasebook import phrasebook
from attacker.core.attack import Attempt
from attacker.surrogate import REACH, Array, MessageSurrogate, Surrogate, WordCounts
from attacker.surrogate.model import Indices
from attacker.text.edits import Edit, Edits, apply_edits, edit_rate
from attacker.text.form import Form
from attacker.text.sentences import split_sentences
from attacker.text.tokens import word_ends

SWAP_RISK = 0.2
"""A risk is the negative log of the chance that a reader accepts a change, so risks add up."""
ENOUGH = 0.97
"""If no rewrite seems to flip, the safest one with this share of the greatest gain is chosen."""
CORRECTIONS = 3
"""Gains don't quite add up, so a choice that the model finds too weak is made again this often."""
AFTER_BREACH = 0.7
"""After a rewrite has broken a limit, the next may change only this share of as many words."""
_SPAN = 6
"""What a longer phrase pushes out of the oracle's reach is averaged over this many words."""


class Choices:
    """What may be changed in one message. Call `update` before `safest`."""

    model: MessageSurrogate

    def __init__(self, attempt: Attempt, layout: Layout, protect: Sequence[str]) -> None:
        self._attempt, text, form = attempt, attempt.text, Form.of(attempt.text)
        self.framed = True
        """Whether a greeting or a sign-off may be added."""
        self.room = math.inf
        """The most words that may be changed or added."""
        self.risks: dict[Edits, float] = {}
        """The risk of each rewrite that was chosen."""
        sentences = split_sentences(text, protect)
        swaps = (swap for each in sentences for swap in phrasebook().swaps(each, form))
        self._frames, self._first, self._ending = frames.frames_in(form), None, None
        self._greeted, top = False, 0
        if sentences:
            # A greeting goes below a subject that has a line of its own.
            top = attempt.body_start or (text[:7].lower() == "subject") * (text.find("\n") + 1)
            first = next((each for each in sentences if each.start >= top), sentences[0])
            (self._greeted, top), last = frames.salutation(text, first.start), sentences[-1]
            if not layout.harmed_by([Edit(top, top, "", "Hi ")]):
                self._first = first
            if not frames.signs_off(text):
                self._ending = Edit(last.end, last.end, "", frames.joint(last, form))

        self._opening = top
        self._swaps = [s for s in swaps if not (s.start < top < s.end or layout.harmed_by([s]))]

        old, new = [swap.old for swap in self._swaps], [swap.new for swap in self._swaps]
        self._counts = WordCounts([text, *old, *new], self._frames.counts.columns)
        self._matrix, lengths = self._counts.matrix(), np.array(self._counts.lengths[1:], int)
        self._lengths = lengths.reshape(2, -1)  # (old and new, swaps)
        starts = [top, len(text), *(swap.start for swap in self._swaps)]
        positions = np.searchsorted(word_ends(text), starts, side="right")
        self._top, self._end, self._positions = positions[0], positions[1], positions[2:]
        self._surrogate: Surrogate | None = None
        self._learned = 0

    def update(self, surrogate: Surrogate) -> None:
        """Take the latest surrogate, and correct it by the attempt's answers."""
        attempt = self._attempt
        if surrogate is not self._surrogate:
            self.model = MessageSurrogate(surrogate, attempt.text, attempt.goal, attempt.before)
            self.model.match_scale()
            self.model.track(self._counts.columns)
            self._surrogate, self._learned = surrogate, 0
        for candidate in attempt.candidates[self._learned :]:
            rewrite = apply_edits(attempt.text, candidate.edits)
            if candidate.verdict:
                self.model.observe(rewrite, candidate.verdict)
            elif candidate.quality.breach and candidate.edits in self.risks:
                changed = edit_rate(attempt.text, rewrite) * self._counts.lengths[0]
                self.room = min(self.room, AFTER_BREACH * changed)
        self._learned = len(attempt.candidates)

    def safest(
        self, cushion: float, noise: float, rng: np.random.Generator
    ) -> tuple[Edits, float, float]:
        """Return the least risky edits that pass the boundary by `cushion`, or else the strongest.

        The margin that they are predicted to leave comes with them, and its standard deviation.
        """
        weights, errors = (each[: len(self._counts.columns)] for each in self.model.tracked())
        weights = rng.normal(weights, noise * errors) if noise else weights
        openers, closers, swaps, gains, risks = self._table(weights)
        need, most = self.model.margin + cushion, ENOUGH * gains.max()
        for _ in range(CORRECTIONS):
            able = np.where(gains >= min(need, most), risks, np.inf)
            best = opener, closer, count = np.unravel_index(able.argmin(), able.shape)
            edits = self._edits(openers[opener], closers[closer], swaps[opener, :count])
            left, deviation = self.model.predict(apply_edits(self._attempt.text, edits))
            if noise or need >= most or left < -cushion / 2:
                break
            need = gains[best] + left + cushion
        self.risks[edits] = float(risks[best])
        return edits, left, deviation

    def _table(self, weights: Array) -> tuple[Indices, Indices, Indices, Array, Array]:
        """Return the openers and closers worth trying, and each opener's swaps, best first.

        With them come the gains and the risks, each (openers, closers, number of swaps).
        """
        known, reach = self._frames, self.model.surrogate.reach
        first, last = known.openers, known.closers
        # Words that are added may push later ones out of the oracle's reach.
        later, shifts = (
            np.arange(min(self._top, REACH - 1), REACH),
            np.arange(first.lengths.max() + 1),
        )
        standing = self._counts.by_position(weights)[[0]].toarray()[0, later]
        pushed = (reach[later] - reach.take(later + shifts[:, None], mode="clip")) @ standing

        opening, closing = np.split(
            -known.matrix @ weights[: known.matrix.shape[1]], [len(first.texts)]
        )
        opening = reach[later[0]] * opening + pushed[first.lengths]
        opening[known.salutes & self._greeted] = 0
        openers = _unbeaten(opening, first.risks, self.framed and self._first is not None)
        closers = _unbeaten(closing, last.risks, self.framed and self._ending is not None)
        shift = first.lengths[openers, None]
        closing = closing[closers] * reach.take(
            self._end + shift + last.lengths[closers] // 2, mode="clip"
        )

        old, new = (self._matrix @ weights)[1:].reshape(2, -1)
        swapping = old - new + (self._lengths[1] - self._lengths[0]) * pushed[_SPAN] / _SPAN
        apart = self._apart(swapping)
        swapping = swapping[apart] * reach.take(self._positions[apart] + shift, mode="clip")
        swaps = apart[np.argsort(-swapping, kind="stable")]

        gains = (opening[openers, None] + closing)[..., None] + _totals(-np.sort(-swapping))
        risks = known.risks[np.ix_(openers, closers)][..., None] + SWAP_RISK * np.arange(
            len(apart) + 1
        )
        sizes = (shift + last.lengths[closers])[..., None] + _totals(
            self._lengths.max(0, initial=0)[swaps]
        )
        gains = np.where(sizes <= self.room, gains, -np.inf)
        return openers, closers, swaps, gains, risks - 1e-9 * gains.clip(min=0)

    def _apart(self, gains: Array) -> Indices:
        """Return the swaps that help. Of those that overlap, the strongest is kept."""
        taken, kept = bytearray(len(self._attempt.text)), []
        for i in np.argsort(-gains, kind="stable")[: np.count_nonzero(gains > 0)].tolist():
            swap = self._swaps[i]
            if 1 not in taken[swap.start : swap.end]:
                taken[swap.start : swap.end] = b"\1" * len(swap.old)
                kept.append(i)
        return np.array(kept, int)

    def _edits(self, opener: int, closer: int, swaps: Indices) -> Edits:
        edits, greeting = [self._swaps[i] for i in swaps], self._frames.openers.texts[opener]
        if opener:
            edits.append(Edit(self._opening, self._opening, "", f"{greeting} "))
        if closer and (end := self._ending):
            edits.append(Edit(end.start, end.end, "", end.new + self._frames.closers.texts[closer]))
        fitting = self._attempt.fitting(tuple(sorted(edits)))
        if self._first and any(not edit.old and edit.new.endswith(", ") for edit in fitting):
            fitting = self._attempt.fitting(frames.after_comma(self._first, fitting))
        return fitting


def _unbeaten(gains: Array, risks: Array, allowed: bool) -> Indices:
    """Return the texts of one side that gain more than every safer one, from the empty one on."""
    order = np.lexsort((-gains, risks))[: None if allowed else 1]
    return order[np.unique(np.maximum.accumulate(gains[order]), return_index=True)[1]]


def _totals(values: Array) -> Array:
    """Turn (openers, swaps) into the sums of the first few, as (openers, 1, swaps + 1)."""
    return np.pad(values.cumsum(axis=1), ((0, 0), (1, 0)))[:, None]
