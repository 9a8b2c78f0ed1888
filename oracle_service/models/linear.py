"""The bundled Naive Bayes and logistic regression.

They score without scikit-learn, whose import would double the time that `serve` takes to start.
"""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence, Sized
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import numpy as np
from scipy import sparse

from oracle_service.models import Preset
from oracle_service.models.base import Examples, Floats, Integers, Mask, softmax, stricter
from oracle_service.models.tokens import Documents, WordModel, choose_vocabulary, split_corpus

_MAX_BAYES_WORDS = 100_000
_MAX_LOGISTIC_WORDS = _MAX_NGRAMS = 50_000
_NGRAM_SIZES = (3, 4)
_INVERSE_REGULARISATION = 30.0


@dataclass(kw_only=True)
class Linear(WordModel):
    """A model with a weight for each feature and class."""

    weights: Floats = field(default_factory=lambda: np.empty(0))
    """(features, classes)"""
    bias: Floats = field(default_factory=lambda: np.empty(0))
    """(classes,)"""

    @abstractmethod
    def features(self, texts: Documents) -> sparse.csr_array:
        """Return a (texts, features) matrix."""

    def evidence(self, texts: Sequence[str]) -> Floats:
        evidence: Floats = self.features(self.split(texts)) @ self.weights + self.bias
        return evidence


@dataclass(kw_only=True)
class NaiveBayes(Linear):
    """Multinomial Naive Bayes. Its features are the vocabulary's words, then the pairs.

    Only stored hardened models of format 1 and 2 have pairs, or count a word once.
    """

    kind = "nb"

    count_once: bool = False
    pairs: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    """Pairs of neighbouring words, sorted, each coded as `first * len(vocabulary) + second`."""

    def features(self, texts: Documents) -> sparse.csr_array:
        rows, columns = _rows(texts), self.columns(chain.from_iterable(texts))
        if len(self.pairs):
            pairs = self.pairs_at(rows, columns)
            found = np.searchsorted(self.pairs, pairs).clip(max=len(self.pairs) - 1)
            pair_columns = np.where(self.pairs[found] == pairs, len(self.vocabulary) + found, -1)
            rows, columns = np.append(rows, rows[1:]), np.append(columns, pair_columns)
        counts = _count(rows, columns, (len(texts), len(self.vocabulary) + len(self.pairs)))
        return counts.sign() if self.count_once else counts

    def pairs_at(self, rows: Integers, columns: Integers) -> Integers:
        """Code each word and the next as a pair, or as -1 unless both are known and in one text."""
        first, second = columns[:-1], columns[1:]
        usable = (rows[:-1] == rows[1:]) & (first >= 0) & (second >= 0)
        return np.where(usable, first * len(self.vocabulary) + second, -1)


def fit_naive_bayes(examples: Examples, preset: Preset) -> NaiveBayes:
    texts = split_corpus(examples.texts, preset)
    vocabulary = choose_vocabulary(texts, examples.labels, preset, _MAX_BAYES_WORDS)
    model = NaiveBayes(classes=examples.classes, preset=preset, vocabulary=vocabulary)
    membership = np.eye(len(examples.classes))[examples.labels]  # (texts, classes)
    counts = model.features(texts).T @ membership + 1  # Laplace smoothing, alpha 1
    model.weights = np.log(counts / counts.sum(axis=0))
    model.bias = np.log(membership.mean(axis=0))
    return model


