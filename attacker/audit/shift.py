"""Whether least changes rose or fell from one run to another, beyond chance and by enough."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from attacker.audit.rates import Z_95

BEYOND_CHANCE = 2.326
"""The standard errors of a one-sided test at 1%. It takes six messages or more to reach them."""
MATERIAL_SHARE = 0.2
"""Resistance has to move by this share of the higher value. What a scan learns serves all its
messages, so its luck moves them together, which a paired test would take for a real change."""
LEAST_STEP = 0.02
"""It has to move by this much too. Retraining alone moves a weak model's by about 0.01."""
MATERIAL_RELATIVE = 0.25
"""Or else the least changes have to move by this share of their own size, on average."""


@dataclass(frozen=True)
class Shift:
    """One resistance minus another, on the same messages."""

    value: float
    error: float
    """The standard error of `value`."""
    direction: int
    """1 for a rise and -1 for a fall that is both beyond chance and material, or else 0."""
    pairs: int
    relative: float | None = None
    """The mean move of a least change as a share of its size, if only that showed `direction`."""

    def __str__(self) -> str:
        low, high = self.value - Z_95 * self.error, self.value + Z_95 * self.error
        words = f"{self.value:+.3f} ({low:+.3f} to {high:+.3f})"
        return words if self.relative is None else f"{words}, or {self.relative:+.0%} a flip"


def shift(before: Mapping[str, float], after: Mapping[str, float]) -> Shift | None:
    """Compare two runs' least changes, which are keyed by message. Without pairs it is None.

    The few messages that move all the way decide a mean, and would hide that every small change
    has halved. So where the mean shows nothing, each pair is measured against its own size.
    """
    if not (pairs := [(before[text], after[text]) for text in before if text in after]):
        return None
    value, error = _mean_move([b - a for a, b in pairs])
    higher = max(map(fmean, zip(*pairs, strict=True)))
    material = max(LEAST_STEP, MATERIAL_SHARE * higher)
    direction = _direction(value, error, material)
    moves = [(b - a) / max(a, b) for a, b in pairs if a != b or 0 < a < 1]
    if moves and not direction:
        relative, relative_error = _mean_move(moves)
        if direction := _direction(relative, relative_error, MATERIAL_RELATIVE):
            return Shift(value, error, direction, len(pairs), relative)
    return Shift(value, error, direction, len(pairs))


def _mean_move(moves: Sequence[float]) -> tuple[float, float]:
    """Return the mean, and its standard error if each move could as well have gone the other way.

    Unlike ranks, this does not let many tiny moves make one large move significant.
    """
    return fmean(moves), math.hypot(*moves) / len(moves)


def _direction(value: float, error: float, material: float) -> int:
    least = max(BEYOND_CHANCE * error, material)
    return (value > least) - (value < -least)
