"""Fitting a backstop: logistic regression with no weight below zero, against its own weak spots."""

from collections.abc import Collection, Sequence
from random import Random
from statistics import median

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, minimize
from scipy.special import expit

from oracle_service.guards.backstop import UNIT, Backstop, Weights, batches, span_sums
from oracle_service.guards.canonical import BITS, canonical, ngrams_of
from oracle_service.hardening.validation import run_together, sample_within
from oracle_service.models.base import Floats
from shared.disguises import word_spans
from shared.disguises.numbers import disguised_numbers
from shared.disguises.typos import TYPOS

MIN_SPAN, MAX_SPAN = 100, 250
"""The short span is as long as the median guarded text, within these bounds."""
LONG_SPAN_FACTOR = 4
"""The long span still holds a message that has honest text between its lines."""
LONG_SPAN_SHARE = 0.45
"""Its sum counts for this much, since honest text also gathers more weight in it."""
MAX_CHARS = 2_500_000
"""The training text of each side is cut to this, to bound time and memory."""
MAX_HONEST_CHARS = 20_000
"""Long honest texts have most chances to be blocked, so much of each one is trained on."""
ROUNDS, COPIES = 3, 2
"""Each round adds this many weakened copies of every guarded text, and fits the weights again."""
MAX_DROPPED = 0.5
"""A copy loses up to this share of its words, so that no single cue carries the verdict."""
NUMBERLESS_SHARE = 0.25
"""This share of the copies loses every number, or phone numbers would take all the weight."""
CONTEXT = 5
"""The characters on each side of a word that are scored with it, to find what a typo takes away."""
MIN_TEXTS = 8
"""The guarded texts that an n-gram must occur in, copies included."""
GUARDED_WEIGHT = 2.0
"""A guarded text and its copies together weigh as much as this many honest spans."""
L2_PENALTY = 30.0
"""The penalty spreads the weight over many n-grams, so that a few typos can't remove it."""
MAX_STEPS = 30


def span_for(guarded: Sequence[str]) -> int:
    lengths = (len(canonical([text[: 4 * MAX_SPAN]])) for text in guarded)
    return int(np.clip(median(lengths), MIN_SPAN, MAX_SPAN))


