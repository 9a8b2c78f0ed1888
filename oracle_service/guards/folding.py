"""Undoing the disguises that honest text does not have. It needs no model and no dictionary.

Honest text has something like every disguise: soft hyphens, formulas, initials, and brands with
a Russian ending. So a kind of disguise is undone only in a text that has an unmistakable case of
it, and then throughout.
"""

import re
import unicodedata
from collections.abc import Callable

import regex

from oracle_service.guards.characters import (
    ACCENT,
    ALPHABETS,
    PLAIN,
    RIGHT_TO_LEFT,
    limit_marks,
    script,
    twin,
    word_cache,
)
from shared.words import UNSPACED


def fold(text: str) -> str:
    """Undo invisible characters, styled and borrowed letters, and words that are spelt out.

    Honest text in any script comes back as it is, and so does whatever may be honest.
    """
    if not _SUSPECT.search(_unusual(text)):  # Nearly every honest text in Latin letters
        return _join_spelt(text) if _has_spelt_word(text) else text
    if _has_hidden_characters(text):
        text = _remove_invisible(text)
    if _has_styled_word(text):
        text = _unstyle(text)
    if _has_spelt_word(text):
        text = _join_spelt(text)
    text = limit_marks(text)
    return _restore_letters(text) if _has_borrowed_letters(text) else text


def fold_doubtful(text: str, is_word: Callable[[str], bool]) -> str:
    """Also undo what may be honest. Single letters are joined if `is_word` accepts the result."""
    return _restore_letters(limit_marks(_join_spelt(_unstyle(_remove_invisible(text)), is_word)))


_USUAL_BYTES = bytes([*range(9, 14), *range(32, 127)])


def _unusual(text: str) -> str:
    """Return the characters that aren't printable ASCII, far more quickly than a pattern does."""
    rest = text.encode(errors="surrogatepass").translate(None, _USUAL_BYTES)
    return rest.decode(errors="surrogatepass")


# Invisible characters. Scripts need some of them, and typesetting adds others.

_EMOJI = r"\p{Extended_Pictographic}"
_JOINING = r"[\p{Joining_Type=D}\p{Joining_Type=R}\p{ccc=9}]"
_BLANK = r"\u3164\uffa0\u2800"
_UNSEEN = r"\p{Default_Ignorable_Code_Point}\u2800\x00-\x08\x0e-\x1a\x7f"
_NEEDED = "|".join(
    [
        r"(?<=\U0001f3f4)[\U000e0020-\U000e007e]{2,7}\U000e007f",  # The flag of a region
        r"(?<=\p{Emoji})(?<![0-9#*])[\ufe0e\ufe0f]|(?<=[0-9#*])\ufe0f(?=\u20e3)",
        rf"(?<=[{_EMOJI}\p{{Emoji_Modifier}}\ufe0f])\u200d(?={_EMOJI})",
        rf"(?<={_JOINING}\p{{M}}?)[\u200c\u200d]",  # Spelling, in Persian and in India's scripts
        rf"(?<={RIGHT_TO_LEFT}\P{{L}}{{0,3}})\p{{Bidi_Control}}(?!\p{{L}})",
        rf"(?<!\p{{L}})\p{{Bidi_Control}}(?=\P{{L}}{{0,3}}{RIGHT_TO_LEFT})",
        # It ends a word of Thai or Khmer.
        rf"(?<=\p{{Line_Break=Complex_Context}}(?:(?!\u200b)[{_UNSEEN}])?)\u200b",
        r"(?<=\p{Mongolian})[\u180b-\u180f]",
    ]
)
_CASED = r"[[\p{Lu}\p{Ll}]--\p{Emoji}]"
_CASELESS = rf"[[\p{{Lo}}\p{{Mc}}\p{{Mn}}]--\p{{Script=Inherited}}--[{_UNSEEN}]]"
_CONSONANT = "[b-df-hj-np-tv-xzB-DF-HJ-NP-TV-XZ]"
_USUAL = "|".join(
    [
        # A name or a number that software has set apart from the direction of its sentence
        r"[\u202a\u202b\u2066-\u2068]{1,4}+[\u200e\u200f]?\P{Bidi_Control}*+[\u202c\u2069]++",
        # A soft hyphen ends a syllable, and consonants alone make none before a vowel.
        rf"(?<!(?:^|\P{{L}}){_CONSONANT}{{1,3}})\u00ad|\u00ad(?![aeiouAEIOU])",
        r"(?<=f)\u200c(?=[fhiklt])",  # German breaks a ligature between the parts of a compound.
        r"(?<=\p{Ll})\u200b(?=\p{Lu})",  # A long name in code may wrap.
        r"(?<=\p{Han})[\ufe00-\ufe02\U000e0100-\U000e011f]",  # A variant glyph, as in surnames
        # Most scripts without case shape, break and order their words with these.
        rf"(?<={_CASELESS})(?<![\p{{Han}}\p{{Hangul}}])"
        r"[\u00ad\u034f\u180b-\u180f\u200b-\u200f\u061c\u2060\ufe00]++",
        # Japanese is given places to wrap between its phrases.
        r"[\u200b\u2060](?:(?=[\p{Hiragana}\p{Katakana}])|(?<=\p{Hiragana}.{1,9}))",
        r"[\u115f\u1160\u3164]{1,2}(?=\p{Hangul})",
    ]
)
_HAS_UNSEEN = regex.compile(f"[{_UNSEEN}]")
_INVISIBLE = regex.compile(rf"(?=[{_UNSEEN}])(?:({_NEEDED})|([{_BLANK}])|.)")
_HIDDEN = regex.compile(
    rf"(?=[{_UNSEEN}])(?:{_USUAL}|(?<={_CASED})([{_UNSEEN}]++)(?={_CASED})"
    rf"|(?<={_CASELESS})([{_UNSEEN}]++)(?={_CASELESS}))",
    regex.VERSION1,
)


