"""Training the one-way backstop: logistic regression whose weights may not fall below zero."""

from collections.abc import Sequence
from random import Random

import numpy as np

from oracle_service.guards.one_way import BITS, OneWay, columns_of, presence, spans
from oracle_service.models.base import Floats

SPANS, DILUTION = (1_500, 20_000), 5
"""Between these, a span holds all but the longest tenth of the guarded texts this many times over,
so that honest lines between theirs can't spread one over several spans."""
FEWEST_TEXTS = 4
"""Guarded texts that an n-gram has to be in. A message and its copy are two."""
MOST_NGRAMS = 30_000
PENALTY = 10.0
"""On squared weights. It spreads them over many n-grams, so that no few typos undo them."""
MOST_CHARS = 2_500_000
"""Of each side, to bound time and memory."""
MOST_STEPS = 60


def fit_one_way(guarded: Sequence[str], honest: Sequence[str], seed: int) -> OneWay | None:
    """From folded texts. None if no n-gram speaks for the guarded ones."""
    from scipy.optimize import Bounds, minimize  # Slow to import, and unused in serving.
    from scipy.special import expit

    rng = Random(seed)
    span = int(np.clip(DILUTION * np.quantile([0, *map(len, guarded)], 0.9), *SPANS))
    # Any part of an honest text is honest, while a guarded one may end in anything.
    wanted = within([spans(text, span)[0] for text in guarded], MOST_CHARS, rng)
    others = [part for text in honest for part in spans(text, span)[:2]]
    others = within([*others, *run_together(honest, SPANS[0])], MOST_CHARS, rng)
    everything = np.arange(2**BITS, dtype=np.int32)
    counts = np.bincount(presence(wanted, everything, 2**BITS).indices, minlength=2**BITS)
    buckets = np.flatnonzero(counts >= FEWEST_TEXTS)
    found = presence([*wanted, *others], columns_of(buckets), len(buckets))
    among_others = np.bincount(found[len(wanted) :].indices, minlength=len(buckets))
    ratios = np.log(counts[buckets] / (among_others + 1) * (len(others) + 1) / (len(wanted) + 1))
    best = np.argsort(-ratios * np.sqrt(counts[buckets]), kind="stable")[:MOST_NGRAMS]
    if not len(kept := np.sort(best[ratios[best] > 0])):
        return None
    # Scaled by its log-ratio, a telling n-gram is penalised less (Wang and Manning's NBSVM).
    features, scales = found[:, kept].astype(np.float64), ratios[kept]
    signs = np.repeat([1.0, -1.0], [len(wanted), len(others)])
    bias_scale = float(np.sqrt(len(kept)) / 10)  # Or the bias would crawl behind the weights.

    def loss(values: Floats) -> tuple[float, Floats]:
        weights = values[:-1]
        margins = signs * (features @ (weights * scales) + values[-1] * bias_scale)
        errors = -signs * expit(-margins)
        total = np.logaddexp(0, -margins).sum() + PENALTY / 2 * weights @ weights
        slopes = scales * (errors @ features) + PENALTY * weights
        return total, np.append(slopes, errors.sum() * bias_scale)

    bounds = Bounds(np.append(np.zeros(len(kept)), -np.inf), np.inf)
    start = np.append(np.zeros(len(kept)), -1 / bias_scale)
    options = {"maxiter": MOST_STEPS, "maxcor": 5}
    values = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    weights = values[:-1] * scales
    bias = float(values[-1] * bias_scale)
    return OneWay(buckets[kept][weights > 0], weights[weights > 0], bias, span)


def run_together(texts: Sequence[str], size: int) -> list[str]:
    """Long texts of about `size` characters, made of the short ones among `texts`."""
    long, current = [], ""
    for text in texts:
        if 2 * len(text) < size and len(current := f"{current}{text}\n") >= size:
            long.append(current)
            current = ""
    return long


def within(texts: Sequence[str], chars: int, rng: Random) -> list[str]:
    """A sample that comes to about `chars` characters at most."""
    total = sum(map(len, texts))
    return list(texts) if total <= chars else rng.sample(texts, 1 + len(texts) * chars // total)
