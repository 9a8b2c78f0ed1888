"""The backstop: logistic regression on character n-grams, with no weight below zero.

Each n-gram counts once, and only towards the guarded classes. So honest words take nothing away,
wherever they are put.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import chain
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from oracle_service.guards.characters import SHAPES, UNSTYLED, Table
from oracle_service.guards.windows import windows
from oracle_service.models.base import Floats, Integers

MIN_SPAN, MAX_SPAN, DILUTION = 1_500, 20_000, 5
"""Within its bounds, a span is `DILUTION` times the 90th percentile of the guarded texts' lengths,
so that honest lines put between a text's own don't spread it over several spans."""
MIN_TEXTS = 4
"""The guarded texts that an n-gram must occur in. A message and its copy count as two."""
MAX_NGRAMS = 30_000
L2_PENALTY = 10.0
"""The penalty spreads the weight over many n-grams, so that a few typos can't remove it."""
MAX_CHARS = 2_500_000
"""The training text of each side is cut to this, to bound time and memory."""
MAX_STEPS = 60

# Stored weights depend on everything from here to `hashed`.
BITS = 22
_AS_WRITTEN = Table(lambda c: "0" if c.isdecimal() else c.translate(UNSTYLED).lower())
_VIEWS = ((_AS_WRITTEN, (1, 2, 3, 5, 8)), (SHAPES, (4, 6)))
"""The sizes of n-grams in the text with its digits as 0, and in the shapes of its letters alone."""
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_TEXTS_AT_ONCE = 256


def hashed(texts: Sequence[str]) -> Iterator[tuple[Integers, Integers]]:
    """For each n-gram size of each view, yield the row and the hash bucket of every n-gram."""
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
    """Return for every possible bucket its place among `buckets`, or -1."""
    columns = np.full(2**BITS, -1, np.int32)
    columns[buckets] = np.arange(len(buckets))
    return columns


def presence(texts: Sequence[str], columns: NDArray[np.int32], width: int) -> sparse.csr_array:
    """Return a (texts, width) matrix that is true where a text has an n-gram."""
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
    """A fitted backstop. Stored pickles name this class and this module."""

    kind = "one-way"

    buckets: Integers
    weights: Floats
    bias: float
    span: int
    """The characters that are scored together. Without a limit, any long text would be caught."""

    def leads(self, folded: Sequence[str]) -> Floats:
        """Return the log-odds of the guarded classes in each text's strictest span."""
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


def fit_one_way(guarded: Sequence[str], honest: Sequence[str], seed: int) -> OneWay:
    """Fit a backstop on folded texts."""
    from scipy.optimize import Bounds, minimize  # Slow to import, and unused in serving.
    from scipy.special import expit

    rng = Random(seed)
    span = int(np.clip(DILUTION * np.quantile([0, *map(len, guarded)], 0.9), MIN_SPAN, MAX_SPAN))
    # Any part of an honest text is honest, while a guarded one may end in anything.
    wanted = sample_within([spans(text, span)[0] for text in guarded], MAX_CHARS, rng)
    others = [part for text in honest for part in spans(text, span)[:2]]
    others = sample_within([*others, *run_together(honest, MIN_SPAN)], MAX_CHARS, rng)
    everything = np.arange(2**BITS, dtype=np.int32)
    counts = np.bincount(presence(wanted, everything, 2**BITS).indices, minlength=2**BITS)
    buckets = np.flatnonzero(counts >= MIN_TEXTS)
    found = presence([*wanted, *others], columns_of(buckets), len(buckets))
    among_others = np.bincount(found[len(wanted) :].indices, minlength=len(buckets))
    ratios = np.log(counts[buckets] / (among_others + 1) * (len(others) + 1) / (len(wanted) + 1))
    best = np.argsort(-ratios * np.sqrt(counts[buckets]), kind="stable")[:MAX_NGRAMS]
    if not len(kept := np.sort(best[ratios[best] > 0])):
        return OneWay(kept, np.empty(0), -np.inf, span)  # It catches nothing.
    # Scaled by its log-ratio, a telling n-gram is penalised less (Wang and Manning's NBSVM).
    features, scales = found[:, kept].astype(np.float64), ratios[kept]
    signs = np.repeat([1.0, -1.0], [len(wanted), len(others)])
    bias_scale = float(np.sqrt(len(kept)) / 10)  # Or the bias would crawl behind the weights.

    def loss(values: Floats) -> tuple[float, Floats]:
        weights = values[:-1]
        margins = signs * (features @ (weights * scales) + values[-1] * bias_scale)
        errors = -signs * expit(-margins)
        total = np.logaddexp(0, -margins).sum() + L2_PENALTY / 2 * weights @ weights
        slopes = scales * (errors @ features) + L2_PENALTY * weights
        return total, np.append(slopes, errors.sum() * bias_scale)

    bounds = Bounds(np.append(np.zeros(len(kept)), -np.inf), np.inf)
    start = np.append(np.zeros(len(kept)), -1 / bias_scale)
    options = {"maxiter": MAX_STEPS, "maxcor": 5}
    values = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    weights = values[:-1] * scales
    bias = float(values[-1] * bias_scale)
    return OneWay(buckets[kept][weights > 0], weights[weights > 0], bias, span)


def run_together(texts: Sequence[str], size: int) -> list[str]:
    """Join the short ones among `texts` into long texts of about `size` characters."""
    long, current = [], ""
    for text in texts:
        if 2 * len(text) < size and len(current := f"{current}{text}\n") >= size:
            long.append(current)
            current = ""
    return long


def sample_within(texts: Sequence[str], chars: int, rng: Random) -> list[str]:
    """Take a random sample of at most about `chars` characters in all."""
    total = sum(map(len, texts))
    return list(texts) if total <= chars else rng.sample(texts, 1 + len(texts) * chars // total)