def _has_hidden_characters(text: str) -> bool:
    """Whether a word has an invisible character inside it that honest writing doesn't put there."""
    return _has_unseen(text) and any(match.lastindex for match in _HIDDEN.finditer(text))


def _remove_invisible(text: str) -> str:
    """Remove all that no emoji or script needs. Blanks that count as letters become spaces."""
    if not _has_unseen(text):
        return text
    return str(_INVISIBLE.sub(lambda match: match[1] or " " * bool(match[2]), text))


def _has_unseen(text: str) -> bool:
    return bool(_HAS_UNSEEN.search(_unusual(text)))


# Styled letters: bold, wide, boxed and the like.

_STYLED = regex.compile(
    r"[\p{NFKC_QC=N}\u0250-\u02af\u1d00-\u1d2b\ua730-\ua7af\U0001f130-\U0001f189]"
)
_WIDE = regex.compile(r"\p{Block=Halfwidth_And_Fullwidth_Forms}")
_UNSPACED = regex.compile(rf"[{UNSPACED}\p{{Hangul}}]")
_DECORATIVE = r"[\u24b6-\u24e9\uff21-\uff3a\uff41-\uff5a\U0001d400-\U0001d7ff\U0001f130-\U0001f189]"
# Phonetics, formulas and ordinals have these too, but not as a whole word.
_TECHNICAL = r"[[\p{Lm}\p{Cased}]&&\p{NFKC_QC=N}--\p{Nl}--\p{Katakana}--[\uff70\uff9e\uff9f]]"
_SMALL_CAPITAL = r"[\u0262\u026a\u0274\u0280\u028f\u0299\u029c\u029f\u1d00-\u1d22\ua730\ua731]"
_ITALIC = r"[\u210e\U0001d434-\U0001d467\U0001d6e2-\U0001d71b]"
# Four styled letters that begin a word, or one inside a plain word. Three may be an acronym.
_STYLED_WORD = regex.compile(
    rf"(?<![\p{{L}}\p{{N}}])[{_DECORATIVE}{_TECHNICAL}{_SMALL_CAPITAL}]{{4}}"
    rf"|[a-z][{_DECORATIVE}--{_ITALIC}][a-z]",
    regex.VERSION1,
)
_SUSPECT = regex.compile(
    rf"[{_UNSEEN}{_DECORATIVE}{_TECHNICAL}{_SMALL_CAPITAL}\p{{M}}[\p{{L}}--\p{{Latin}}]]",
    regex.VERSION1,
)
"""Every disguise that `fold` undoes has one of these characters, except for spelt words."""


def _has_styled_word(text: str) -> bool:
    if text.isascii():
        return False
    return bool(_STYLED_WORD.search(_WIDE.sub(" ", text) if _UNSPACED.search(text) else text))


def _unstyle(text: str) -> str:
    if text.isascii():
        return text
    wide_is_usual = bool(_UNSPACED.search(text))

    def plain(match: regex.Match) -> str:
        is_emoji = text.startswith("\ufe0f", match.end())
        stays = is_emoji or (wide_is_usual and _WIDE.match(match[0]))
        return str(match[0] if stays else match[0].translate(PLAIN))

    return str(_STYLED.sub(plain, text))


# Words that are spelt out letter by letter. Lists and initials look like them.

MIN_SPELT = 4
"""It takes this many single letters in a row to make a word. Three may be initials."""

_LETTER = r"[^\W\d_]"
# One separator throughout. Chinese has its commas between single characters.
_SPELT = re.compile(
    rf"(?<![^\W_])(?<!\w['’]){_LETTER}([^\w\n、，]|_)(?:{_LETTER}\1){{{MIN_SPELT - 2},}}"
    rf"{_LETTER}(?![^\W_]|(?!\1)[^\w\s]{_LETTER}\b)"
)
_OUTLINE = bytes(ord("a" if chr(byte).isalpha() else " ") for byte in range(256))
_VOWELS = frozenset("aeiouаеиоуыяάέήίόύώ")
_ONE_LETTER_WORDS = frozenset("abcdeiknorsuvwxyzàáâèéêíóôúαηοήабвежзийкосуэяіў")
"""Letters that are words in some language, or in text messages."""
_IN_LISTS = frozenset("/\\|,;:&+=<>×→\t")
_IN_NO_LIST = frozenset("*_")


