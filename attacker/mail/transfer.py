"""Edits of a part's bytes, written in its transfer encoding."""

import base64
import re
from collections.abc import Iterator, Sequence

from attacker.mail.excerpt import locate
from attacker.text.edits import Edit, apply_edits
from shared.mail.excerpt import Excerpt
from shared.mail.transfer import BASE64, QUOTED

ENCODED_LINE = 76
"""The longest line of base64 or quoted-printable (RFC 2045)."""

_TO_ESCAPE = re.compile(r"\r?\n|[^\t -<>-~]")


def encode_edits(edits: Sequence[Edit], decoded: Excerpt, name: str, newline: str) -> list[Edit]:
    """Edits of `decoded.text` as edits of the raw part, whose transfer encoding is `name`."""
    if name == BASE64:
        start, end = decoded.opening, decoded.closing
        new = encode(apply_edits(decoded.text, edits), BASE64, newline)
        return [Edit(start, end, decoded.source[start:end], new)]
    return _in_quoted(edits, decoded, newline) if name == QUOTED else list(edits)


def _in_quoted(edits: Sequence[Edit], decoded: Excerpt, newline: str) -> list[Edit]:
    """Only the lines that change are written anew."""
    data, located, position = decoded.text, [], 0
    for edit in edits:
        # A sender's unescaped "=" would make an escape of the new characters after it.
        stray = data.find("=", max(position, edit.start - 2), edit.start)
        start, position = edit.start if stray < 0 else stray, edit.end
        new = _escaped(data[start : edit.start] + edit.new, newline)
        located += locate(decoded, start, edit.end, new) or []
    changed = []
    for start, end, within in _by_lines(decoded.source, located):
        old = decoded.source[start:end]
        new = apply_edits(old, (edit.shifted(-start) for edit in within))
        changed.append(Edit(start, end, old, _folded(new, newline)))
    return changed


def encode(data: str, name: str, newline: str) -> str:
    """All of `data` in base64 or quoted-printable."""
    if name == QUOTED:
        return _folded(_escaped(data, newline), newline)
    return base64.encodebytes(data.encode("latin-1")).decode().rstrip().replace("\n", newline)


def _escaped(data: str, newline: str) -> str:
    return _TO_ESCAPE.sub(lambda m: newline if "\n" in m[0] else f"={ord(m[0]):02X}", data)


def _by_lines(raw: str, edits: Sequence[Edit]) -> Iterator[tuple[int, int, list[Edit]]]:
    """Each stretch of whole lines that edits touch, with those edits."""
    start, end, within = 0, -1, list[Edit]()
    for edit in edits:
        if edit.start > end:
            if within:
                yield start, end, within
            start, within = raw.rfind("\n", 0, edit.start) + 1, []
        if edit.end > end:
            end = found if (found := raw.find("\n", edit.end)) >= 0 else len(raw)
        within.append(edit)
    if within:
        yield start, end, within


def _folded(escaped: str, newline: str) -> str:
    """No line is too long, and none ends in white space, which a mail server may drop."""
    lines = []
    for whole in escaped.split("\n"):
        line, start = whole.removesuffix("\r"), 0
        ending = whole[len(line) :]
        if line.endswith((" ", "\t")) and not line.rstrip(" \t").endswith("="):
            line = f"{line[:-1]}={ord(line[-1]):02X}"
        while len(line) - start > ENCODED_LINE:
            limit = start + ENCODED_LINE - 1
            escape = line.find("=", limit - 2, limit)
            cut = line.rfind(" ", start, limit) + 1 or (limit if escape < 0 else escape)
            lines.append(f"{line[start:cut]}={newline[:-1]}")
            start = cut
        lines.append(line[start:] + ending)
    return "\n".join(lines)
