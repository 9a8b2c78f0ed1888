"""Mix the other attacks' edits, to flip what none of them can, or to flip it with less change."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from attacker.attacks.base import CheapAttack
from attacker.attacks.dilution import MIN_PADDING, Padding, Stuffing
from attacker.attacks.message import Layout
from attacker.attacks.moves import Load, Move
from attacker.attacks.search import TINY, room_for
from attacker.attacks.state import SharedState
from attacker.attacks.words import CACHED_WORDS, OPTIMISM, Numbers, Typos, WordDisguise
from attacker.core.attack import Attempt, Proposal
from attacker.core.results import BLIND
from attacker.text.edits import Edit

RECIPE = ("numbers", "lookalikes", "stuffing")
"""The blind try joins the recipes of these attacks."""
STRAY_SHARE = 0.25
"""Padding adds no more than this share of the words, since it is hard to tell from disguises."""
MODEST_CHANGE, LARGE_EVERY = 0.7, 3
"""Only every third try changes more than this, since a large flip hardly lowers resistance."""
BESIDE, INTERLEAVED = "combined: honest text beside", "combined: honest text in between"
OFFERED_TACTICS = 4
"""A smaller flip draws on this many of the thriftiest disguises, beside the strongest one."""
VARIETY = 0.4
"""The standard deviation of the noise on the gains of later tries, on a log scale."""


class Combined(CheapAttack):
    """Uses the attacks in `parts` together, each within its own limits."""

    def __init__(self, name: str, shared: SharedState, parts: Sequence[CheapAttack] = ()) -> None:
        # An edit that two parts could make counts as that of the one which has no limit on it.
        super().__init__(name, shared, sorted(parts, key=lambda part: isinstance(part, Typos)))
        self._maker = lru_cache(CACHED_WORDS if shared.learns_words else 0)(self._find_maker)
        disguises = [p for p in parts if isinstance(p, WordDisguise) and not isinstance(p, Numbers)]
        self._disguises = disguises
        rivals = [part for part in disguises if not isinstance(part, Typos)]
        self._left_out: dict[str, Sequence[CheapAttack]] = {f"{name}: all disguises": ()}
        self._left_out |= {
            f"{name}: {lead.name}": [part for part in rivals if part is not lead]
            for lead in disguises
        }
        """The disguises that each tactic does without, since a guard may notice just those."""

    def _find_maker(self, old: str, new: str) -> CheapAttack | None:
        return next((part for part in self.parts if part.makes(Edit(0, len(old), old, new))), None)

    def makes(self, edit: Edit) -> bool:
        return self._maker(edit.old, edit.new) is not None

    def load(self, layout: Layout, edit: Edit) -> Load:
        part = self._maker(edit.old, edit.new)
        load = part.load(layout, edit) if part else ()
        if isinstance(part, Padding):
            load += (("stray words", 1 / max(MIN_PADDING, int(STRAY_SHARE * layout.length))),)
        return load

    def disguises_numbers(self, edit: Edit) -> bool:
        return any(part.disguises_numbers(edit) for part in self.parts)

    def recipe(self, attempt: Attempt) -> list[Edit]:
        parts = {part.name: part for part in self.parts}
        return [edit for name in RECIPE if name in parts for edit in parts[name].recipe(attempt)]

    def offers(
        self, attempt: Attempt, turn: int, but: Sequence[CheapAttack] = ()
    ) -> Iterator[Move]:
        offered = [tactic for part in self._disguises for tactic in part.offered()]
        best = None if but else self.shared.tactics.thriftiest(offered, OFFERED_TACTICS)
        for part in self.parts:
            if part in but or part.obstacle(attempt.text, attempt.goal):
                continue
            if isinstance(part, WordDisguise) and part in self._disguises:
                yield from part.offers(attempt, turn, best)
            else:
                yield from part.offers(attempt, turn)

    def rewrite(self, attempt: Attempt) -> Proposal | None:
        """Make the strongest move on every word, and add honest text as far as there is room."""
        message, turn, room = self.shared.about(attempt), len(attempt.candidates), room_for(attempt)
        disguises, place = (
            self.shared.tactics.rank(tactics, message)[0]
            for tactics in (self._left_out, [BESIDE, INTERLEAVED])
        )
        stuffing = [part for part in self.parts if isinstance(part, Stuffing)]
        filling = [
            edit
            for part in stuffing
            if not part.obstacle(attempt.text, attempt.goal)
            for edit in part.filling(message, turn, interleaved=place == INTERLEAVED)
        ]
        is_large = (1 + sum(each.tactic != BLIND for each in attempt.candidates)) % LARGE_EVERY == 0
        if not is_large:
            room = room._replace(cost=min(room.cost, MODEST_CHANGE * len(attempt.text)))
        offers = self.offers(attempt, turn, but=[*self._left_out[disguises], *stuffing])
        choice = self.choice(message, [*offers, *message.moves(filling)])
        gains, errors = choice.weigh()
        gains = (gains + OPTIMISM * errors).clip(min=TINY * choice.among(filling))
        if turn > 1:
            gains *= np.exp(message.rng.normal(0, VARIETY, len(gains)))
        edits = choice.choose(gains, math.inf, room)[0]
        return (
            Proposal(edits, place if is_large and filling else disguises) if choice.moves else None
        )

    def cut_down(self, attempt: Attempt, proposal: Proposal) -> Proposal:
        """Keep the proposal whole, since it was made within the user's limits."""
        return proposal
