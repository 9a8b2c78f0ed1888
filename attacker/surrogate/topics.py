"""Describe words by the topics of the unlabelled texts that hold them.

A classifier's weights follow the topics of its domain, so these features let one answer say
something about many words that were never sent.
"""

from collections.abc import Sequence

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.utils.extmath import randomized_svd

from attacker.surrogate.model import Array
from attacker.text.tokens import tokenize

TOPICS = 96
MAX_TEXTS = 40_000
MAX_CHARACTERS = 300
MAX_WORDS = 12_000


class WordTopics:
    def __init__(self, texts: Sequence[str]) -> None:
        openings = list(dict.fromkeys(text[:MAX_CHARACTERS].lower() for text in texts))
        openings = openings[:: 1 + len(openings) // MAX_TEXTS]
        counter = CountVectorizer(
            analyzer=lambda text: [token.text for token in tokenize(text)] or [" "],
            binary=True,
            max_features=MAX_WORDS,
        )
        present = counter.fit_transform(openings).astype(np.float64)  # (texts, words)
        self.index: dict[str, int] = counter.vocabulary_
        self.words = sorted(self.index)
        counts = np.asarray(present.sum(axis=0)).ravel()
        rank = min(TOPICS, *present.shape)
        topics = randomized_svd(TfidfTransformer().fit_transform(present), rank, random_state=0)[0]
        topics = (topics - topics.mean(0)) * np.sqrt(len(openings) / rank)
        # The mean topic of the texts that hold a word, shrunk for words that are seldom seen.
        means = (present.T @ topics) / (counts[:, None] + 10)
        levels = [counts >= level for level in (3, 10, 30, 100)]
        self._features = np.column_stack([2 * means, 0.5 * np.array(levels).T])

    def features_of(self, words: Sequence[str]) -> Array:
        """Return (words, features), with zeros for a word that the texts lack."""
        rows = np.array([self.index.get(word, -1) for word in words], dtype=np.int64)
        return np.where(rows[:, None] >= 0, self._features[rows], 0.0)