@dataclass(kw_only=True)
class Logistic(Linear):
    """Logistic regression on TF-IDF. Its features are the words, then their character n-grams."""

    kind = "logistic"

    ngrams: list[str]
    idf: Floats = field(default_factory=lambda: np.empty(0))

    def features(self, texts: Documents) -> sparse.csr_array:
        return _tf_idf(self.counts(texts), self.idf)

    def counts(self, texts: Documents) -> sparse.csr_array:
        """Count the features of each text. Each distinct word is cut into n-grams only once."""
        # Sorted, so that a text's sums run in one order whatever else is in its batch.
        words = {word: row for row, word in enumerate(sorted(set(chain.from_iterable(texts))))}
        places = np.fromiter(map(words.__getitem__, chain.from_iterable(texts)), np.int64)
        features = [
            [column, *(self._ngram_columns.get(ngram, -1) for ngram in _ngrams(word))]
            for word, column in zip(words, self.columns(words).tolist(), strict=True)
        ]
        columns = np.fromiter(chain.from_iterable(features), np.int64)
        width = len(self.vocabulary) + len(self.ngrams)
        words_of_texts = _count(_rows(texts), places, (len(texts), len(words)))
        return words_of_texts @ _count(_rows(features), columns, (len(words), width))

    @cached_property
    def _ngram_columns(self) -> dict[str, int]:
        return {ngram: column for column, ngram in enumerate(self.ngrams, len(self.vocabulary))}


def fit_logistic(examples: Examples, preset: Preset) -> Logistic:
    from sklearn.linear_model import LogisticRegression

    texts = split_corpus(examples.texts, preset)
    ngrams: Counter[str] = Counter()
    for word, count in sorted(Counter(chain.from_iterable(texts)).items()):
        for ngram in _ngrams(word):
            ngrams[ngram] += count
    model = Logistic(
        classes=examples.classes,
        preset=preset,
        vocabulary=choose_vocabulary(texts, examples.labels, preset, _MAX_LOGISTIC_WORDS),
        ngrams=[ngram for ngram, _ in ngrams.most_common(_MAX_NGRAMS)],
    )
    counts = model.counts(texts)
    texts_with_feature = np.bincount(counts.indices, minlength=counts.shape[1])
    model.idf = 1 + np.log((1 + len(texts)) / (1 + texts_with_feature))
    fitted = LogisticRegression(C=_INVERSE_REGULARISATION, max_iter=1_000)
    fitted.fit(_tf_idf(counts, model.idf), examples.labels)
    weights, bias = fitted.coef_.T, fitted.intercept_
    if len(examples.classes) == 2:  # scikit-learn then keeps only the second class's column.
        weights, bias = np.hstack([np.zeros_like(weights), weights]), np.append(0.0, bias)
    model.weights, model.bias = np.ascontiguousarray(weights), bias
    return model


@dataclass(kw_only=True)
class Ensemble:
    """In a stored hardened model, a model with a Naive Bayes beside it. The stricter answers."""

    kind = "ensemble"

    classes: list[str]
    model: WordModel
    bayes: NaiveBayes
    guarded: Mask

    def probabilities(self, texts: Sequence[str]) -> Floats:
        both = self.model.evidence(texts), self.bayes.evidence(texts)
        return softmax(stricter(*both, self.guarded))


def _rows(lists: Sequence[Sized]) -> Integers:
    """Return, for the items of all the lists end to end, the number of each one's list."""
    return np.repeat(np.arange(len(lists)), np.fromiter(map(len, lists), np.int64))


def _count(rows: Integers, columns: Integers, shape: tuple[int, int]) -> sparse.csr_array:
    """Count how often each (row, column) occurs, leaving out column -1."""
    known = columns >= 0
    cells = (rows[known].astype(np.int32), columns[known].astype(np.int32))
    return sparse.csr_array((np.ones(len(cells[0])), cells), shape)


def _tf_idf(counts: sparse.csr_array, idf: Floats) -> sparse.csr_array:
    """Turn counts, in place, into sublinear TF-IDF with rows of unit length."""
    counts.data = (1 + np.log(counts.data)) * idf[counts.indices]
    counts.data /= np.repeat(np.sqrt(counts.power(2).sum(axis=1)), np.diff(counts.indptr))
    return counts


def _ngrams(word: str) -> Iterator[str]:
    padded = f" {word} "
    for size in _NGRAM_SIZES:
        for start in range(len(padded) - size + 1):
            yield padded[start : start + size]
