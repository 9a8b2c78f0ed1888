"""From texts to words."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import count
from typing import Literal, Self

import numpy as np

from oracle_service.guards.characters import limit_marks
from oracle_service.models.base import Integers

Preset = Literal["default", "paper"]

START, END, UNKNOWN, PADDING = MARKS = ("<SOS>", "<EOS>", "<UNK>", "<PAD>")
PAPER_WINDOW = 30
_MAX_WORD_LENGTH = 40
# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words: a character is a word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U000323af"
_ASCII_WORD = re.compile(rf"\w{{1,{_MAX_WORD_LENGTH}}}|\S")
_DIGIT = re.compile(r"\d")


@cache
def _any_word() -> re.Pattern[str]:
    # `\w` leaves out combining marks, which would cut Hindi or Arabic words into pieces.
    marks = "".join(c for c in map(chr, range(0x10000)) if unicodedata.category(c)[0] == "M")
    letter = rf"[^\W{_UNSPACED}]"
    return re.compile(rf"{letter}(?:{letter}|[{marks}]){{0,{_MAX_WORD_LENGTH - 1}}}|\S")


@dataclass(frozen=True)
class Tokenizer:
    """Splits a text into words. A punctuation mark or an emoji counts as a word."""

    preset: Preset = "default"
    number_shapes: bool = False
    """Read every digit as 0, so that all phone numbers of one length are one word."""

    def split(self, text: str) -> list[str]:
        if self.number_shapes:
            text = _DIGIT.sub("0", text)
        if self.preset == "paper":
            words = text.lower().split(maxsplit=PAPER_WINDOW)[:PAPER_WINDOW]
            return [START, *words, *[PADDING] * (PAPER_WINDOW - len(words)), END]
        if text.isascii():
            return _ASCII_WORD.findall(text.lower())
        return _any_word().findall(unicodedata.normalize("NFKC", limit_marks(text)).casefold())


@dataclass(frozen=True)
class Batch:
    """Texts laid end to end, as positions in a list of words."""

    words: list[str]
    ids: Integers
    """(tokens,)"""
    lengths: Integers
    """(texts,)"""

    @classmethod
    def read(cls, texts: Iterable[str], tokenizer: Tokenizer) -> Self:
        arrival: defaultdict[str, int] = defaultdict(count().__next__)
        ids: list[int] = []
        lengths = []
        for row in map(tokenizer.split, texts):
            ids += map(arrival.__getitem__, row)
            lengths.append(len(row))
        # Sorted, so that a text's sums run in one order whatever else is in its batch.
        words = sorted(arrival)
        positions = np.argsort(np.fromiter(map(arrival.__getitem__, words), np.int64))
        return cls(words, positions[np.array(ids, np.int64)], np.array(lengths, np.int64))

    @property
    def rows(self) -> Integers:
        """(tokens,): the text that each token is in."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)
