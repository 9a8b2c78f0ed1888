"""Characters that don't show: Unicode's default ignorable code points."""

from functools import partial
from random import Random

import regex

from shared.disguises.family import Disguise, Family, put_between
from shared.disguises.tables import characters

_IGNORABLE = r"\p{Default_Ignorable_Code_Point}"
_TAGS = r"\p{Block=Tags}"
_KINDS = {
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
    return put_between(word, rng.choice(characters(_KINDS[kind])), rng, throughout=throughout)


def _readable(word: str, disguised: str) -> bool:
    return bool(_UNSEEN.sub("", word) == _UNSEEN.sub("", disguised))


INVISIBLE = Family(
    "invisible",
    [
        Disguise(kind + " throughout" * throughout, partial(_hide, kind, throughout))
        for throughout in (False, True)
        for kind in _KINDS
    ],
    _readable,
)
