"""The backstop in hardened models of format 1 and 2. It scores as it did, and proves nothing.

Its spans start at fixed steps through the folded text, so added text can cut a message in two.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oracle_service.guards.characters import SHAPES, UNSTYLED, Table
from oracle_service.guards.folding import fold
from oracle_service.guards.windows import windows
from oracle_service.models.base import Floats, Integers

_AS_WRITTEN = Table(lambda c: "0" if c.isdecimal() else c.translate(UNSTYLED).lower())
_VIEWS = ((_AS_WRITTEN, (1, 2, 3, 5, 8)), (SHAPES, (4, 6)))
"""The sizes of n-grams in the text with its digits as 0, and in the shapes of its letters alone."""
_BITS, _MIXER = 22, np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True, eq=False, repr=False)
class OneWay:
    """A stored backstop. Pickles name this class and this module."""

    kind = "one-way"

    buckets: Integers
    weights: Floats
    bias: float
    span: int

    def leads(self, texts: Sequence[str]) -> Floats:
        """Return the log-odds of the guarded classes in each text's strictest span."""
        spaced = (" ".join(fold(text).split()) for text in texts)
        sums = [max(map(self._sum, windows(text, self.span) or [text])) for text in spaced]
        return np.array([each + self.bias for each in sums])

    def _sum(self, span: str) -> float:
        found = [np.empty(0, np.uint64)]
        for number, (table, sizes) in enumerate(_VIEWS, 1):
            view = " ".join(["", *span.split(), ""]).translate(table)
            points = np.frombuffer(view.encode("utf-32-le", "surrogatepass"), "<u4")
            hashes = np.full(len(points) + 1, number, np.uint64) * _MIXER
            for size in range(1, min(max(sizes), len(points)) + 1):
                hashes = (hashes[:-1] ^ points[size - 1 :]) * _MIXER
                found += [hashes >> np.uint64(64 - _BITS)] * (size in sizes)
        buckets = np.unique(np.concatenate(found)).astype(np.int64)
        places = np.searchsorted(self.buckets, buckets)
        inside = places < len(self.buckets)
        return float(
            self.weights[places[inside]] @ (self.buckets[places[inside]] == buckets[inside])
        )
