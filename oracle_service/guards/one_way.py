"""A backstop that added text can't dilute: character n-grams, none with a weight below zero.

Each n-gram counts once, and only towards the guarded classes. So honest words, wherever they are
put, take nothing away.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from oracle_service.guards.characters import SHAPES, UNSTYLED, Table
from oracle_service.guards.windows import windows
from oracle_service.models.base import Floats, Integers

# Stored weights depend on everything from here to `hashed`.
BITS = 22
_AS_WRITTEN = Table(lambda c: "0" if c.isdecimal() else c.translate(UNSTYLED).lower())
_VIEWS = ((_AS_WRITTEN, (1, 2, 3, 5, 8)), (SHAPES, (4, 6)))
"""The sizes of n-grams in the text with its digits as 0, and in the shapes of its letters alone."""
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_TEXTS_AT_ONCE = 256


def hashed(texts: Sequence[str]) -> Iterator[tuple[Integers, Integers]]:
    """For each size of each view: the text that each n-gram is in, and its bucket."""
    spaced = [" ".join(["", *text.split(), ""]) for text in texts]
    for number, (table, sizes) in enumerate(_VIEWS):
        views = [text.translate(table) for text in spaced]
        points = np.frombuffer("".join(views).encode("utf-32-le", "surrogatepass"), "<u4")
        rows = np.repeat(np.arange(len(views)), list(map(len, views)))
        hashes = np.full(len(points) + 1, number + 1, np.uint64) * _MIXER
        for size in range(1, min(max(sizes), len(points)) + 1):
            hashes = (hashes[:-1] ^ points[size - 1 :]) * _MIXER
            if size in sizes:
                inside = rows[: len(hashes)] == rows[size - 1 :]
                buckets = (hashes[inside] >> np.uint64(64 - BITS)).astype(np.int64)
                yield rows[size - 1 :][inside], buckets


def spans(text: str, size: int) -> list[str]:
    text = " ".join(text.split())
    return windows(text, size) or [text]


def columns_of(buckets: Integers) -> NDArray[np.int32]:
    """For every bucket, its place among `buckets`, or -1."""
    columns = np.full(2**BITS, -1, np.int32)
    columns[buckets] = np.arange(len(buckets))
    return columns


def presence(texts: Sequence[str], columns: NDArray[np.int32], width: int) -> sparse.csr_array:
    """(texts, width): 1 where a text has an n-gram."""
    blocks = [sparse.csr_array((0, width), dtype=bool)]
    for start in range(0, len(texts), _TEXTS_AT_ONCE):
        batch, cells = texts[start : start + _TEXTS_AT_ONCE], []
        for rows, buckets in hashed(batch):
            found = columns[buckets]
            cells.append(np.stack([rows[found >= 0], found[found >= 0]]).astype(np.int32))
        places = np.hstack(cells)
        present = np.ones(places.shape[1], bool)
        blocks.append(sparse.csr_array((present, tuple(places)), (len(batch), width)))
    return sparse.vstack(blocks, format="csr")


@dataclass(frozen=True, eq=False, repr=False)
class OneWay:
    buckets: Integers
    weights: Floats
    bias: float
    span: int
    """Characters that are weighed together. Without a limit, any text would do if it were long."""

    def leads(self, folded: Sequence[str]) -> Floats:
        """(texts,): the log-odds of the guarded classes, in each text's strictest span."""
        if not folded:
            return np.empty(0)
        parts = [spans(text, self.span) for text in folded]
        found = presence(list(chain.from_iterable(parts)), self._columns, len(self.buckets))
        starts = np.cumsum([0, *map(len, parts[:-1])])
        leads: Floats = np.maximum.reduceat(found @ self.weights, starts) + self.bias
        return leads

    @cached_property
    def _columns(self) -> NDArray[np.int32]:
        return columns_of(self.buckets)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
