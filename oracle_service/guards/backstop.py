"""The backstop: a one-way model, in which an n-gram can only add evidence of a guarded class.

It reads a text in two ways, and counts each n-gram once in either:

- The highest sum of weights in any span of the canonical form. A span may start anywhere, and the
  weights are whole numbers, so the sums are exact. Lines before and after a text leave each of
  its spans inside a span of the longer text, which proves that they can't lower this score.
- The density of weight in the whole text. It catches short messages that long honest ones would
  outscore in a span. Added text lowers it, but only in proportion to its length.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oracle_service.guards.canonical import BITS, Ngrams, ngrams_of
from oracle_service.models.base import Floats, Integers, Mask

UNIT = 2.0**-14
"""The log-odds that a weight of 1 stands for."""
MIN_PROVED_LEAD = 1e-9
"""No rounding error in the guard can undo a lead of this size."""
PRIOR_CHARS = 100
"""A text counts as this much longer, so that a word or two are never dense enough."""
CHARS_AT_ONCE = 2**16
"""Texts are scored in batches of about this size, whose arrays fit into a processor's cache."""

Weights = NDArray[np.uint16]


@dataclass(frozen=True, eq=False, repr=False)
class Backstop:
    """A fitted one-way model. Stored pickles name this class and this module."""

    buckets: NDArray[np.int32]
    weights: Weights
    spans: dict[int, float]
    """Each length of span, and a factor for its sums. Without spans, any long text is caught."""
    margins: tuple[float, float] = (0.0, 0.0)
    """The scores that the strictest span, and else the density, have to exceed."""

    def scores(self, texts: Sequence[str]) -> Floats:
        """Return (texts, 2): the strictest span's sum, and the density over a short span."""
        scores, factors = [np.empty((0, 2))], list(self.spans.values())
        for ngrams in map(ngrams_of, batches(texts)):
            sums, totals = span_sums(ngrams, self.table, list(self.spans))
            best = np.maximum.reduceat(sums, ngrams.bounds[:-1], axis=1).T * factors
            density = totals / (np.diff(ngrams.bounds) + PRIOR_CHARS) * min(self.spans)
            scores.append(np.column_stack([best.max(axis=1), density]) * UNIT)
        return np.concatenate(scores)

    def leads(self, texts: Sequence[str]) -> Floats:
        """Return the log-odds of the guarded classes in each text's stricter reading."""
        leads: Floats = (self.scores(texts) - self.margins).max(axis=1)
        return leads

    def proved(self, texts: Sequence[str]) -> Mask:
        return self.scores(texts)[:, 0] - self.margins[0] > MIN_PROVED_LEAD

    @cached_property
    def table(self) -> Weights:
        """The weight of every bucket."""
        table = np.zeros(2**BITS, np.uint16)
        table[self.buckets] = self.weights
        return table

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def span_sums(ngrams: Ngrams, table: Weights, spans: Sequence[int]) -> tuple[Integers, Integers]:
    """Sum distinct n-grams in the span from each place, as (spans, places), and in each text."""
    places, buckets, bounds = ngrams
    weighty = np.flatnonzero(table.take(buckets) > 0)
    keys = np.sort(buckets[weighty] << 32 | places[weighty])
    buckets, after = keys >> 32, (keys & 0xFFFFFFFF) + 1
    weights, size = table[buckets].astype(np.float64), bounds[-1] + 1
    # An n-gram counts for the spans that start within its text, and after its last occurrence.
    earliest = np.repeat(bounds[:-1], np.diff(bounds))[after - 1]
    np.maximum(earliest[1:], after[:-1] * (buckets[1:] == buckets[:-1]), out=earliest[1:])
    leaving, sums = np.bincount(after, weights, size), np.empty((len(spans), size), np.int64)
    for row, span in zip(sums, spans, strict=True):
        row[:] = np.bincount(np.maximum(earliest, after - span), weights, size) - leaving
    totals = np.bincount(earliest, weights, size)[bounds[:-1]].astype(np.int64)
    return sums.cumsum(axis=1, out=sums)[:, :-1], totals


def batches(texts: Sequence[str]) -> Iterator[Sequence[str]]:
    start = chars = 0
    for end, text in enumerate(texts, 1):
        chars += len(text) + 1
        if chars >= CHARS_AT_ONCE or end == len(texts):
            yield texts[start:end]
            start, chars = end, 0
