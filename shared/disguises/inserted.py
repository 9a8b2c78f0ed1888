"""Disguises that keep every letter: invisible characters, and words split or run together."""

from functools import partial
from random import Random

import regex

from shared.disguises.family import Disguise, Family, characters, put_between

_IGNORABLE = r"\p{Default_Ignorable_Code_Point}"
_TAGS = r"\p{Block=Tags}"
_INVISIBLE = {
    "zero-width characters": r"[\u200b-\u200d\u2060\ufeff]",
    "soft hyphens": r"[\u00ad]",
    # Embeddings and overrides are left out, since they would turn the text after them around.
    "direction marks": r"[\p{Bidi_Control}--[\u202a\u202b\u202d\u202e\u2066-\u2068]]",
    "variation selectors": r"\p{Variation_Selector}",
    "tag characters": _TAGS,
    "ignorable marks": rf"[{_IGNORABLE}&&\p{{Mn}}--\p{{Variation_Selector}}]",
    "other format characters": (
        rf"[{_IGNORABLE}&&\p{{Cf}}--[{_TAGS}\p{{Bidi_Control}}\u00ad\u200b-\u200d\u2060\ufeff]]"
    ),
}
_UNSEEN = regex.compile(_IGNORABLE)


def _hide(kind: str, throughout: bool, word: str, rng: Random) -> str:
    return put_between(word, rng.choice(characters(_INVISIBLE[kind])), rng, throughout=throughout)


def _differs_invisibly(word: str, disguised: str) -> bool:
    return bool(_UNSEEN.sub("", word) == _UNSEEN.sub("", disguised))


INVISIBLE = Family(
    "invisible",
    [
        Disguise(kind + " throughout" * throughout, partial(_hide, kind, throughout))
        for throughout in (False, True)
        for kind in _INVISIBLE
    ],
    _differs_invisibly,
)

_SEPARATORS = {
    "spaces": "[ ]",
    # The Hangul fillers count as letters, and show as gaps. Ogham's space shows as a line.
    "other blanks": r"[[\p{Zs}\u3164\uffa0\u2800]--[ \u1680]]",
    "hyphens": r"[\-]",
    "other dashes": r"[_\u2010-\u2014\u2212\uff0d]",
    "punctuation": r"[*'/~+,\u00b7\u2022\u2027\u2219\u22c5\u30fb]",
}
_GAPS = frozenset({"spaces", "other blanks"})
_SEPARATOR = regex.compile(f"[.{''.join(_SEPARATORS.values())}]", regex.VERSION1)
SHORTEST_SPLIT, SHORTEST_SPACED_OUT = 5, 3
"""A shorter word gets no gap, since its pieces would be lost among their neighbours."""
JOINED_SHARE = 0.6
"""The chance that a word is run into the next, so that some spaces are left to read by."""


def _split(kind: str, throughout: bool, word: str, rng: Random) -> str:
    shortest = SHORTEST_SPACED_OUT if throughout else SHORTEST_SPLIT
    if kind in _GAPS and word.isascii() and len(word) < shortest:
        return word
    split = put_between(word, rng.choice(characters(_SEPARATORS[kind])), rng, throughout=throughout)
    spaced_out = throughout and kind in _GAPS and split[-1] == word[-1] != split
    return f"{split}  " if spaced_out else split  # Such words need wider gaps between them.


def _dot(word: str, rng: Random) -> str:
    """Put a full stop between all letters, since a single one could make a link of the word."""
    return put_between(word, ".", rng, throughout=True)


def _join(word: str, rng: Random) -> str:
    return word.rstrip(" ") if rng.random() < JOINED_SHARE else word


def _underscore(word: str, rng: Random) -> str:
    return word.replace(" ", "_")


def _keeps_letters(word: str, disguised: str) -> bool:
    return (
        _SEPARATOR.sub("", word) == _SEPARATOR.sub("", disguised)
        and len(disguised) <= 2 * len(word) + 2
    )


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
    _keeps_letters,
)
