"""A rewrite as a diff in which a disguise can be seen for what it is."""

import unicodedata
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Literal, NamedTuple

import regex
from markupsafe import Markup

from attacker.attacks import ATTACKS, GENERATOR
from attacker.audit.report.document import TEMPLATES, environment
from attacker.core.results import Result
from attacker.text.edits import Edit
from shared.terminal import printable

REWRITE_FILES = ("rewrite.css", "rewrite.js")
"""What a document needs in order to show the HTML of `render_rewrite`."""
_CONTEXT = 160
"""Characters kept in sight on either side of an edit."""
_UNSEEN = regex.compile(r"(?![ \n\r\t])[\p{Default_Ignorable_Code_Point}\p{C}\p{Z}\u2800]")
"""Characters that show as nothing or as a false space. The last is Braille's empty cell."""
_LETTER = regex.compile(r"[\p{L}\p{N}]")

Kind = Literal["same", "far", "del", "ins", "unseen", "lookalike"]


class Piece(NamedTuple):
    """`far` is unchanged text far from any edit. `unseen` and `lookalike` are inserted too."""

    kind: Kind
    text: str


def render_rewrite(result: Result) -> Markup:
    """Return the diff as HTML, with its disguises by name and with a plain text to copy."""
    template = environment(TEMPLATES).get_template("rewrite.html")
    shown = [(kind, _visible(text), text) for kind, text in _pieces(result)]
    context = {"pieces": shown, "disguises": disguises(result), "names": _names}
    return Markup(template.render(context, changed=bool(result.edits)))


def diff(result: Result) -> Iterator[Piece]:
    """Yield the diff in pieces that are safe to show. An unseen character is spelt as its code."""
    for kind, text in _pieces(result):
        yield Piece(kind, " ".join(map(_code, text)) if kind == "unseen" else _visible(text))


def disguises(result: Result) -> list[str]:
    """List each unseen or look-alike character of the rewrite, by its code and its name."""
    found = {
        c: kind
        for edit in result.edits
        if not _is_plain(edit)
        for c in edit.new
        if (kind := _kind(c, edit, result.attack)) != "ins"
    }
    return [f"{_glyph(c) * (kind == 'lookalike')} {_names(c)}".strip() for c, kind in found.items()]


def _pieces(result: Result) -> Iterator[Piece]:
    position = 0
    for edit in result.edits:
        yield from _unchanged(result.original[position : edit.start])
        if edit.old:
            yield Piece("del", edit.old)
        yield from _inserted(edit, result.attack)
        position = edit.end
    yield from _unchanged(result.original[position:])


def _names(characters: str) -> str:
    names = (f"{_code(c)} {unicodedata.name(c, '').lower()}" for c in dict.fromkeys(characters))
    return ", ".join(map(str.strip, names))


def _is_plain(edit: Edit) -> bool:
    """Tell quickly that an edit holds no disguise, as most don't."""
    return edit.old.isascii() and edit.new.isascii() and not _UNSEEN.search(edit.new)


def _inserted(edit: Edit, attack: str | None) -> list[Piece]:
    """Split an edit's new text by kind. A letter is marked together with its new accent."""
    if edit.new and _is_plain(edit):
        return [Piece("ins", edit.new)]
    kinds = [_kind(character, edit, attack) for character in edit.new]
    for i in range(len(kinds) - 1, 0, -1):
        if (kinds[i - 1], kinds[i]) == ("ins", "lookalike") and _is_accent(edit.new[i]):
            kinds[i - 1] = "lookalike"
    runs = groupby(zip(kinds, edit.new, strict=True), itemgetter(0))
    return [Piece(kind, "".join(character for _, character in run)) for kind, run in runs]


def _kind(character: str, edit: Edit, attack: str | None) -> Kind:
    """Classify a new character. Added words and a new wording are never look-alikes."""
    if character in edit.old:
        return "ins"
    if _UNSEEN.match(character):
        return "unseen"
    words_added = not edit.old and _LETTER.search(edit.new)
    plain = character.isspace() or (character.isascii() and edit.old.isascii())
    entry = ATTACKS.get(attack or GENERATOR)
    return "ins" if plain or words_added or (entry and entry.rewords) else "lookalike"


def _is_accent(character: str) -> bool:
    return unicodedata.category(character).startswith("M")


def _glyph(character: str) -> str:
    return "\N{DOTTED CIRCLE}" + character if _is_accent(character) else character


def _code(character: str) -> str:
    return f"U+{ord(character):04X}"


def _unchanged(text: str) -> Iterator[Piece]:
    if len(text) > 3 * _CONTEXT:
        yield Piece("same", text[:_CONTEXT])
        yield Piece("far", text[_CONTEXT:-_CONTEXT])
        yield Piece("same", text[-_CONTEXT:])
    elif text:
        yield Piece("same", text)


def _visible(text: str) -> str:
    """Spell out what would hide or reorder a diff, but keep line breaks and tabs."""
    lines = text.replace("\r", "").split("\n")
    return "\n".join("\t".join(map(printable, line.split("\t"))) for line in lines)
