"""Logistic regression on TF-IDF over words and their character n-grams."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
from scipy import sparse

from oracle_service.models.base import Examples, Floats
from oracle_service.models.tokens import Batch, Preset, Tokenizer
from oracle_service.models.vocabulary import WordModel, choose_vocabulary, count_matrix

_MAX_WORDS = 50_000
_MAX_NGRAMS = 50_000
_NGRAM_SIZES = (3, 4)
_INVERSE_REGULARISATION = 30.0


@dataclass(kw_only=True)
class Logistic(WordModel):
    """Its terms are the vocabulary's words, then the n-grams."""

    kind = "logistic"

    ngrams: list[str]
    idf: Floats
    """(terms,)"""
    weights: Floats
    """(terms, classes)"""
    bias: Floats
    """(classes,)"""

    def evidence(self, texts: Sequence[str]) -> Floats:
        features = _weigh(self.term_counts(self.read(texts)), self.idf)
        evidence: Floats = features @ self.weights + self.bias
        return evidence

    def term_counts(self, batch: Batch) -> sparse.csr_array:
        """(texts, terms). Each distinct word is cut into n-grams once, however often it occurs."""
        terms = [
            [column, *(self._ngram_columns.get(ngram, -1) for ngram in _ngrams(word))]
            for word, column in zip(batch.words, self.columns(batch.words).tolist(), strict=True)
        ]
        terms_of_words = count_matrix(
            np.repeat(np.arange(len(terms)), np.fromiter(map(len, terms), np.int64)),
            np.fromiter(chain.from_iterable(terms), np.int64),
            (len(terms), len(self.vocabulary) + len(self.ngrams)),
        )
        words_of_texts = count_matrix(batch.rows, batch.ids, (len(batch.lengths), len(terms)))
        return words_of_texts @ terms_of_words

    @cached_property
    def _ngram_columns(self) -> dict[str, int]:
        return {ngram: column for column, ngram in enumerate(self.ngrams, len(self.vocabulary))}


def fit_logistic(examples: Examples, preset: Preset) -> Logistic:
    from sklearn.linear_model import LogisticRegression  # Slow to import, and unused in serving.

    batch = Batch.read(examples.texts, Tokenizer(preset))
    model = Logistic(
        classes=examples.classes,
        preset=preset,
        vocabulary=choose_vocabulary(batch, examples.labels, preset, _MAX_WORDS),
        ngrams=_choose_ngrams(batch),
        idf=np.empty(0),
        weights=np.empty(0),
        bias=np.empty(0),
    )
    counts = model.term_counts(batch)
    texts_with_term = np.bincount(counts.indices, minlength=counts.shape[1])
    idf = 1 + np.log((1 + len(examples.texts)) / (1 + texts_with_term))
    fitted = LogisticRegression(C=_INVERSE_REGULARISATION, max_iter=1_000)
    fitted.fit(_weigh(counts, idf), examples.labels)
    weights, bias = fitted.coef_.T, fitted.intercept_
    if len(examples.classes) == 2:  # scikit-learn then keeps only the second class's column.
        weights, bias = np.hstack([np.zeros_like(weights), weights]), np.append(0.0, bias)
    return replace(model, idf=idf, weights=np.ascontiguousarray(weights), bias=bias)


def _weigh(counts: sparse.csr_array, idf: Floats) -> sparse.csr_array:
    """Turn counts, in place, into sublinear TF-IDF with rows of unit length."""
    counts.data = (1 + np.log(counts.data)) * idf[counts.indices]
    counts.data /= np.repeat(np.sqrt(counts.power(2).sum(axis=1)), np.diff(counts.indptr))
    return counts


def _choose_ngrams(batch: Batch) -> list[str]:
    totals: dict[str, int] = {}
    for word, count in zip(batch.words, np.bincount(batch.ids).tolist(), strict=True):
        for ngram in _ngrams(word):
            totals[ngram] = totals.get(ngram, 0) + count
    return sorted(totals, key=totals.__getitem__, reverse=True)[:_MAX_NGRAMS]


def _ngrams(word: str) -> Iterator[str]:
    padded = f" {word} "
    for size in _NGRAM_SIZES:
        for start in range(len(padded) - size + 1):
            yield padded[start : start + size]
