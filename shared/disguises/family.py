"""What a disguise is, and the words that it is put on."""

import math
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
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
Change = Callable[[str, Random], str]
"""A word in disguise, or the word itself if the disguise doesn't fit it."""


@dataclass(frozen=True, eq=False)
class Disguise:
    name: str
    change: Change
    joins: bool = False
    """It is given the word together with the space after it, if another word follows."""

    def reach(self, text: str, end: int, starts: Container[int]) -> int:
        """Where the part ends that is given to `change`, for a word that ends at `end`."""
        return end + (self.joins and end + 1 in starts and text[end] == " ")


@dataclass(frozen=True)
class Family:
    name: str
    disguises: Sequence[Disguise]
    readable: Callable[[str, str], bool]
    """Whether a reader gets the first word from the second. It checks what `change` made."""
    share: float = 1.0
    """The most of a text's words that may be disguised."""
    unspaced_share: float = 1.0
    """The same, for a text that is mostly in a script without spaces."""

    def most_words(self, text: str, spans: Sequence[Span]) -> int:
        unspaced = 0 if text.isascii() else sum(is_unspaced(text[start]) for start, _ in spans)
        share = self.unspaced_share if 2 * unspaced > len(spans) else self.share
        return math.ceil(share * len(spans))


def word_spans(text: str) -> list[Span]:
    """Runs of letters."""
    return [match.span() for match in _WORD.finditer(text)]


def letters(word: str) -> list[str]:
    """What a reader takes for single letters: each with its marks."""
    return list(word) if word.isascii() else _LETTER.findall(word)


def is_unspaced(word: str) -> bool:
    return not word.isascii() and bool(_UNSPACED.match(word))


def put_between(word: str, filler: str, rng: Random, *, throughout: bool) -> str:
    """`filler` at one place inside the word, or at all.

    Without spaces, the real word may straddle the end of ours, so there it follows every letter.
    """
    parts = letters(word)
    if is_unspaced(word):
        return filler.join([*parts, ""])
    if throughout or len(parts) < 2:
        return filler.join(parts)
    margin = (len(parts) + 2) // 3  # A cut near the middle leaves no stem whole.
    cut = rng.randint(margin, len(parts) - margin)
    return "".join([*parts[:cut], filler, *parts[cut:]])
