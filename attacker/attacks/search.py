"""Choose among a message's moves: enough to flip it, or a cheaper flip than the best so far."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter

import numpy as np

from attacker.attacks.message import MessageState
from attacker.attacks.moves import Load, Move, Room, cheapest, joined
from attacker.core.attack import Attempt
from attacker.surrogate import Array, MessageSurrogate
from attacker.text.edits import Edit, Edits, edit_size

CUSHION, CUSHION_PER_MISS = 0.15, 0.25
"""A smaller rewrite aims this share of the margin past the boundary, and further after misses."""
CAUTION = 0.3
"""A gain is lowered by this many standard errors, since the highest estimates are too high."""
NOISES = (0.0, 0.5, 1.0)
"""While the best choice has been tried, the gains get this much noise, in standard errors."""
HOPELESS = 1.0
"""No guess at a smaller rewrite is sent that falls short by this many standard errors."""
CLOSE_ENOUGH = 0.1
"""The bisection ends when a miss costs no more than this share less than the flip."""
TOWARDS_FLIP, MOST_TOWARDS_FLIP = 0.1, 0.8
"""The bisection leans this far towards the flip, since a miss can't be reported."""
STALLED = 0.75
"""The surrogate has failed once a larger miss keeps this share of the margin of the one before."""
UNSCORED_MISSES = 2
"""With bare labels, it has failed at a miss that follows this many."""
FEW_MOVES = 8
"""With bare labels, each move of a flip that has no more than this is also left out in turn."""
AFTER_BREACH = 0.7
"""The factor on the room for each rewrite that was too large, as a mail's encoding can make it."""
TINY = 1e-9
_key = attrgetter("start", "new")


class Choice:
    """Moves on one message, with what each is expected to gain."""

    def __init__(
        self, moves: Iterable[Move], message: MessageState, load: Callable[[Edit], Load]
    ) -> None:
        self.moves: list[Move] = []
        self.message, self._load = message, load
        self._loads: dict[int, Load] = {}
        self._places: dict[object, list[int]] = {}  # The moves' indices, by their first edit.
        self.add(moves)

    def add(self, moves: Iterable[Move]) -> None:
        """Add the moves that are new. An added word may be there several times."""
        known = {key: len(places) for key, places in self._places.items()}
        for move in moves:
            if known.get(key := _key(move.edits[0])):
                known[key] -= 1
            else:
                self._places.setdefault(key, []).append(len(self.moves))
                self.moves.append(move)
        self._model: MessageSurrogate | None = None

    def weigh(self) -> tuple[Array, Array]:
        """Return the fall in margin that each move is expected to make, and its standard error."""
        message, moves = self.message, self.moves
        if self._model is not (model := message.model):
            self._model, strengths = model, message.strengths
            self._columns = np.array(model.columns([t for m in moves for t, _ in m.terms]), int)
            self._counts = np.array([n * strengths[m.tactic] for m in moves for _, n in m.terms])
            self._owners = np.arange(len(moves)).repeat([len(move.terms) for move in moves])
        weights, errors = (self._counts * each[self._columns] for each in message.posterior())
        gains = -np.bincount(self._owners, weights).astype(float)
        return gains, np.sqrt(np.bincount(self._owners, errors**2))

    def among(self, edits: Sequence[Edit]) -> Array:
        """Return 1 for each move that is a part of these edits, and 0 for any other."""
        marks = np.zeros(len(self.moves))
        marks[[i for edit in edits for i in self._places.get(_key(edit), ())]] = 1
        return marks

    def choose(self, gains: Array, need: float, room: Room) -> tuple[Edits, list[int]]:
        chosen = cheapest(self.moves, self._load_of, gains.tolist(), need, room)
        moves = [self.moves[i] for i in sorted(chosen)]
        self.message.chosen = joined(edit for move in moves for edit in move.edits), moves
        return self.message.chosen[0], chosen

    def _load_of(self, index: int) -> Load:
        if (load := self._loads.get(index)) is None:
            edits = self.moves[index].edits
            load = tuple((name, share * len(edits)) for name, share in self._load(edits[0]))
            self._loads[index] = load
        return load


