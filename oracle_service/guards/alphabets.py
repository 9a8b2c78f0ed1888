"""Words with letters borrowed from another alphabet, or with a mark on every letter."""

import unicodedata

import regex

from oracle_service.guards.characters import (
    ACCENT,
    ALPHABETS,
    RIGHT_TO_LEFT,
    script,
    twin,
    word_cache,
)
from shared.words import UNSPACED

FEWEST_MARKED = 4
"""Letters in a word that is taken as disguised when every one of them has a mark."""

_WORD = regex.compile(
    rf"[[\p{{L}}\p{{M}}]--[{UNSPACED}\p{{Hangul}}{RIGHT_TO_LEFT}]]+", regex.VERSION1
)
_LETTER = regex.compile(r"\P{M}\p{M}*")
_MARKED = regex.compile(rf"(?:\p{{Cased}}{ACCENT.pattern}++){{{FEWEST_MARKED}}}", regex.VERSION1)
_STAND_IN = regex.compile(r"[iIjJsSβγδεθμχ\p{Lm}[\p{Latin}--\p{ASCII}]]", regex.VERSION1)
"""Typed for a letter that the keyboard lacks, as in Ukrainian and Kabyle, or used in phonetics."""


def has_borrowed_letters(text: str) -> bool:
    """Whether a word mixes alphabets, or piles up marks, as no language or notation does."""
    if text.isascii():
        return False
    words, order = _words(text)
    return any(_is_disguised(word, order) for word in words)


def restore_letters(text: str) -> str:
    """Writes each word in one alphabet, where its other letters have twins there."""
    if text.isascii():
        return text
    words, order = _words(text)
    folded = {word: _fold_word(word, order) for word in words}
    if all(word == new for word, new in folded.items()):
        return text
    if order[0] == "Latin":  # The text is disguised, so a word of twins alone is one too.
        folded = {word: _written_in(new, "Latin") or new for word, new in folded.items()}
    return str(_WORD.sub(lambda match: folded.get(match[0], match[0]), text))


def _words(text: str) -> tuple[list[str], tuple[str, ...]]:
    """The words that aren't ASCII, and the alphabets that they are likeliest to be meant in."""
    words = set(_WORD.findall(text))
    found = {_own_alphabet(word) for word in words}
    # Any language quotes Latin words, so another alphabet that surely occurs comes first.
    order = tuple(sorted(ALPHABETS, key=lambda name: (name not in found, name == "Latin")))
    if found.isdisjoint(ALPHABETS):
        order = tuple(ALPHABETS)
    return [word for word in words if not word.isascii()], order


@word_cache
def _is_disguised(word: str, order: tuple[str, ...]) -> bool:
    """Endings and symbols are joined to the edge of a word, so a letter there is mostly honest."""
    word = unicodedata.normalize("NFC", word)
    if _MARKED.search(word):
        return True
    new = _in_one_alphabet(word, order)
    if new == word or len(word) < 3 or not (new[1:].islower() or new.isupper()):
        return False
    # For each letter: = is the word's own, ~ may be honest, and x is borrowed.
    outline = "".join(
        "=" if old == letter else "~" if _STAND_IN.match(old) else "x"
        for old, letter in zip(word, new, strict=True)
    )
    is_inside = "x" in outline.strip("x~")
    borrowed = [old for old, kind in zip(word, outline, strict=True) if kind == "x"]
    if script(new[0]) == "Latin":
        return is_inside or (order[0] == "Latin" and "Cyrillic" in map(script, borrowed))
    if is_inside:
        return outline.count("=") >= len(borrowed)
    return len(word) > 3 and outline.count("=") == len(word) - 1 and "".join(borrowed).islower()


@word_cache
def _own_alphabet(word: str) -> str:
    """That of a word which keeps to one, and which can't be taken for a Latin word in disguise."""
    scripts = {script(letter) for letter in word if letter.isalpha()}
    if len(scripts) != 1 or (scripts != {"Latin"} and _written_in(word, "Latin")):
        return ""
    return scripts.pop()


@word_cache
def _fold_word(word: str, order: tuple[str, ...]) -> str:
    letters = _LETTER.findall(unicodedata.normalize("NFD", word))
    if len(letters) >= FEWEST_MARKED and all(script(e[0]) and ACCENT.search(e) for e in letters):
        word = ACCENT.sub("", "".join(letters))
    return _in_one_alphabet(word, order)


def _in_one_alphabet(word: str, order: tuple[str, ...]) -> str:
    """In the first alphabet of `order` that it uses and that has a twin for each other letter."""
    scripts = {script(letter) for letter in word if letter.isalpha()}
    if len(scripts) < 2 or _is_symbol(word):
        return word
    return next(filter(None, (_written_in(word, name) for name in order if name in scripts)), word)


def _is_symbol(word: str) -> bool:
    """Science sets a small Greek letter against capitals, and writes units such as μm."""
    rest = [letter for letter in word if script(letter) != "Greek" or letter.isupper()]
    is_short = len(word) == 2 and word[0] == "μ"
    return len(rest) == len(word) - 1 and (is_short or (len(rest) > 1 and "".join(rest).isupper()))


def _written_in(word: str, alphabet: str) -> str:
    """Or "", if a letter has no twin there."""
    has_small = any(map(str.islower, word))
    letters = [
        twin(letter, alphabet, letter.isupper() and not (place and has_small))
        if letter.isalpha() and script(letter) != alphabet
        else letter
        for place, letter in enumerate(word)
    ]
    return "".join(letters) if all(letters) else ""
