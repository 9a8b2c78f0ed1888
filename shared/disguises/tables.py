"""Whole kinds of characters, read from Unicode's tables when they are first needed."""

import re
import unicodedata
from collections import defaultdict
from functools import cache

import regex

Alternatives = dict[str, str]
"""For a character, all those that a reader takes for it."""

_FORMS = {
    "<wide>": "full width",
    "<narrow>": "full width",
    "<font>": "styled",
    "<circle>": "enclosed",
    "<super>": "raised",
    "<isolated>": "variant forms",
}
# Unicode gives these no decomposition, but their names say which letter they are.
_NAMED = {
    "small capitals": re.compile(r"LATIN LETTER (SMALL) CAPITAL ([A-Z])"),
    "hooks and strokes": re.compile(r"LATIN (SMALL|CAPITAL) LETTER ([A-Z]) WITH (?!SMALL).+"),
    "enclosed": re.compile(r"(?:NEGATIVE )?(?:CIRCLED|SQUARED) LATIN (CAPITAL) LETTER ([A-Z])"),
}


@cache
def _assigned() -> str:
    """Every character but the bulk of the ideographs, which have no forms to offer."""
    ranges = (range(0x3400), range(0xA000, 0xAC00), range(0xF900, 0x20000))
    rest = (range(0x2F800, 0x2FA20), range(0xE0000, 0xE01F0))
    points = (chr(point) for part in (*ranges, *rest) for point in part)
    return "".join(c for c in points if unicodedata.category(c) != "Cn")


@cache
def characters(pattern: str) -> str:
    """All that match a character class of the `regex` package, with set operations."""
    return "".join(regex.findall(pattern, _assigned(), regex.VERSION1))


@cache
def letter_forms() -> dict[str, Alternatives]:
    """By kind of form: what decompositions, names and the confusables of UTS 39 offer."""
    forms: dict[str, Alternatives] = defaultdict(lambda: defaultdict(str))
    for form in characters(r"[\p{L}\p{So}]"):
        if found := _decomposed(form) or _named(form):
            kind, letter = found
            if letter.isalpha() and letter != form:
                forms[kind][letter] += form
    for letter, form in _confusables():
        # Fonts draw the letters that basic Latin, Greek and Cyrillic share alike.
        near = form.isascii() or "\u0391" <= form < "\u0460"
        forms["twin letters" if near else "confusables"][letter] += form
    return {kind: dict(table) for kind, table in forms.items()}


def _decomposed(form: str) -> tuple[str, str] | None:
    """The kind of form that it is, and of which letter."""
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
    # Few fonts have the rarest letters, beyond the first plane.
    if "LATIN" in (name := unicodedata.name(form, "")) and not (form.isalpha() and form > "\uffff"):
        for kind, pattern in _NAMED.items():
            if match := pattern.fullmatch(name):
                return kind, match[2].lower() if match[1] == "SMALL" else match[2]
    return None


def _confusables() -> list[tuple[str, str]]:
    """Pairs of plain letters that common fonts have, and that run in the same direction."""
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
