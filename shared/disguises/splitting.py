"""Words broken up, or run together."""

from functools import partial
from random import Random

import regex

from shared.disguises.family import Disguise, Family, put_between
from shared.disguises.tables import characters

_SEPARATORS = {
    "spaces": "[ ]",
    # The Hangul fillers count as letters, and show as gaps. Ogham's space shows as a line.
    "other blanks": r"[[\p{Zs}\u3164\uffa0\u2800]--[ \u1680]]",
    "hyphens": r"[\-]",
    "other dashes": r"[[\p{Pd}\p{Pc}]&&\p{Script=Common}--[\-]]",
    "punctuation": r"[*'/~+,\u00b7\u2022\u2027\u2219\u22c5\u30fb]",
}
_GAPS = frozenset({"spaces", "other blanks"})
_ANY = regex.compile(f"[.{''.join(_SEPARATORS.values())}]", regex.VERSION1)
SHORTEST_SPLIT = 3
"""Letters in a word that a gap is put into. Shorter ones would get lost among their neighbours."""
JOINED_SHARE = 0.6
"""The chance that a word is run into the next, so that some spaces are left to read by."""


def _split(kind: str, throughout: bool, word: str, rng: Random) -> str:
    if kind in _GAPS and word.isascii() and len(word) < SHORTEST_SPLIT:
        return word
    split = put_between(word, rng.choice(characters(_SEPARATORS[kind])), rng, throughout=throughout)
    # Spaced-out words need wider gaps between them.
    return (
        f"{split}  " if throughout and kind in _GAPS and split[-1] == word[-1] != split else split
    )


def _dot(word: str, rng: Random) -> str:
    """After every letter, since one full stop could make a link of the word."""
    return put_between(word, ".", rng, throughout=True)


def _join(word: str, rng: Random) -> str:
    return word.rstrip(" ") if rng.random() < JOINED_SHARE else word


def _underscore(word: str, rng: Random) -> str:
    return word.replace(" ", "_")


def _readable(word: str, disguised: str) -> bool:
    return _ANY.sub("", word) == _ANY.sub("", disguised) and len(disguised) <= 2 * len(word) + 2


SPLITTING = Family(
    "splitting",
    [
        *(
            Disguise(kind + " throughout" * throughout, partial(_split, kind, throughout))
            for throughout in (False, True)
            for kind in _SEPARATORS
        ),
        Disguise("full stops throughout", _dot),
        Disguise("run together", _join, joins=True),
        Disguise("joined by underscores", _underscore, joins=True),
    ],
    _readable,
)
