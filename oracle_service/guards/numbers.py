"""Reading a disguised phone number, amount or link as it would be dialled or typed.

Honest text writes numbers in these ways too, so this belongs to the guess and not to folding.
"""

import re
import unicodedata

from shared.words import CURRENCIES, SCALES, SMALL, TENS

MIN_DIALLED = 5
"""Fewer digits with gaps between them are more often a date, a score or a list."""

_VALUES = {word: n for n, word in enumerate(SMALL)} | {w: 10 * n for n, w in enumerate(TENS, 2)}
_SCALES = {word: scale for scale, word in SCALES.items()}
_SIGNS = {word: sign for sign, word in CURRENCIES.items()}
_DIGIT = rf"(?:\d|\b(?:{'|'.join(SMALL[:10])})\b)"
_DIALLED = re.compile(rf"{_DIGIT}(?:[ -]?{_DIGIT}){{{MIN_DIALLED - 1},}}", re.IGNORECASE)
_AMOUNT = re.compile(
    rf"\b((?:(?:{'|'.join(_VALUES | _SCALES)}) ){{1,12}})({'|'.join(_SIGNS)})\b", re.IGNORECASE
)
_WITH_LETTERS = re.compile(r"(?<![^\W_])(?!\d{1,3}l\b)\d[\dOl]{2,}+(?![^\W_])")
_LINK_SIGN = re.compile(
    r"(?<=\w)(?: dot |\[\.\]|\[dot\]|(\[at\]| at (?=[\w-]{1,63} dot \w)))(?=\w)"
)
_STYLED = re.compile("[⓪①-⑨]{2,}|[＄￡](?=\\d)")
_AS_DIGITS = str.maketrans("Ol", "01")


def undo_numbers(text: str) -> str:
    """Join the digits of phone numbers, and write digits, amounts and links with their signs."""
    text = _STYLED.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    text = _LINK_SIGN.sub(lambda match: "@" if match[1] else ".", text)
    text = _WITH_LETTERS.sub(lambda match: match[0].translate(_AS_DIGITS), text)
    return _DIALLED.sub(_dialled, _AMOUNT.sub(_amount, text))


def _dialled(match: re.Match[str]) -> str:
    return "".join(str(_VALUES.get(part, part)) for part in re.split("[ -]", match[0].lower()))


def _amount(match: re.Match[str]) -> str:
    total = group = 0
    for word in match[1].casefold().split():
        if word == "hundred":
            group = 100 * max(group, 1)
        elif word in _SCALES:
            total, group = total + _SCALES[word] * max(group, 1), 0
        else:
            group += _VALUES.get(word, 0)
    return f"{_SIGNS.get(match[2].casefold(), '')}{total + group}"
