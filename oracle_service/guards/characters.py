"""What a reader takes a character for, from Unicode's tables. Each is looked up once."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache
from typing import TypeVar

import regex

ALPHABETS = {"Latin": "[A-Za-z]", "Cyrillic": "[\u0400-\u045f]", "Greek": "[\u0391-\u03c9]"}
"""The everyday letters of the three scripts that share their shapes."""
DIGITS_AS_LETTERS = dict(zip("0134578@$!|9", "oieastbasilg", strict=True))
"""The digits and signs that people write for letters, which no table of Unicode lists."""
ACCENT = regex.compile(r"[\p{M}&&\p{Script=Inherited}--[\u3099\u309a]]", regex.VERSION1)
"""A mark that belongs to no script. The voicing marks of kana make other letters."""
RIGHT_TO_LEFT = r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]"
MAX_MARKS = 30
"""No language puts more combining marks on one letter, as UAX 15 notes."""
CACHED_WORDS, LONGEST_CACHED = 2**16, 200

_T = TypeVar("_T")
_MARK = r"[\p{M}\uff9e\uff9f]"  # NFKC makes marks of the last two.
_MARK_RUN = regex.compile(f"({_MARK}{{{MAX_MARKS}}}){_MARK}+")
_LATIN_NAME = re.compile(
    r".*LATIN (?:LETTER )?(SMALL|CAPITAL) (?:LETTER |CAPITAL )(?:[A-Z]+ )?([A-Z])(?: WITH .+)?"
    r"|REGIONAL INDICATOR SYMBOL (LETTER) ([A-Z])"
)
_STYLED_NAME = re.compile(r"LETTER SMALL CAPITAL|CIRCLED|SQUARED|PARENTHESIZED")
_ORDINALS = "ªº"
_SCRIPT = regex.compile("|".join(rf"(?P<{name}>\p{{{name}}})" for name in ALPHABETS))


class Table(dict[int, str]):
    """A table for `str.translate` that converts each character when it is first met."""

    def __init__(self, convert: Callable[[str], str]) -> None:
        self._convert = convert

    def __missing__(self, point: int) -> str:
        return self.setdefault(point, self._convert(chr(point)))


def word_cache(function: Callable[..., _T]) -> Callable[..., _T]:
    """Cache a function whose first argument is a word. Huge words would fill the memory."""
    cached = lru_cache(CACHED_WORDS)(function)
    return lambda word, *rest: (function if len(word) > LONGEST_CACHED else cached)(word, *rest)


def limit_marks(text: str) -> str:
    """Cut runs of combining marks short, since normalising a run takes quadratic time."""
    return text if text.isascii() else str(_MARK_RUN.sub(r"\1", text))


@cache
def script(letter: str) -> str:
    """Return the key of `ALPHABETS` that a letter belongs to, or ""."""
    match = _SCRIPT.match(letter)
    return match.lastgroup if match else ""


@cache
def twin(letter: str, alphabet: str, capital: bool) -> str:
    """Return the letter of `alphabet` that UTS 39 calls confusable with this one, or "".

    If there are two such twins, like I and l, `capital` chooses between them.
    """
    everyday = re.compile(ALPHABETS[alphabet])
    found = sorted(filter(everyday.fullmatch, _confusable(letter)))
    return min(found, key=lambda other: other.isupper() != capital, default="")


def _confusable(letter: str) -> set[str]:
    from confusable_homoglyphs.confusables import confusables_data  # It reads a large file.

    def listed(form: str) -> set[str]:
        return {entry["c"] for entry in confusables_data.get(form, ())}

    # The table links each form to a prototype, and the prototype to all of its forms.
    near = listed(letter)
    return near.union(*map(listed, near))


def _named_latin(character: str) -> str:
    """Read the Latin letter from a character's name. Small capitals and hooks don't decompose."""
    if not (match := _LATIN_NAME.fullmatch(unicodedata.name(character, ""))):
        return ""
    return match[2].lower() if match[1] == "SMALL" else match[2] or match[4]


def _unstyled(character: str) -> str:
    """Make a bold, wide, raised or boxed letter plain. Signs such as ™, ½ and ² stay."""
    plain, category = unicodedata.normalize("NFKC", character), unicodedata.category(character)
    if character in _ORDINALS:
        return character
    is_one_letter = len(plain) == 1 and plain.isalpha()
    if plain != character and (category[0] == "L" or category == "Nd" or is_one_letter):
        return plain
    if _STYLED_NAME.search(unicodedata.name(character, "")):
        return _named_latin(character) or character
    return character


def _plain(character: str) -> str:
    """Remove a style, but keep the ordinary letters that NFKC rewrites, such as Thai sara am."""
    plain, parts = _unstyled(character), unicodedata.decomposition(character)
    is_split = parts.startswith("<compat>") or len(unicodedata.normalize("NFC", character)) > 1
    return character if is_split and character.isalpha() and not plain.isascii() else plain


def _latin(character: str) -> str:
    """Return the nearest ASCII for a letter, without accents. Anything else stays."""
    if character.isascii():
        return character
    bare = ACCENT.sub("", unicodedata.normalize("NFKD", character.translate(UNSTYLED)))
    if not bare.isascii() and (named := _named_latin(character)):
        return named
    if len(bare) != 1 or bare.isascii():
        return unicodedata.normalize("NFC", bare)
    return _named_latin(bare) or (bare.isalpha() and twin(bare, "Latin", bare.isupper())) or bare


def _shape(character: str) -> str:
    """Map all letters that look alike, in either case, to one. Anything else becomes ""."""
    shapes = []
    for part in _latin(character).casefold():
        forms = (_latin(part), _latin(part.upper()).lower())
        shape = next((form for form in forms if form.isascii()), "")
        if not shape and unicodedata.category(part)[0] in "LMN":
            shape = min(form for form in {part, *_confusable(part)} if len(form) == 1)
        elif not (shape := DIGITS_AS_LETTERS.get(shape, shape)).isalnum():
            continue
        shapes.append(shape.replace("l", "i"))
    return "".join(shapes)


UNSTYLED = Table(_unstyled)
"""Stored backstops depend on `UNSTYLED` and `SHAPES`. Text for a model goes through `PLAIN`."""
PLAIN = Table(_plain)
LATIN = Table(_latin)
SHAPES = Table(_shape)
"""A word and its disguises mostly have one shape, which is for matching and not for reading."""
