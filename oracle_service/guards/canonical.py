"""The canonical form of a text, and the hashed n-grams in it. Stored backstops depend on both.

The form keeps only letters, digits and a few signs, so blanks, punctuation and invisible
characters can't change it. Each line is converted by itself, so the form of a text is a substring
of the form of that text with any lines before and after it.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from oracle_service.guards.characters import DIGITS_AS_LETTERS, SHAPES, UNSTYLED, Table
from oracle_service.models.base import Integers, Mask
from shared.words import SMALL

BITS = 20
SIGNS = "£$€¥%!@|"
"""These are kept because they mark an amount, or stand for a letter."""
NUMBER_SIZES = (2, 3, 5, 7, 11)
"""The sizes of n-grams in which every digit is 0, so that a new phone number is still evidence."""
MAX_LETTERS = 6
"""Each of those has a digit, and at most this many other characters."""
BEFORE_NUMBER = 4
"""Those n-grams start at most this many characters before a digit."""
LETTERS_IN_NUMBER = 6
"""After a digit, this many of O, I and l in a row are read as digits too."""

_LINE_BREAKS = "\n\r\u2028\u2029"
_DROPPED = regex.compile(r"[\p{Default_Ignorable_Code_Point}\p{Z}\p{P}\p{C}]")
_END = "\0"
_MIXER, _SECOND_MIXER = np.uint32(0x9E3779B1), np.uint32(0x85EBCA6B)


def _form(character: str) -> str:
    """Return the letters and digits that a reader takes a character for, or a line break."""
    if character in _LINE_BREAKS:
        return "\n"
    if len(plain := unicodedata.normalize("NFKC", character)) == 1 and plain in SIGNS:
        return plain
    if _DROPPED.match(character):
        return ""
    parts = unicodedata.normalize("NFKD", character.translate(UNSTYLED))
    return "".join(str(int(part)) if part.isdecimal() else part.translate(SHAPES) for part in parts)


_FORMS = Table(_form)
_ASCII = bytes(ord(_form(chr(n)) or _END) for n in range(128)).ljust(256)
_ASCII_DROPPED = bytes(n for n in range(128) if not _ASCII[n])
_AS_LETTER = np.array(
    [ord(DIGITS_AS_LETTERS.get(c, c).replace("l", "i")) for c in map(chr, range(128))], np.uint32
)

Points = NDArray[np.uint32]


class Ngrams(NamedTuple):
    """The n-grams of some texts. Places count through their canonical forms, end to end."""

    places: Integers
    buckets: Integers
    bounds: Integers
    """(texts + 1,): the place at which each text starts, and the end. No text is empty."""


def canonical(texts: Sequence[str]) -> str:
    """Return the forms of the texts with their line breaks, each followed by a null character."""
    forms = [
        text.encode().translate(_ASCII, _ASCII_DROPPED).decode()
        if text.isascii()
        else text.translate(_FORMS)
        for text in texts
    ]
    joined = _END.join([*forms, ""])
    for digit, word in enumerate(SMALL[:10]):
        joined = joined.replace(word, str(digit))
    return joined.replace("dot", "")


def ngrams_of(texts: Sequence[str]) -> Ngrams:
    points = np.frombuffer(canonical(texts).encode("utf-32-le"), "<u4")
    is_digit = points - ord("0") < 10
    after = np.flatnonzero(is_digit)
    for _ in range(LETTERS_IN_NUMBER):
        following = points[after := after + 1]
        if not len(after := after[(following == ord("o")) | (following == ord("i"))]):
            break
        is_digit[after] = True
    in_line = points != ord("\n")
    points, is_digit = points[in_line], is_digit[in_line]
    ends = np.flatnonzero(points == 0)
    found = [*_letter_ngrams(points), *_number_ngrams(points, is_digit)]
    places, hashes = map(np.concatenate, zip(*found, strict=True))
    hashes = (hashes ^ hashes >> 15) * _SECOND_MIXER >> 32 - BITS
    return Ngrams(places, hashes.astype(np.int64), np.append(0, ends + 1))


def _letter_ngrams(points: Points) -> Iterator[tuple[Integers, Points]]:
    """Yield the places and hashes of 4-grams and 6-grams, with digits and signs as letters."""
    letters = np.where(points < 128, _AS_LETTER.take(points, mode="clip"), points)
    pairs = (letters[:-1] * _MIXER + letters[1:]) * _SECOND_MIXER
    whole_pairs = np.minimum(points[:-1], points[1:]) > 0
    hashes, whole = pairs, whole_pairs
    for offset in 2, 4:
        hashes = (hashes[:-2] ^ hashes[:-2] >> 13) * _MIXER + pairs[offset:]
        whole = whole[:-2] & whole_pairs[offset:]
        yield np.flatnonzero(whole), hashes[whole]


def _number_ngrams(points: Points, is_digit: Mask) -> Iterator[tuple[Integers, Points]]:
    is_near = is_digit.copy()
    for gap in range(1, BEFORE_NUMBER + 1):
        is_near[:-gap] |= is_digit[gap:]
    places = np.flatnonzero(is_near)
    reach = np.add.outer(np.arange(max(NUMBER_SIZES)), places)
    rows = np.where(is_digit, ord("0"), points).take(reach, mode="clip")
    hashes, digits = np.full(len(places), _MIXER), np.zeros(len(places), np.int8)
    whole = np.ones(len(places), bool)
    for size, last in enumerate(rows, 1):
        hashes = (hashes ^ hashes >> 13 ^ last) * _MIXER
        digits += last == ord("0")
        whole &= last > 0
        if size in NUMBER_SIZES:
            counts = whole & (digits >= max(1, size - MAX_LETTERS))
            yield places[counts], hashes[counts]