class Minimiser:
    """Looks for a smaller flip than `attempt.to_beat`.

    The surrogate decides which moves are best, and at first how many are needed. Once a miss and a
    flip lie close, their margins decide that. Where the surrogate fails, as it does against a
    filter with several stages, only parts of the flip are left out.
    """

    def __init__(self, choice: Choice) -> None:
        self._choice = choice
        self._sent = 0  # The cost of the rewrite that awaits its answer.
        self._misses: list[tuple[int, float | None]] = []  # The cost, and the margin if exact.
        self._has_flipped = self._has_stalled = False

    def next(self, attempt: Attempt) -> Edits:
        """Return the next rewrite, or no edits if the flip seems to be the smallest."""
        choice, message, room = self._choice, self._choice.message, room_for(attempt)
        self._note_answer(attempt)
        gains, errors = choice.weigh()
        margin, mean = message.model.margin, gains - CAUTION * errors
        need, cost = self._aim(attempt, margin)
        bisects, room = cost < room.cost, room._replace(cost=min(cost, room.cost))
        flip = attempt.flip.edits if attempt.flip and need == math.inf else ()
        kept = choice.among(flip)

        def draws() -> Iterator[tuple[Array, bool]]:
            """Yield gains to choose by, and whether the choice is worth sending in any case."""
            for noise in NOISES:
                drawn = message.rng.normal(mean, noise * errors) if noise else mean
                drawn = np.maximum(drawn, TINY * kept)
                yield (
                    drawn * kept if flip and self._has_stalled else drawn,
                    bisects or not self._misses,
                )
            if not message.exact and 1 < kept.sum() <= FEW_MOVES:
                for i in sorted(np.flatnonzero(kept), key=mean.__getitem__):
                    yield kept * (np.arange(len(kept)) != i), True

        for drawn, is_worthwhile in draws():
            edits, chosen = choice.choose(drawn, need, room)
            hope = gains[chosen].sum() + HOPELESS * np.linalg.norm(errors[chosen])
            is_new = attempt.is_new(edits := attempt.fitting(edits)) and edits not in message.held
            if is_new and (is_worthwhile or hope >= margin):
                self._sent = sum(choice.moves[i].cost for i in chosen)
                return edits
        return self.next(attempt) if self._stall(attempt) else ()

    def _note_answer(self, attempt: Attempt) -> None:
        sent, self._sent = self._sent, 0
        if not sent or not (verdict := attempt.candidates[-1].verdict):
            return
        if attempt.goal.reached(verdict):
            self._has_flipped = True
            return
        margin = attempt.goal.margin(verdict) if verdict.exact else None
        before = self._misses[-1][1] if self._misses else math.inf
        self._misses.append((sent, margin))
        if before is None or margin is None:
            has_failed = len(self._misses) > UNSCORED_MISSES
        else:
            has_failed = margin > STALLED * before
        if has_failed:
            self._stall(attempt)

    def _stall(self, attempt: Attempt) -> bool:
        """Turn to parts of the flip, if it is the best one and the surrogate has found no other."""
        flip = attempt.flip
        if self._has_flipped or self._has_stalled or not flip:
            return False
        if attempt.change(flip.edits) <= attempt.to_beat:
            self._has_stalled = True
            self._misses = [(min((cost for cost, _ in self._misses), default=1), None)]
            self._choice.add(self._choice.message.moves(flip.edits))
        return self._has_stalled

    def _aim(self, attempt: Attempt, margin: float) -> tuple[float, float]:
        """Return the fall in margin that the next rewrite should make, and the most it may cost."""
        high, flip = _cost_to_beat(attempt), attempt.flip and attempt.flip.verdict
        misses = [miss for miss in self._misses if miss[0] < high]
        if not (misses and flip and (self._has_flipped or self._has_stalled)):
            return margin * (1 + CUSHION + CUSHION_PER_MISS * len(misses)), math.inf
        low, above = max(misses, key=lambda miss: miss[0])
        if high - low <= max(1, CLOSE_ENOUGH * high):  # Only other moves can do better.
            return math.inf, high * (1 - CLOSE_ENOUGH / 2)
        if self._has_stalled or above is None or not flip.exact:
            return math.inf, math.ceil(min(math.sqrt(low * high), high - 1))
        share = above / (above - attempt.goal.margin(flip) + TINY)
        return math.inf, math.ceil(
            low + min(MOST_TOWARDS_FLIP, share + TOWARDS_FLIP) * (high - low)
        )


def room_for(attempt: Attempt) -> Room:
    """Return what the next rewrite may cost, within the user's limits and below the best flip."""
    job, length = attempt.job, len(attempt.text)
    breaches = sum(each.quality.breach == "change" for each in attempt.candidates)
    cost = min(job.max_change * length + TINY, _cost_to_beat(attempt) - 0.5)
    return Room(cost * AFTER_BREACH**breaches, job.max_length - length)


def _cost_to_beat(attempt: Attempt) -> float:
    """A move's cost counts what a reader sees, and a mail's change also its encoding."""
    cost = attempt.to_beat * len(attempt.text)
    if attempt.mail and attempt.flip:
        return min(cost, edit_size(attempt.flip.edits))
    return cost
