"""Words that are spelt out letter by letter, and the lists and initials that look like them."""

import re
import unicodedata
from collections.abc import Callable

FEWEST_SPELT = 4
"""Single letters in a row that make a word. Three may be initials, or three short words."""

_LETTER = r"[^\W\d_]"
# One separator throughout. Chinese has its commas between single characters.
_SPELT = re.compile(
    rf"(?<![^\W_])(?<!\w['’]){_LETTER}([^\w\n、，]|_)(?:{_LETTER}\1){{{FEWEST_SPELT - 2},}}"
    rf"{_LETTER}(?![^\W_]|(?!\1)[^\w\s]{_LETTER}\b)"
)
_OUTLINE = bytes(ord("a" if chr(byte).isalpha() else " ") for byte in range(256))
_VOWELS = frozenset("aeiouаеиоуыяάέήίόύώ")
_WORDS = frozenset("abcdeiknorsuvwxyzàáâèéêíóôúαηοήабвежзийкосуэяіў")
"""Letters that are words in some language, or in text messages."""
_IN_LISTS = frozenset("/\\|,;:&+=<>×→\t")
_IN_NO_LIST = frozenset("*_")


def may_be_spelt(text: str) -> bool:
    """Rules out three single letters in a row, far sooner than a pattern could."""
    return not text.isascii() or b" a a a " in f" {text} ".encode().translate(_OUTLINE)


def has_spelt_word(text: str) -> bool:
    """Whether the text has single letters in a row that can only be meant as one word."""
    return may_be_spelt(text) and any(map(_is_word, _SPELT.finditer(text)))


def join_spelt(text: str, accepts: Callable[[str], bool] = bool) -> str:
    """Joins single letters in a row, wherever `accepts` holds for the word that they make."""
    if not may_be_spelt(text):
        return text
    return _SPELT.sub(lambda match: word if accepts(word := _joined(match)) else match[0], text)


def _joined(match: re.Match[str]) -> str:
    is_mark = unicodedata.category(match[1])[0] == "M"  # It belongs to the letter before it.
    return match[0] if is_mark else match[0][::2]


def _is_word(match: re.Match[str]) -> bool:
    letters, separator = match[0][::2], match[1]
    points, kinds = list(map(ord, letters.lower())), set(letters.lower())
    if len(kinds) < 3 or _joined(match) != letters or separator in _IN_LISTS:
        return False
    if not letters[1:].islower():  # Initials, sizes and keys, or a script of one-letter words
        return separator in _IN_NO_LIST and (letters.lower() == letters or bool(kinds & _VOWELS))
    if separator == "." and (
        len(letters) == FEWEST_SPELT or match.string.startswith(".", match.end())
    ):
        return False  # An abbreviation
    is_alphabet = points == sorted(points) or points[0] + 2 == points[1] + 1 == points[2]
    are_words = separator.isspace() and kinds <= _WORDS
    return bool(kinds & _VOWELS and kinds - _VOWELS) and not is_alphabet and not are_words
