"""How the bundled classifiers split a text into words, and choose the words that they know."""

import re
import sys
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import chain, compress, repeat
from typing import ClassVar

import numpy as np

from oracle_service.guards.characters import limit_marks
from oracle_service.models import Kind, Preset
from oracle_service.models.base import Floats, Integers, softmax

START, END, UNKNOWN, PADDING = MARKS = ("<SOS>", "<EOS>", "<UNK>", "<PAD>")
PAPER_WINDOW = 30
_PAPER_WORDS_PER_CLASS = 3_000
_MAX_WORD_LENGTH = 40
# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words: a character is a word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U000323af"
_ASCII_WORD = re.compile(rf"\w{{1,{_MAX_WORD_LENGTH}}}|\S")
_DIGIT = re.compile(r"\d")

Documents = Sequence[Sequence[str]]
"""Texts that have been split into words."""


@dataclass(kw_only=True)
class WordModel(ABC):
    """A bundled classifier. Its fields are plain values and arrays, which a model file stores."""

    kind: ClassVar[Kind]

    classes: list[str]
    preset: Preset
    number_shapes: bool = False
    """Read every digit as 0, so that all phone numbers of one length are one word."""
    vocabulary: list[str]

    @abstractmethod
    def evidence(self, texts: Sequence[str]) -> Floats:
        """Return (texts, classes) logits."""

    def probabilities(self, texts: Sequence[str]) -> Floats:
        return softmax(self.evidence(texts))

    def split(self, texts: Iterable[str]) -> Documents:
        return [split_words(text, self.preset, self.number_shapes) for text in texts]

    def columns(self, words: Iterable[str]) -> Integers:
        """Look words up in the vocabulary. An unknown word is `<UNK>` if that is known, or -1."""
        unknown = self._columns.get(UNKNOWN, -1)
        return np.fromiter(map(self._columns.get, words, repeat(unknown)), np.int64)

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {word: column for column, word in enumerate(self.vocabulary)}


def split_words(text: str, preset: Preset = "default", number_shapes: bool = False) -> list[str]:
    """Split a text into words. By default a punctuation mark or an emoji counts as a word."""
    if number_shapes:
        text = _DIGIT.sub("0", text)
    if preset == "paper":
        words = text.lower().split(maxsplit=PAPER_WINDOW)[:PAPER_WINDOW]
        return [START, *words, *[PADDING] * (PAPER_WINDOW - len(words)), END]
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    return _any_word().findall(unicodedata.normalize("NFKC", limit_marks(text)).casefold())


def split_corpus(texts: Iterable[str], preset: Preset) -> Documents:
    """Split training texts, keeping one copy of each distinct word in memory."""
    return [list(map(sys.intern, split_words(text, preset))) for text in texts]


def choose_vocabulary(texts: Documents, labels: Integers, preset: Preset, limit: int) -> list[str]:
    """Return the `limit` most frequent words, or for the paper's preset 3,000 of each class."""
    if preset == "default":
        return _most_frequent(texts, limit)
    chosen = (
        _most_frequent(compress(texts, labels == label), _PAPER_WORDS_PER_CLASS)
        for label in np.unique(labels)
    )
    return list(dict.fromkeys(chain(MARKS, *chosen)))


def _most_frequent(texts: Iterable[Sequence[str]], limit: int) -> list[str]:
    """Ties go to the word that sorts first."""
    counts = Counter(chain.from_iterable(texts))
    words = sorted(counts.keys() - MARKS)
    return sorted(words, key=counts.__getitem__, reverse=True)[:limit]


@cache
def _any_word() -> re.Pattern[str]:
    # `\w` leaves out combining marks, which would cut Hindi or Arabic words into pieces.
    marks = "".join(c for c in map(chr, range(0x10000)) if unicodedata.category(c)[0] == "M")
    letter = rf"[^\W{_UNSPACED}]"
    return re.compile(rf"{letter}(?:{letter}|[{marks}]){{0,{_MAX_WORD_LENGTH - 1}}}|\S")