def may_be_spelt(text: str) -> bool:
    """Whether a text may have three single letters in a row. This is far quicker than a pattern."""
    if not text.isascii() and any(map(str.isalnum, _unusual(text))):
        return True
    return b" a a a " in f" {text} ".encode("ascii", "replace").translate(_OUTLINE)


def _has_spelt_word(text: str) -> bool:
    """Whether the text has single letters in a row that can only be meant as one word."""
    return may_be_spelt(text) and any(map(_is_word, _SPELT.finditer(text)))


def _join_spelt(text: str, accepts: Callable[[str], bool] = bool) -> str:
    """Join single letters in a row, wherever `accepts` holds for the word that they make."""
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
        len(letters) == MIN_SPELT or match.string.startswith(".", match.end())
    ):
        return False  # An abbreviation
    is_alphabet = points == sorted(points) or points[0] + 2 == points[1] + 1 == points[2]
    are_words = separator.isspace() and kinds <= _ONE_LETTER_WORDS
    return bool(kinds & _VOWELS and kinds - _VOWELS) and not is_alphabet and not are_words


# Letters that are borrowed from another alphabet, and words with a mark on every letter.

MIN_MARKED = 4
"""A word with a mark on every letter counts as disguised if it is at least this long."""

_WORD = regex.compile(
    rf"[[\p{{L}}\p{{M}}]--[{UNSPACED}\p{{Hangul}}{RIGHT_TO_LEFT}]]+", regex.VERSION1
)
_LETTER_AND_MARKS = regex.compile(r"\P{M}\p{M}*")
_MARKED = regex.compile(rf"(?:\p{{Cased}}{ACCENT.pattern}++){{{MIN_MARKED}}}", regex.VERSION1)
_STAND_IN = regex.compile(r"[iIjJsSβγδεθμχ\p{Lm}[\p{Latin}--\p{ASCII}]]", regex.VERSION1)
"""Letters that phonetics uses, or that replace one missing from a keyboard, as in Ukrainian."""


def _has_borrowed_letters(text: str) -> bool:
    """Whether a word mixes alphabets, or piles up marks, as no language or notation does."""
    if text.isascii():
        return False
    words, order = _words(text)
    return any(_is_disguised(word, order) for word in words)


def _restore_letters(text: str) -> str:
    """Write each word in one alphabet, where its other letters have twins there."""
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
    """Return the words that aren't ASCII, and the alphabets in order of likelihood."""
    words = set(_WORD.findall(text))
    found = {_own_alphabet(word) for word in words}
    # Any language quotes Latin words, so another alphabet that surely occurs comes first.
    order = tuple(sorted(ALPHABETS, key=lambda name: (name not in found, name == "Latin")))
    if found.isdisjoint(ALPHABETS):
        order = tuple(ALPHABETS)
    return [word for word in words if not word.isascii()], order


@word_cache
def _is_disguised(word: str, order: tuple[str, ...]) -> bool:
    """Whether a word has borrowed letters. At its edge they are mostly an ending or a symbol."""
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
    """Return a word's alphabet, or "" if it has several or may be a Latin word in disguise."""
    scripts = {script(letter) for letter in word if letter.isalpha()}
    if len(scripts) != 1 or (scripts != {"Latin"} and _written_in(word, "Latin")):
        return ""
    return scripts.pop()


@word_cache
def _fold_word(word: str, order: tuple[str, ...]) -> str:
    letters = _LETTER_AND_MARKS.findall(unicodedata.normalize("NFD", word))
    if len(letters) >= MIN_MARKED and all(script(e[0]) and ACCENT.search(e) for e in letters):
        word = ACCENT.sub("", "".join(letters))
    return _in_one_alphabet(word, order)


def _in_one_alphabet(word: str, order: tuple[str, ...]) -> str:
    """Write a word in the first alphabet of `order` that it uses and that has the twins needed."""
    scripts = {script(letter) for letter in word if letter.isalpha()}
    if len(scripts) < 2 or _is_symbol(word):
        return word
    return next(filter(None, (_written_in(word, name) for name in order if name in scripts)), word)


def _is_symbol(word: str) -> bool:
    """Whether a word is scientific: a small Greek letter among capitals, or a unit such as μm."""
    rest = [letter for letter in word if script(letter) != "Greek" or letter.isupper()]
    is_short = len(word) == 2 and word[0] == "μ"
    return len(rest) == len(word) - 1 and (is_short or (len(rest) > 1 and "".join(rest).isupper()))


def _written_in(word: str, alphabet: str) -> str:
    """Write a word in `alphabet`, or return "" if one of its letters has no twin there."""
    has_small = any(map(str.islower, word))
    letters = [
        twin(letter, alphabet, letter.isupper() and not (place and has_small))
        if letter.isalpha() and script(letter) != alphabet
        else letter
        for place, letter in enumerate(word)
    ]
    return "".join(letters) if all(letters) else ""
