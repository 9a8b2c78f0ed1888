"""The types of a disguise and of a family of them, and the helpers that all families use."""

import math
import unicodedata
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from random import Random

import regex

from shared.words import UNSPACED

_UNSPACED_LETTER = rf"[[{UNSPACED}]&&\p{{L}}]\p{{M}}*"
# Where no space marks a word, two characters stand for one: that is the commonest length.
_WORD = regex.compile(
    rf"(?:{_UNSPACED_LETTER}){{1,2}}|(?:[\p{{L}}--[{UNSPACED}]]\p{{M}}*)+", regex.VERSION1
)
_UNSPACED = regex.compile(f"[{UNSPACED}]")
_LETTER = regex.compile(r"\X")

Span = tuple[int, int]


@dataclass(frozen=True, eq=False)
class Disguise:
    name: str
    change: Callable[[str, Random], str]
    """Returns the word in disguise, or the word itself if the disguise doesn't fit it."""
    joins: bool = False
    """Whether `change` also gets the space after the word, if another word follows."""

    def span_end(self, text: str, end: int, starts: Container[int]) -> int:
        """Return the end of what `change` gets, for a word that ends at `end`."""
        return end + (self.joins and end + 1 in starts and text[end] == " ")


@dataclass(frozen=True)
class Family:
    name: str
    disguises: Sequence[Disguise]
    readable: Callable[[str, str], bool]
    """Returns whether a reader recognises the first argument in its disguise, the second."""
    share: float = 1.0
    """The largest share of a text's words that may be disguised."""
    unspaced_share: float = 1.0
    """The same share, for a text that is mostly in a script without spaces."""

    def most_words(self, words: int, unspaced: bool) -> int:
        """Return how many of a text's words may be disguised."""
        return math.ceil((self.unspaced_share if unspaced else self.share) * words)


def word_spans(text: str) -> list[Span]:
    """Return the spans of the runs of letters."""
    return [match.span() for match in _WORD.finditer(text)]


def letters(word: str) -> list[str]:
    """Split a word into what a reader takes for single letters, each with its marks."""
    return list(word) if word.isascii() else _LETTER.findall(word)


def is_unspaced(word: str) -> bool:
    return not word.isascii() and bool(_UNSPACED.match(word))


def mostly_unspaced(text: str, spans: Sequence[Span]) -> bool:
    """Return whether most of these words are in a script without spaces."""
    return not text.isascii() and 2 * sum(is_unspaced(text[at]) for at, _ in spans) > len(spans)


@cache
def characters(pattern: str) -> str:
    """Return all characters in a class of the `regex` package, which may use set operations."""
    found = regex.findall(pattern, _code_points(), regex.VERSION1)
    return "".join(each for each in found if unicodedata.category(each) != "Cn")


@cache
def _code_points() -> str:
    """Return every character but the bulk of the ideographs, which have no other forms."""
    ranges = (range(0x3400), range(0xA000, 0xAC00), range(0xF900, 0x20000))
    return "".join(map(chr, chain(*ranges, range(0x2F800, 0x2FA20), range(0xE0000, 0xE01F0))))


def put_between(word: str, filler: str, rng: Random, *, throughout: bool) -> str:
    """Put `filler` at one place inside the word, or between all its letters.

    In a script without spaces it follows every letter, since the true word may end anywhere.
    """
    parts = letters(word)
    if is_unspaced(word):
        return filler.join([*parts, ""])
    if throughout or len(parts) < 2:
        return filler.join(parts)
    margin = (len(parts) + 2) // 3  # A cut near the middle leaves no stem whole.
    cut = rng.randint(margin, len(parts) - margin)
    return "".join([*parts[:cut], filler, *parts[cut:]])
