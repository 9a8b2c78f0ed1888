"""Undoing the disguises that honest text does not have. It needs no model and no dictionary."""

import re
import unicodedata
from functools import lru_cache

import regex

from oracle_service.guards.characters import ACCENT, ALPHABETS, UNSTYLED, script, twin
from shared.words import UNSPACED

FEWEST_SPELT = 4
"""Single letters in a row that make a word. Three may be initials, or three short words."""
FEWEST_MARKED = 4
"""Letters in a word that is taken as disguised when every one of them has a mark."""
CACHED_WORDS = 2**16

_EMOJI = r"\p{Extended_Pictographic}"
_JOINING = r"[\p{Joining_Type=D}\p{Joining_Type=R}\p{ccc=9}]"
_RIGHT_TO_LEFT = r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]"
_NEEDED = "|".join(
    [
        r"(?<=\U0001f3f4)[\U000e0020-\U000e007e]{2,7}\U000e007f",  # The flag of a region
        r"(?<=\p{Emoji})(?<![0-9#*])[\ufe0e\ufe0f]|(?<=[0-9#*])\ufe0f(?=\u20e3)",
        rf"(?<=[{_EMOJI}\p{{Emoji_Modifier}}\ufe0f])\u200d(?={_EMOJI})",
        rf"(?<={_JOINING}\p{{M}}?)[\u200c\u200d]",  # Spelling, in Persian and in India's scripts
        rf"(?<={_RIGHT_TO_LEFT}\P{{L}}{{0,3}})\p{{Bidi_Control}}(?!\p{{L}})",
        rf"(?<!\p{{L}})\p{{Bidi_Control}}(?=\P{{L}}{{0,3}}{_RIGHT_TO_LEFT})",
        r"(?<=\p{Line_Break=Complex_Context})\u200b",  # It ends a word of Thai or Khmer.
        r"(?<=\p{Mongolian})[\u180b-\u180f]",
    ]
)
_UNSEEN = r"\p{Default_Ignorable_Code_Point}\u2800\x00-\x08\x0e-\x1a\x7f"
_HAS_UNSEEN = regex.compile(f"[{_UNSEEN}]")
_INVISIBLE = regex.compile(rf"(?=[{_UNSEEN}])(?:({_NEEDED})|([\u3164\uffa0\u2800])|.)")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x7f]")
_STYLED = regex.compile(
    r"[\p{NFKC_QC=N}\u0250-\u02af\u1d00-\u1d2b\ua730-\ua7af\U0001f130-\U0001f189]"
)
_WIDE = regex.compile(r"\p{Block=Halfwidth_And_Fullwidth_Forms}")
_UNSPACED = regex.compile(rf"[{UNSPACED}\p{{Hangul}}]")
_WORD = regex.compile(
    rf"[[\p{{L}}\p{{M}}]--[{UNSPACED}\p{{Hangul}}{_RIGHT_TO_LEFT}]]+", regex.VERSION1
)
_LETTER = regex.compile(r"\X")
# One separator throughout. Lists use commas, and so does Chinese between single characters.
_SPELT = re.compile(
    rf"(?<![^\W_])(?<!\w['’])[^\W\d_]([^\w\n、，]|_)"
    rf"(?:[^\W\d_]\1){{{FEWEST_SPELT - 2},}}[^\W\d_](?![^\W_]|[^\w\s][^\W\d_]\b)"
)
_OUTLINE = bytes(ord("a" if chr(byte).isalpha() else " ") for byte in range(256))


def fold(text: str) -> str:
    """Without invisible characters, styled and borrowed letters, and words that are spelt out.

    Accents, emoji and text that keeps to its script come back as they are.
    """
    if text.isascii():
        return _join_spelt(text if text.isprintable() else _CONTROL.sub("", text))
    if _HAS_UNSEEN.search(text):
        text = _INVISIBLE.sub(lambda match: match[1] or " " * bool(match[2]), text)
    return _fold_words(_join_spelt(_unstyle(text)))


def may_be_spelt(text: str) -> bool:
    """Rules out three single letters in a row, far sooner than a pattern could."""
    return not text.isascii() or b" a a a " in f" {text} ".encode().translate(_OUTLINE)


def _join_spelt(text: str) -> str:
    if not may_be_spelt(text):
        return text
    return _SPELT.sub(_joined, text)


def _joined(match: re.Match[str]) -> str:
    is_mark = unicodedata.category(match[1])[0] == "M"  # It belongs to the letter before it.
    return match[0] if is_mark else match[0].replace(match[1], "")


def _unstyle(text: str) -> str:
    wide_is_usual = bool(_UNSPACED.search(text))

    def plain(match: regex.Match) -> str:
        is_emoji = text.startswith("\ufe0f", match.end())
        stays = is_emoji or (wide_is_usual and _WIDE.match(match[0]))
        return str(match[0] if stays else match[0].translate(UNSTYLED))

    return str(_STYLED.sub(plain, text))


def _fold_words(text: str) -> str:
    words = set(_WORD.findall(text))
    found = {_own_alphabet(word) for word in words}
    # Any language quotes Latin words, so another alphabet that surely occurs comes first.
    order = tuple(sorted(ALPHABETS, key=lambda name: (name not in found, name == "Latin")))
    if found.isdisjoint(ALPHABETS):
        order = tuple(ALPHABETS)
    folded = {word: _fold_word(word, order) for word in words if not word.isascii()}
    if all(word == new for word, new in folded.items()):
        return text
    if order[0] == "Latin":  # The text is disguised, so a word of twins alone is one too.
        folded = {word: _written_in(new, "Latin") or new for word, new in folded.items()}
    return str(_WORD.sub(lambda match: folded.get(match[0], match[0]), text))


@lru_cache(CACHED_WORDS)
def _own_alphabet(word: str) -> str:
    """That of a word which keeps to one, and which can't be taken for a Latin word in disguise."""
    scripts = {script(letter) for letter in word if letter.isalpha()}
    if len(scripts) != 1 or (scripts != {"Latin"} and _written_in(word, "Latin")):
        return ""
    return scripts.pop()


@lru_cache(CACHED_WORDS)
def _fold_word(word: str, order: tuple[str, ...]) -> str:
    """In the first alphabet of `order` that it uses and that has a twin for each other letter."""
    letters = _LETTER.findall(unicodedata.normalize("NFD", word))
    if len(letters) >= FEWEST_MARKED and all(script(e[0]) and ACCENT.search(e) for e in letters):
        word = ACCENT.sub("", "".join(letters))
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
