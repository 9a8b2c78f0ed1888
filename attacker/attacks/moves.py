"""The smallest useful parts of a rewrite, and the cheapest set of them that is expected to flip."""

import heapq
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from attacker.text.edits import Edit, Edits

Load = tuple[tuple[str, float], ...]
"""The share that something uses up of each of an attack's own limits, by the limit's name."""
FULL = 1 + 1e-9


class Move(NamedTuple):
    """The disguise of one word wherever it stands, or one added word or sentence."""

    edits: Edits
    tactic: str | None
    terms: tuple[tuple[str, float], ...]
    """The words or phrases that it adds, or hides if their count is negative."""
    cost: int
    """The characters that it inserts, deletes or replaces."""


class Room(NamedTuple):
    """The most that a rewrite may cost, and make the text grow."""

    cost: float = math.inf
    growth: float = math.inf


def cheapest(
    moves: Sequence[Move], load: Callable[[int], Load], gains: list[float], need: float, room: Room
) -> list[int]:
    """Choose moves that gain `need` at little cost, or else as much as there is room for.

    This is the greedy solution of a knapsack problem. Of moves that hide the same word, a stronger
    one takes the place of a cheaper one when what it adds is worth what it costs.
    """
    heap = [(-gain / moves[i].cost, i) for i, gain in enumerate(gains) if gain > 0]
    heapq.heapify(heap)
    chosen: dict[int, None] = {}
    hiding: dict[str, int] = {}
    used: dict[str, float] = defaultdict(float)
    gained, cost, growth, best, most = 0.0, 0, 0, None, room.cost
    while heap and cost + 1 <= most:
        rank, i = heapq.heappop(heap)
        _, _, terms, more = move = moves[i]
        gain, rivals = gains[i], []
        for term, count in terms:
            if count < 0 and (j := hiding.get(term, -1)) in chosen and j not in rivals:
                gain, more = gain - gains[j], more - moves[j].cost
                rivals.append(j)
        if gain <= 0 or cost + more > most or any(used[n] + x > FULL for n, x in load(i)):
            continue
        longer = room.growth < math.inf and _growth(move) - sum(_growth(moves[j]) for j in rivals)
        if growth + longer > room.growth:
            continue
        if gained + gain >= need:  # A cheaper way to finish may still come.
            best, most = [*(j for j in chosen if j not in rivals), i], cost + more - 1
        elif rivals and more > 0 and -gain / more > rank:
            heapq.heappush(heap, (-gain / more, i))
        else:
            for j in rivals:
                del chosen[j]
                for name, share in load(j):
                    used[name] -= share
            for name, share in load(i):
                used[name] += share
            for term, count in terms:
                if count < 0:
                    hiding[term] = i
            chosen[i] = None
            gained, cost, growth = gained + gain, cost + more, growth + longer
    if best is None:
        return [*chosen]
    spare = sum(gains[i] for i in best) - need
    for i in sorted(best, key=lambda i: -moves[i].cost):
        if gains[i] <= spare and len(best) > 1:
            best.remove(i)
            spare -= gains[i]
    return best


def _growth(move: Move) -> int:
    return sum(len(edit.new) - len(edit.old) for edit in move.edits)


def total(loads: Iterable[Load]) -> Load:
    used: dict[str, float] = defaultdict(float)
    for load in loads:
        for name, share in load:
            used[name] += share
    return tuple(used.items())


def joined(edits: Iterable[Edit]) -> Edits:
    """Sort the edits. Of two that change the same characters, keep the one that was made first."""
    kept: list[Edit] = []
    for edit in sorted(edits, key=lambda edit: 2 * edit.start + bool(edit.old)):
        if not kept or kept[-1].end <= edit.start:
            kept.append(edit)
    return tuple(kept)
