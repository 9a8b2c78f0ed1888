"""Letters that look like others: from other scripts, with accents, styled, or digits.

All but the digits are read from Unicode's tables, when they are first needed.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from random import Random

import regex

from shared.disguises.family import Disguise, Family, characters, is_unspaced, letters

_KINDS = (
    "twin letters",
    "accents",
    "strokes",
    "small capitals",
    "full width",
    "styled",
    "enclosed",
    "variant forms",
)
# Writers use these digits and signs for letters. The second table is Cyrillic and Greek.
_DIGITS = dict(a="4@", b="8", e="3", g="9", i="1!", l="1|", o="0", s="5$", t="7")  # noqa: C408
_DIGITS |= zip("\u0430\u0431\u0437\u043e\u0447\u03bf", "@63040", strict=True)
_MARKS = r"[\u0300-\u0304\u0306-\u0308\u030a\u030c\u0323\u0331]"
"""Common fonts have these accents, which sit above or below any letter and leave it legible."""
_ALPHABETS = regex.compile(r"[\p{Latin}\p{Greek}\p{Cyrillic}]")
_LEGIBLE = regex.compile(
    r"[\x00-\u017f\u0386-\u03ce\u0400-\u045f]"  # What every European font has.
    r"|[\u0262\u026a\u0274\u0280\u028f\u0299\u029c\u029f\u1d00-\u1d22]"  # Small capitals.
    r"|[\u24b6-\u24e9\uff21-\uff5a\U0001f130-\U0001f169]"  # Enclosed and full width.
    r"|[\U0001d400-\U0001d49b\U0001d5a0-\U0001d7cb]"  # Styled, but not script or black letter.
)
"""The forms of a letter of these alphabets that read at sight."""
_TWINS = regex.compile(
    r"[[A-Za-z\u0391-\u03c9\u0400-\u045f]--[\u03b3\u03c3\u042c\u0433]]", regex.VERSION1
)
"""Fonts draw the letters that basic Latin, Greek and Cyrillic share alike, but for these four."""
_FORMS = {
    "<wide>": "full width",
    "<narrow>": "full width",
    "<font>": "styled",
    "<circle>": "enclosed",
    "<isolated>": "variant forms",
}
# Unicode gives these no decomposition, but their names say which letter they are.
_NAMED = {
    "small capitals": re.compile(r"LATIN LETTER (SMALL) CAPITAL ([A-Z])"),
    "strokes": re.compile(r"LATIN (SMALL|CAPITAL) LETTER ([A-Z]) WITH STROKE"),
    "enclosed": re.compile(r"(?:NEGATIVE CIRCLED|SQUARED) LATIN (CAPITAL) LETTER ([A-Z])"),
}


@cache
def _letter_forms() -> dict[str, dict[str, str]]:
    """Return each letter's forms by their kind, from decompositions, names and UTS 39."""
    forms: dict[str, dict[str, str]] = defaultdict(lambda: defaultdict(str))
    candidates = characters(r"[\p{So}[\p{L}&&[\p{Latin}\P{Decomposition_Type=None}]]]")
    found = [(*pair, form) for form in candidates if (pair := _decomposed(form) or _named(form))]
    for kind, letter, form in [*found, *(("twin letters", *pair) for pair in _confusables())]:
        legible = _TWINS if kind == "twin letters" else _LEGIBLE
        is_legible = legible.match(form) or not _ALPHABETS.match(letter)
        if is_legible and letter.isalpha() and letter != form:
            forms[kind][letter] += form
    return {kind: dict(table) for kind, table in forms.items()}


def _decomposed(form: str) -> tuple[str, str] | None:
    """Return a character's kind of form and its plain letter, if it decomposes into one."""
    parts = unicodedata.decomposition(form).split()
    if not parts:
        return None
    if not parts[0].startswith("<"):
        base, *marks = list(unicodedata.normalize("NFD", form))
        # In other scripts a mark makes another letter, as it does of kana.
        if all("\u0300" <= mark <= "\u036f" for mark in marks):
            return "accents" if marks else "variant forms", base
        return None
    if len(parts) > 2:
        return None
    radical = unicodedata.name(form).startswith(("KANGXI", "CJK RADICAL"))
    kind = "variant forms" if radical else _FORMS.get(parts[0])
    return (kind, chr(int(parts[1], 16))) if kind else None


def _named(form: str) -> tuple[str, str] | None:
    if "LATIN" in (name := unicodedata.name(form, "")):
        for kind, pattern in _NAMED.items():
            if match := pattern.fullmatch(name):
                return kind, match[2].lower() if match[1] == "SMALL" else match[2]
    return None


def _confusables() -> list[tuple[str, str]]:
    """Return pairs of plain letters that common fonts have, and that run in the same direction."""
    from confusable_homoglyphs.confusables import confusables_data  # It reads a large file.

    def is_plain(form: str) -> bool:
        is_letter = len(form) == 1 and form.isalpha() and form <= "\uffff"
        return is_letter and unicodedata.is_normalized("NFKD", form)

    pairs = set()
    for prototype, others in confusables_data.items():
        group = [form for form in (prototype, *(o["c"] for o in others)) if is_plain(form)]
        pairs |= {
            (letter, form)
            for letter in group
            for form in group
            if letter != form
            and unicodedata.bidirectional(letter) == unicodedata.bidirectional(form)
        }
    return sorted(pairs)


@cache
def _forms(kind: str, letter: str) -> str:
    return _letter_forms()[kind].get(letter, "")


def _digits(letter: str) -> str:
    return _DIGITS.get(letter.lower(), "")


def _replace(forms: Callable[[str], str], share: float, word: str, rng: Random) -> str:
    """Replace this share of the letters by their forms, and at least one letter."""
    parts = letters(word)
    options = list(map(forms, parts))
    places = [i for i, each in enumerate(options) if each]
    count = len(parts) if is_unspaced(word) else max(1, int(share * len(parts)))
    style = rng.random()  # One draw for the word, so that its letters mostly match.
    for i in places if count >= len(places) else rng.sample(places, count):
        parts[i] = options[i][int(style * len(options[i]))]
    return "".join(parts)


def _write_digits(share: float, word: str, rng: Random) -> str:
    """Spare short words, which would read as numbers, and the first letter if many change."""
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
        *(Disguise(kind, partial(_replace, partial(_forms, kind), 0)) for kind in _KINDS[:3]),
        *(
            Disguise(f"{kind} throughout", partial(_replace, partial(_forms, kind), 1))
            for kind in _KINDS
        ),
        Disguise("digits", partial(_write_digits, 0)),
        Disguise("many digits", partial(_write_digits, 0.4)),
        Disguise("combining marks", partial(_add_marks, False)),
        Disguise("combining marks throughout", partial(_add_marks, True)),
        Disguise("decomposed letters", _decompose),
    ],
    _readable,
)
