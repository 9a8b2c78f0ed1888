"""Multinomial Naive Bayes over words and, when hardened, over pairs of neighbouring words."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from oracle_service.models.base import Examples, Floats, Integers
from oracle_service.models.tokens import Batch, Preset, Tokenizer
from oracle_service.models.vocabulary import WordModel, choose_vocabulary, count_matrix

_MAX_WORDS = 100_000
_MIN_PAIR_COUNT = 2


@dataclass(kw_only=True)
class NaiveBayes(WordModel):
    kind = "nb"

    count_once: bool = False
    pairs: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    """Sorted, each as `first * len(vocabulary) + second`."""
    weights: Floats
    """(words + pairs, classes)"""
    bias: Floats
    """(classes,)"""

    def evidence(self, texts: Sequence[str]) -> Floats:
        evidence: Floats = self.features(self.read(texts)) @ self.weights + self.bias
        return evidence

    def features(self, batch: Batch) -> sparse.csr_array:
        """(texts, words + pairs)"""
        rows, columns = batch.rows, self.columns(batch.words)[batch.ids]
        if len(self.pairs):
            pair_rows, pairs = self.pairs_in(batch)
            found = np.searchsorted(self.pairs, pairs).clip(max=len(self.pairs) - 1)
            pair_columns = np.where(self.pairs[found] == pairs, len(self.vocabulary) + found, -1)
            rows, columns = np.append(rows, pair_rows), np.append(columns, pair_columns)
        shape = (len(batch.lengths), len(self.vocabulary) + len(self.pairs))
        counts = count_matrix(rows, columns, shape)
        return counts.sign() if self.count_once else counts

    def pairs_in(self, batch: Batch) -> tuple[Integers, Integers]:
        """The row and the code of every two known words that follow each other."""
        rows, columns = batch.rows, self.columns(batch.words)[batch.ids]
        first, second = columns[:-1], columns[1:]
        usable = (rows[:-1] == rows[1:]) & (first >= 0) & (second >= 0)
        return rows[1:][usable], (first * len(self.vocabulary) + second)[usable]


def fit_naive_bayes(
    examples: Examples,
    preset: Preset,
    *,
    number_shapes: bool = False,
    count_once: bool = False,
    word_pairs: bool = False,
) -> NaiveBayes:
    batch = Batch.read(examples.texts, Tokenizer(preset, number_shapes))
    membership = np.eye(len(examples.classes))[examples.labels]  # (texts, classes)
    model = NaiveBayes(
        classes=examples.classes,
        preset=preset,
        number_shapes=number_shapes,
        count_once=count_once,
        vocabulary=choose_vocabulary(batch, examples.labels, preset, _MAX_WORDS),
        weights=np.empty(0),
        bias=np.log(membership.mean(axis=0)),
    )
    if word_pairs:
        pairs, occurrences = np.unique(model.pairs_in(batch)[1], return_counts=True)
        model = replace(model, pairs=pairs[occurrences >= _MIN_PAIR_COUNT])
    counts = model.features(batch).T @ membership + 1  # Laplace smoothing, alpha 1
    # Words and pairs are two distributions, so each is normalised alone.
    parts = np.split(counts, [len(model.vocabulary)])
    return replace(model, weights=np.vstack([np.log(part / part.sum(axis=0)) for part in parts]))
