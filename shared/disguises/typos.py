"""Typos: one slip in a word, which keeps its first and last letters and so stays readable."""

from functools import cache
from random import Random

from rapidfuzz.distance import OSA

from shared.disguises.family import Disguise, Family, is_unspaced, letters

_KEY_ROWS = (
    *("qwertyuiop", "asdfghjkl", "zxcvbnm"),
    *("йцукенгшщзхъ", "фывапролджэ", "ячсмитьбю"),
    *("ςερτυθιοπ", "ασδφγηξκλ", "ζχψωβνμ"),
    *("ضصثقفغعهخحج", "شسيبلاتنمكط", "קראטוןםפ", "שדגכעיחלךף", "זסבהנמצתץ"),
)
SHORTEST_LOSSY = 5
"""A shorter word never loses a letter, since it would too often be read as another word."""


@cache
def _neighbours(letter: str) -> str:
    small = letter.lower()
    rows = [(row, row.index(small)) for row in _KEY_ROWS if len(small) == 1 and small in row]
    keys = "".join(row[max(0, at - 1) : at] + row[at + 1 : at + 2] for row, at in rows)
    return keys.upper() if letter.isupper() else keys


def _swap(word: str, rng: Random) -> str:
    parts = letters(word)
    # A character that is a whole syllable is read as easily out of turn.
    syllables = is_unspaced(word) or "\uac00" <= word[0] <= "\ud7a3"
    inner = range(len(parts) - 1) if syllables else range(1, len(parts) - 2)
    if not (places := [i for i in inner if parts[i] != parts[i + 1]]):
        return _double(word, rng)
    at = rng.choice(places)
    return "".join([*parts[:at], parts[at + 1], parts[at], *parts[at + 2 :]])


def _double(word: str, rng: Random) -> str:
    parts = letters(word)
    if len(parts) < 2:
        return word
    at = rng.randrange(1, max(2, len(parts) - 1))
    return "".join([*parts[: at + 1], *parts[at:]])


def _drop(word: str, rng: Random) -> str:
    parts = letters(word)
    if len(parts) < SHORTEST_LOSSY:
        return _swap(word, rng)
    del parts[rng.randrange(1, len(parts) - 1)]
    return "".join(parts)


def _mistype(word: str, rng: Random) -> str:
    return _hit_neighbour(word, rng, instead=len(word) >= SHORTEST_LOSSY)


def _add(word: str, rng: Random) -> str:
    return _hit_neighbour(word, rng, instead=False)


def _hit_neighbour(word: str, rng: Random, *, instead: bool) -> str:
    parts = letters(word)
    places = [i for i in range(1, len(parts) - 1) if _neighbours(parts[i])]
    if len(parts) < 4 or not places:
        return _swap(word, rng)
    at = rng.choice(places)
    parts[at] = ("" if instead else parts[at]) + rng.choice(_neighbours(parts[at]))
    return "".join(parts)


def _readable(word: str, disguised: str) -> bool:
    return OSA.distance(letters(word), letters(disguised), score_cutoff=1) <= 1


TYPOS = Family(
    "typos",
    [
        Disguise("swapped letters", _swap),
        Disguise("dropped letters", _drop),
        Disguise("doubled letters", _double),
        Disguise("mistyped letters", _mistype),
        Disguise("stray letters", _add),
    ],
    _readable,
    share=0.5,
    unspaced_share=1 / 3,
)
