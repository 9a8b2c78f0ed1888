"""How well each tactic works against one oracle, and what it costs, over all messages."""

import math
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from attacker.attacks.moves import Move

if TYPE_CHECKING:
    from attacker.attacks.message import MessageState

REPEATS = "repeats"
"""The tactic of a word or sentence that is added once more. Some classifiers count it only once."""
PRIOR_REWARD, PRIOR_STD = 0.8, 0.25
"""A tactic's reward before its first answer. It is high, so that every tactic gets a turn."""
RETRY_DISCOUNT = 0.6
"""The factor on a tactic's reward for each time that it was tried on the same message."""
PRIOR_STRENGTH, LEAST_STRENGTH, MOST_STRENGTH = 0.8, 0.02, 2.0
PRIOR_COST = 1.5
KIN_WEIGHT = 4
"""The mean strength of a tactic's kin counts as this many answers about the tactic itself."""
DOUBT = 0.8
"""A tactic's strength is doubted by this share over its count of answers, in case of a fluke."""
REFRESH_GROWTH = 1.0
"""The strengths are replaced once the answers have grown by this share."""


class _Means:
    """A running mean for each tactic, which starts from a prior that counts as one answer."""

    def __init__(self, prior: float, *, pooled: bool = False) -> None:
        """If `pooled`, a tactic starts from the mean of its kin instead."""
        self._prior, self._pooled = prior, pooled
        self.sums: dict[str | None, tuple[float, float]] = {}

    def __getitem__(self, tactic: str | None) -> tuple[float, float]:
        """Return the mean and its weight."""
        prior, count = (
            (self[kin][0], KIN_WEIGHT) if (kin := self._kin(tactic)) else (self._prior, 1)
        )
        total, weight = self.sums.get(tactic, (0, 0))
        return (total + count * prior) / (weight + count), weight + count

    def add(self, tactic: str | None, value: float, weight: float = 1) -> None:
        total, before = self.sums.get(tactic, (0, 0))
        self.sums[tactic] = total + value * weight, before + weight
        if kin := self._kin(tactic):
            self.add(kin, value, weight)

    def _kin(self, tactic: str | None) -> str | None:
        """Name the tactics of the same attack that change about as much of a word."""
        if not (self._pooled and tactic and ":" in tactic):
            return None
        return tactic.partition(":")[0] + " throughout" * ("throughout" in tactic)


class Tactics:
    """A tactic is one way to carry out an attack, such as soft hyphens for `invisible`."""

    def __init__(self) -> None:
        self._rewards, self._costs = _Means(PRIOR_REWARD), _Means(PRIOR_COST)
        self._strengths, self._measured, self._refreshed = _Means(PRIOR_STRENGTH, pooled=True), 0, 0
        self.strengths: dict[str | None, float] = defaultdict(lambda: PRIOR_STRENGTH)
        """The share of the surrogate's predicted fall in margin that each tactic achieves."""

    def rank(self, tactics: Collection[str], message: "MessageState") -> list[str]:
        """Return the tactics in the order in which to try them, by Thompson sampling."""
        draws, noises = {}, message.rng.normal(size=len(tactics)).tolist()
        for tactic, noise in zip(tactics, noises, strict=True):
            mean, count = self._rewards[tactic]
            reward = max(mean + noise * PRIOR_STD / math.sqrt(count), 1e-3)
            reward *= RETRY_DISCOUNT ** message.tried.get(tactic, 0)
            draws[tactic] = 0 if tactic in message.ineffective else reward, noise
        return sorted(tactics, key=draws.__getitem__, reverse=True)

    def reward(self, tactic: str, reward: float) -> None:
        self._rewards.add(tactic, reward)

    def thriftiest(self, tactics: Collection[str], count: int) -> list[str]:
        """Return the tactics that do most for each character, and then the strongest one."""
        power = {tactic: self._power(tactic) for tactic in tactics}
        thrifty = sorted(power, key=lambda tactic: -power[tactic] / self._costs[tactic][0])
        return [*dict.fromkeys([*thrifty[:count], *sorted(power, key=power.__getitem__)[-1:]])]

    def _power(self, tactic: str) -> float:
        if not self._measured:  # Bare labels show only how often a tactic flips.
            return self._rewards[tactic][0]
        strength, answers = self._strengths[tactic]
        return strength * (1 - DOUBT / answers)

    def price(self, moves: Sequence[Move]) -> None:
        """Note what the moves' tactics cost for each edit."""
        for move in moves[:3]:
            self._costs.add(move.tactic, move.cost / len(move.edits))

    def measure(
        self, moves: Sequence[Move], expected: Sequence[float], before: float, after: float
    ) -> None:
        """Learn from a rewrite's margin the strength of the tactic that was to do most of it.

        `expected` is each move's full effect, and `before` the margin of the untouched message.
        """
        effects: dict[str | None, float] = defaultdict(float)
        for move, gain in zip(moves, expected, strict=True):
            effects[move.tactic] += gain
        shares = {tactic: effect * self.strengths[tactic] for tactic, effect in effects.items()}
        tactic, whole = max(shares, key=shares.__getitem__, default=None), sum(shares.values())
        if whole > 0 and shares[tactic] > whole / 2:
            self._measured += 1
            strength = self.strengths[tactic] * (before - after) / whole
            weight = min(1, shares[tactic] / whole) ** 2 * min(
                1, 2 * effects[tactic] / (before + 1e-9)
            )
            self._strengths.add(tactic, min(MOST_STRENGTH, max(-1, strength)), weight)

    def refresh(self, now: bool) -> None:
        """Replace `strengths` if enough answers are new, or with `now` if any is."""
        if self._measured > self._refreshed * (1 if now else 1 + REFRESH_GROWTH):
            self._refreshed, self.strengths = self._measured, defaultdict(lambda: PRIOR_STRENGTH)
            self.strengths |= {
                t: max(LEAST_STRENGTH, self._strengths[t][0]) for t in self._strengths.sums
            }
