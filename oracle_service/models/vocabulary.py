"""The words that a model knows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np
from scipy import sparse

from oracle_service.models.base import Integers, Model
from oracle_service.models.tokens import MARKS, UNKNOWN, Batch, Preset, Tokenizer

_PAPER_WORDS_PER_CLASS = 3_000


@dataclass(kw_only=True)
class WordModel(Model):
    """A model that reads a text as words, and has a column for each word that it knows."""

    preset: Preset
    number_shapes: bool = False
    vocabulary: list[str]

    def read(self, texts: Sequence[str]) -> Batch:
        return Batch.read(texts, Tokenizer(self.preset, self.number_shapes))

    def columns(self, words: Sequence[str]) -> Integers:
        """An unknown word gets the column of `<UNK>` where there is one, and otherwise -1."""
        index = self._index
        unknown = index.get(UNKNOWN, -1)
        return np.array([index.get(word, unknown) for word in words], np.int64)

    @cached_property
    def _index(self) -> dict[str, int]:
        return {word: column for column, word in enumerate(self.vocabulary)}


def choose_vocabulary(batch: Batch, labels: Integers, preset: Preset, limit: int) -> list[str]:
    """The `limit` most frequent words, or for the paper's preset the 3,000 of each class."""
    if preset == "default":
        return _most_frequent(batch.words, batch.ids, limit)
    ordinary = np.array([word not in MARKS for word in batch.words])[batch.ids]
    ids, token_labels = batch.ids[ordinary], labels[batch.rows][ordinary]
    chosen = (
        _most_frequent(batch.words, ids[token_labels == label], _PAPER_WORDS_PER_CLASS)
        for label in np.unique(labels)
    )
    return list(dict.fromkeys(chain(MARKS, *chosen)))


def _most_frequent(words: Sequence[str], ids: Integers, limit: int) -> list[str]:
    """Ties go to the word that sorts first."""
    counts = np.bincount(ids)
    return [words[i] for i in np.argsort(-counts, kind="stable")[:limit] if counts[i]]


def count_matrix(rows: Integers, columns: Integers, shape: tuple[int, int]) -> sparse.csr_array:
    """How often each (row, column) occurs, leaving out column -1."""
    known = columns >= 0
    cells = (rows[known].astype(np.int32), columns[known].astype(np.int32))
    return sparse.csr_array((np.ones(len(cells[0])), cells), shape)
