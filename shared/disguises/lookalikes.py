"""Letters that look like others: from other scripts, with accents, styled, or digits."""

import unicodedata
from collections.abc import Callable
from functools import cache, partial
from random import Random

from shared.disguises.family import Disguise, Family, is_unspaced, letters
from shared.disguises.tables import characters, letter_forms

_KINDS = (
    "twin letters",
    "confusables",
    "accents",
    "hooks and strokes",
    "small capitals",
    "full width",
    "styled",
    "enclosed",
    "raised",
    "variant forms",
)
# No table of Unicode has these: they are a habit of writers. The last row is Cyrillic and Greek.
_DIGITS = {
    **{
        "a": "4@",
        "b": "8",
        "e": "3",
        "g": "9",
        "i": "1!",
        "l": "1|",
        "o": "0",
        "s": "5$",
        "t": "7",
    },
    **{"\u0430": "@", "\u0431": "6", "\u0437": "3", "\u043e": "0", "\u0447": "4", "\u03bf": "0"},
}
_MARKS = r"[\p{Mn}&&\p{Script=Inherited}&&[\p{ccc=230}\p{ccc=220}]&&[\u0300-\u036f\u1dc0-\u1dff]]"
"""Those that sit above or below any letter, and so leave it legible."""


@cache
def _forms(kind: str, letter: str) -> str:
    return letter_forms()[kind].get(letter, "")


def _digits(letter: str) -> str:
    return _DIGITS.get(letter.lower(), "")


def _replace(forms: Callable[[str], str], share: float, word: str, rng: Random) -> str:
    """`share` of the letters, and at least one."""
    parts = letters(word)
    options = list(map(forms, parts))
    places = [i for i, each in enumerate(options) if each]
    count = len(parts) if is_unspaced(word) else max(1, int(share * len(parts)))
    style = rng.random()  # One draw for the word, so that its letters mostly match.
    for i in places if count >= len(places) else rng.sample(places, count):
        parts[i] = options[i][int(style * len(options[i]))]
    return "".join(parts)


def _write_digits(share: float, word: str, rng: Random) -> str:
    """In a word of one or two letters a digit would be read as a number, and a word with many
    needs its first letter."""
    kept = letters(word)[0] if share else ""
    return kept + _replace(_digits, share, word[len(kept) :], rng) if len(word) > 2 else word


def _add_marks(throughout: bool, word: str, rng: Random) -> str:
    parts, mark = letters(word), rng.choice(characters(_MARKS))
    one = rng.randrange(max(1, len(parts) - 1))
    everywhere = throughout or is_unspaced(word)
    return "".join(part + mark * (everywhere or i == one) for i, part in enumerate(parts))


def _decompose(word: str, rng: Random) -> str:
    return unicodedata.normalize("NFD", word)


@cache
def _all_forms(letter: str) -> frozenset[str]:
    return frozenset(_digits(letter)).union(*(_forms(kind, letter) for kind in _KINDS))


def _readable(word: str, disguised: str) -> bool:
    if unicodedata.normalize("NFD", word) == disguised:
        return True
    old, new = letters(word), letters(disguised)
    return len(old) == len(new) and all(
        b == a or b in _all_forms(a) or (b[:-1] == a and b[-1] in characters(_MARKS))
        for a, b in zip(old, new, strict=True)
    )


LOOKALIKES = Family(
    "lookalikes",
    [
        *(Disguise(kind, partial(_replace, partial(_forms, kind), 0)) for kind in _KINDS[:4]),
        *(
            Disguise(f"{kind} throughout", partial(_replace, partial(_forms, kind), 1))
            for kind in _KINDS
            if kind != "confusables"
        ),
        # A word made of these alone has to be spelt out.
        Disguise("many confusables", partial(_replace, partial(_forms, "confusables"), 0.5)),
        Disguise("digits", partial(_write_digits, 0)),
        Disguise("many digits", partial(_write_digits, 0.4)),
        Disguise("combining marks", partial(_add_marks, False)),
        Disguise("combining marks throughout", partial(_add_marks, True)),
        Disguise("decomposed letters", _decompose),
    ],
    _readable,
)