def fit_backstop(
    guarded: Sequence[str], honest: Sequence[str], span: int, attacks: Collection[str], seed: int
) -> Backstop:
    """Fit on each text's strictest span, with those of `attacks` that change a canonical form."""
    rng, long = Random(seed), LONG_SPAN_FACTOR * span
    wanted = sample_within([text[:long] for text in guarded], MAX_CHARS // 2, rng)
    others = [text[:MAX_HONEST_CHARS] for text in honest] + run_together(honest, long)
    others = sample_within([*others, *run_together(honest, span)], MAX_CHARS, rng)
    table = np.zeros(2**BITS, np.uint16)
    # Any part of an honest text is honest, while a guarded one may end in anything.
    tiles, copies = _tiles(others, span), []
    for number in range(ROUNDS):
        for _ in range(COPIES):
            texts = [_weakened(text, "numbers" in attacks, rng) for text in wanted]
            texts = _with_typos(texts, table, rng) if "typos" in attacks else texts
            copies.append(_strictest(texts, table, span))
        positives = sparse.vstack([_strictest(wanted, table, span), *copies], format="csr")
        hardest = [_strictest(others, table, span)] if number else []
        negatives = sparse.vstack([tiles, *hardest], format="csr")
        table = _fit(positives, negatives, GUARDED_WEIGHT / (1 + len(copies)))
    return _backstop(table, {span: 1.0, long: LONG_SPAN_SHARE})


def mean_backstop(backstops: Sequence[Backstop]) -> Backstop:
    """Average the backstops of the folds. Its scores are on their scale, and vary less."""
    total = np.zeros(2**BITS)
    for each in backstops:
        total[each.buckets] += each.weights
    return _backstop((total / len(backstops)).round().astype(np.uint16), backstops[0].spans)


def _backstop(table: Weights, spans: dict[int, float]) -> Backstop:
    buckets = np.flatnonzero(table).astype(np.int32)
    return Backstop(buckets, table[buckets], spans)


def _weakened(text: str, disguise_numbers: bool, rng: Random) -> str:
    """Drop a random share of the words, and disguise or drop the numbers."""
    share, words = rng.uniform(0, MAX_DROPPED), text.split(" ")
    if rng.random() < NUMBERLESS_SHARE:
        words = [word for word in words if not any(map(str.isdecimal, word))]
    text = " ".join([word for word in words if rng.random() > share])
    return disguised_numbers(text, rng) if disguise_numbers and rng.random() < 0.5 else text


def _with_typos(texts: Sequence[str], table: Weights, rng: Random) -> list[str]:
    """Draw a typo for each word, and keep those that take away most weight, as an attack would."""
    edits = [
        [(s, e, rng.choice(TYPOS.disguises).change(text[s:e], rng)) for s, e in word_spans(text)]
        for text in texts
    ]
    pairs = [
        text[max(0, start - CONTEXT) : start] + word + text[end : end + CONTEXT]
        for text, own in zip(texts, edits, strict=True)
        for start, end, typo in own
        for word in (text[start:end], typo)
    ]
    weights = _total_weights(pairs, table)
    changes, copies = iter((weights[1::2] - weights[::2]).tolist()), []
    for text, own in zip(texts, edits, strict=True):
        ranked = sorted((next(changes), rng.random(), edit) for edit in own)
        chosen = [edit for *_, edit in ranked[: TYPOS.most_words(len(own), unspaced=False)]]
        for start, end, typo in sorted(chosen, reverse=True):
            text = text[:start] + typo + text[end:]
        copies.append(text)
    return copies


def _total_weights(texts: Sequence[str], table: Weights) -> Floats:
    totals = [np.empty(0)]
    for places, buckets, bounds in map(ngrams_of, batches(texts)):
        totals.append(np.add.reduceat(np.bincount(places, table[buckets], bounds[-1]), bounds[:-1]))
    return np.concatenate(totals)


def _strictest(texts: Sequence[str], table: Weights, span: int) -> sparse.csr_array:
    """Return a (texts, buckets) matrix of the n-grams in each text's strictest span."""
    blocks = []
    for ngrams in map(ngrams_of, batches(texts)):
        places, buckets, bounds = ngrams
        [sums], _ = span_sums(ngrams, table, [span])
        starts = np.array([part.argmax() for part in np.split(sums, bounds[1:-1])]) + bounds[:-1]
        rows = np.repeat(np.arange(len(starts)), np.diff(bounds))[places]
        inside = (places >= starts[rows]) & (places < starts[rows] + span)
        blocks.append(_presence(rows[inside], buckets[inside], len(starts)))
    return sparse.vstack(blocks, format="csr")


def _tiles(texts: Sequence[str], span: int) -> sparse.csr_array:
    """Return a (spans, buckets) matrix of the n-grams in spans that cover the texts."""
    blocks = []
    for places, buckets, bounds in map(ngrams_of, batches(texts)):
        opens = (np.arange(bounds[-1]) - np.repeat(bounds[:-1], np.diff(bounds))) % span == 0
        blocks.append(_presence(np.cumsum(opens)[places] - 1, buckets, opens.sum()))
    return sparse.vstack(blocks, format="csr")


def _presence(rows: np.ndarray, buckets: np.ndarray, height: int) -> sparse.csr_array:
    cells = np.sort(rows << BITS | buckets)
    cells = cells[np.diff(cells, prepend=-1) > 0]
    starts = np.searchsorted(cells, np.arange(height + 1) << BITS).astype(np.int32)
    columns = (cells & (2**BITS - 1)).astype(np.int32)
    return sparse.csr_array((np.ones(len(cells), bool), columns, starts), (height, 2**BITS))


def _fit(positives: sparse.csr_array, negatives: sparse.csr_array, weight: float) -> Weights:
    """Return the weight of every bucket. A positive row counts `weight` times."""
    sizes = positives.shape[0], negatives.shape[0]
    wanted, others = (np.bincount(m.indices, minlength=2**BITS) for m in (positives, negatives))
    kept = np.flatnonzero(wanted >= MIN_TEXTS)
    ratios = np.log(wanted[kept] / (others[kept] + 1) * (sizes[1] + 1) / (sizes[0] + 1))
    # Scaled by its log-ratio, a telling n-gram is penalised less (Wang and Manning's NBSVM).
    kept, scales = kept[ratios > 0], ratios[ratios > 0]
    features = sparse.vstack([positives, negatives], format="csr")[:, kept].astype(np.float64)
    signs, counts = np.repeat([1.0, -1.0], sizes), np.repeat([weight, 1.0], sizes)
    bias_scale = max(1.0, np.sqrt(len(kept)) / 10)  # Or the bias would crawl behind the weights.

    def loss(values: Floats) -> tuple[float, Floats]:
        weights = values[:-1]
        margins = signs * (features @ (weights * scales) + values[-1] * bias_scale)
        errors = -signs * counts * expit(-margins)
        total = counts @ np.logaddexp(0, -margins) + L2_PENALTY / 2 * weights @ weights
        slopes = scales * (errors @ features) + L2_PENALTY * weights
        return total, np.append(slopes, errors.sum() * bias_scale)

    bounds = Bounds(np.append(np.zeros(len(kept)), -np.inf), np.inf)
    start = np.append(np.zeros(len(kept)), -1 / bias_scale)
    options = {"maxiter": MAX_STEPS, "maxcor": 5}
    values = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    table = np.zeros(2**BITS, np.uint16)
    table[kept] = (values[:-1] * scales / UNIT).round().clip(max=2**16 - 1)
    return table
