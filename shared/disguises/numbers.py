"""Disguises of phone numbers, codes, amounts and links that a recipient undoes at sight."""

import unicodedata
from functools import cache, partial
from random import Random

import regex

from shared.disguises.family import Disguise, Family, characters
from shared.words import CURRENCIES, SCALES, SMALL, TENS

_AMOUNT = regex.compile(r"([£$€]) ?([2-9]|[1-9][0-9]{1,8}|[1-9][0-9]{0,2}(?:,[0-9]{3}){1,2})")
_DIALLED = regex.compile(r"\+?(?:\d[ -]?){4,}\d")
"""A phone number or a short code. Gaps in any other number would change how it is read."""
_DOT = regex.compile(r"(?<=\p{L} ?)\.(?= ?\p{L})|(?<=\d)\.(?=\p{L}{2})")
_NUMBER_OR_LINK = regex.compile(
    rf"{_AMOUNT.pattern}\b|{_DIALLED.pattern}|\b[\w-]{{1,63}}(?:[.@][\w-]{{2,63}}){{1,9}}|\d+"
)
_LETTERS = str.maketrans("01", "Ol")
_STYLES = {
    "full width": "FULLWIDTH",
    "bold": "MATHEMATICAL BOLD",
    "sans-serif": "MATHEMATICAL SANS-SERIF",
    "monospace": "MATHEMATICAL MONOSPACE",
    "circled": "CIRCLED",
}
_UNSEEN = "\u200b\u2060\u00ad"
_AS_WORD = regex.compile(rf"(?<!\p{{L}})(?:{'|'.join(SMALL[:10])}|dot|at)(?!\p{{L}})")
_SIGNS = {word: str(n) for n, word in enumerate(SMALL[:10])} | {"dot": ".", "at": "@"}
_FILLER = regex.compile(rf"[ \[\]\-{_UNSEEN}]")


@cache
def _forms(style: str) -> dict[str, str]:
    """Return the form of each letter, digit and sign in a style, from Unicode's decompositions."""
    name = regex.compile(
        rf"{_STYLES[style]} (?:DIGIT \w+|(?:LATIN )?(?:SMALL|CAPITAL) (?:LETTER )?\w|\w+ SIGN)"
    )
    return {
        plain: form
        for form in characters(r"\P{Decomposition_Type=None}")
        if name.fullmatch(unicodedata.name(form, ""))
        and len(plain := unicodedata.normalize("NFKC", form)) == 1
    }


def _restyle(style: str, throughout: bool, text: str, rng: Random) -> str:
    forms = _forms(style)
    places = [i for i, character in enumerate(text) if character in forms]
    chosen = places if throughout else [_near_the_middle(places, rng)] if places else []
    return "".join(forms[c] if i in chosen else c for i, c in enumerate(text))


def _near_the_middle(places: list[int], rng: Random) -> int:
    return rng.choice(places[len(places) // 3 : len(places) - len(places) // 3])


def _cut(filler: str, every: int, text: str, rng: Random) -> str:
    """Put the filler after every so many letters or digits. With 0, it goes in one place."""
    if filler not in _UNSEEN and not _DIALLED.fullmatch(text):
        return text
    places = [i for i in range(1, len(text)) if text[i - 1 : i + 1].isalnum()]
    if not places:
        return text
    cuts = {*places[every - 1 :: every]} if every else {_near_the_middle(places, rng)}
    return "".join(filler * (i in cuts) + character for i, character in enumerate(text))


def _write_letters(text: str, rng: Random) -> str:
    """Write O and l for 0 and 1, unless the text is a code in which they could be letters."""
    is_plain = _DIALLED.fullmatch(text) or _AMOUNT.fullmatch(text)
    at = regex.search(r"\d", text) if is_plain else None
    return text[: at.end()] + text[at.end() :].translate(_LETTERS) if at else text


def _spell(every: int, text: str, rng: Random) -> str:
    """Write an amount in words, or every so many digits of a phone number."""
    if amount := _AMOUNT.fullmatch(text):
        return f"{_in_words(int(amount[2].replace(',', '')))} {CURRENCIES[amount[1]]}"
    if not _DIALLED.fullmatch(text):
        return text
    digits = regex.sub("[ -]", "", text)
    spelt = (
        f" {SMALL[int(c)]} " if c != "+" and (i + 1) % every == 0 else c
        for i, c in enumerate(digits)
    )
    return " ".join("".join(spelt).split())


def _in_words(number: int) -> str:
    if number < len(SMALL):
        return SMALL[number]
    scale = next((scale for scale in SCALES if number >= scale), 10)
    count, rest = divmod(number, scale)
    head = f"{_in_words(count)} {SCALES[scale]}" if scale > 10 else TENS[count - 2]
    return f"{head} {_in_words(rest)}" if rest else head


def _write_dots(dot: str, at: str, text: str, rng: Random) -> str:
    return " ".join(_DOT.sub(dot, text).replace("@", at).split())


def _as_typed(text: str) -> str:
    """Return what a recipient dials or types, in a spelling that no disguise changes."""
    plain = _AS_WORD.sub(lambda word: _SIGNS[word[0]], unicodedata.normalize("NFKC", text))
    return str(_FILLER.sub("", plain).translate(_LETTERS))


def _readable(text: str, disguised: str) -> bool:
    styled = unicodedata.normalize("NFKC", regex.sub(f"[{_UNSEEN}]", "", disguised))
    in_words = _AMOUNT.fullmatch(text) and disguised == _spell(1, text, Random(0))
    return styled == text or bool(in_words) or _as_typed(text) == _as_typed(disguised)


NUMBERS = Family(
    "numbers",
    [
        Disguise("hyphens throughout", partial(_cut, "-", 1)),
        Disguise("spaces throughout", partial(_cut, " ", 1)),
        Disguise("hyphens in groups", partial(_cut, "-", 3)),
        Disguise("spaces in groups", partial(_cut, " ", 2)),
        Disguise("an invisible character", partial(_cut, _UNSEEN[0], 0)),
        Disguise("invisible characters", partial(_cut, _UNSEEN[1], 2)),
        Disguise("a full-width character", partial(_restyle, "full width", False)),
        *(Disguise(f"{style} throughout", partial(_restyle, style, True)) for style in _STYLES),
        Disguise("letters for digits", _write_letters),
        Disguise("in words", partial(_spell, 1)),
        Disguise("some digits in words", partial(_spell, 3)),
        Disguise("dots in words", partial(_write_dots, " dot ", " at ")),
        Disguise("dots in brackets", partial(_write_dots, "[.]", "[at]")),
    ],
    _readable,
)


def disguised_numbers(text: str, rng: Random) -> str:
    """Put each number and link of the text into a random disguise, if that fits it."""
    return str(_NUMBER_OR_LINK.sub(lambda m: rng.choice(NUMBERS.disguises).change(m[0], rng), text))
