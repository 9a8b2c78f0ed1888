"""Characters in an edit that ask for markup, and that a reader never sees.

They are Unicode's noncharacters, which are set aside for a program's own use. Through them the
search treats a comment inside a word, or hidden text, like any other edit.
"""

import html
import re

from attacker.text.edits import Edit, Edits
from shared.mail.excerpt import RESERVED

COMMENT, TAG, ENTITY, HIDDEN, RECODE = tuple(RESERVED)
"""`ENTITY` stands before its character. `HIDDEN` opens an insertion that is not to be shown, and
`RECODE` one that is the name of a transfer encoding."""
ALL = RESERVED

_ANY = re.compile(f"[{ALL}]")
_MARKUP = {COMMENT: "<!-- -->", TAG: "<span></span>"}
_MARK = re.compile(f"{ENTITY}(&\\w+;|.)|[{''.join(_MARKUP)}]")
_NAMES = {
    COMMENT: "comments inside words",
    TAG: "tags inside words",
    ENTITY: "letters as entities",
    HIDDEN: "hidden text",
}


def is_marked(text: str) -> bool:
    return bool(_ANY.search(text))


def hiding(text: str) -> str:
    """Return an insertion of hidden text. It ends in white space, as a link may follow it."""
    return f"{HIDDEN}{text}\t"


def recoding(transfer: str) -> str:
    """Return an insertion that asks for another transfer encoding."""
    return f"{RECODE}{transfer}\t"


def transfer_of(edit: Edit) -> str | None:
    """Return the transfer encoding that the edit asks for, if it is a `recoding`."""
    return edit.new[1:].strip() if edit.new.startswith(RECODE) else None


def as_seen(new: str) -> str:
    return "" if new.startswith((HIDDEN, RECODE)) else _ANY.sub("", new)


def as_html(new: str) -> str:
    """Escape text as HTML, and replace its marks by the markup that they stand for."""
    escaped = html.escape(new, quote=False)
    if new.startswith(HIDDEN):
        return f'<span style="display:none"> {escaped[1:].strip()} </span>'
    return _MARK.sub(lambda m: _MARKUP.get(m[0]) or f"&#{ord(html.unescape(m[1]))};", escaped)


def seen_edits(edits: Edits) -> Edits:
    """Return the edits as a reader sees them, without marks."""
    plain = (Edit(edit.start, edit.end, edit.old, as_seen(edit.new)) for edit in edits)
    return tuple(edit for edit in plain if edit.old != edit.new)


def describe(edits: Edits) -> list[str]:
    """Name the changes in the edits that a reader doesn't see."""
    used = {mark for edit in edits for mark in _ANY.findall(edit.new)}
    recoded = [f"sent as {name}" for name in map(transfer_of, edits) if name]
    return [name for mark, name in _NAMES.items() if mark in used] + recoded
