"""Transfer encodings. Each reads a part's bytes, and writes edits of them into the raw part."""

import base64
import binascii
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from attacker.mail.excerpt import Excerpt
from attacker.text.edits import Edit, apply_edits

BASE64, QUOTED = "base64", "quoted-printable"
ENCODED_LINE = 76
"""The longest line of either (RFC 2045)."""

_ESCAPE = re.compile(r"=(?:([\dA-Fa-f]{2})|[ \t]*+(?:\r?\n|\Z))")
_TO_ESCAPE = re.compile(r"\r?\n|[^\t -<>-~]")
_BASE64_BLOCK = re.compile(r"\s*+((?:\s*+[A-Za-z\d+/]++(?=[ \t]*+(?:[=\r\n]|\Z)))*+(?:\s*+=)*+)")


class Transfer:
    """7bit, 8bit and binary, in which the bytes stand as they are."""

    def __init__(self, raw: str, newline: str) -> None:
        self.raw, self.newline = raw, newline
        self.data = raw

    def write(self, edits: Sequence[Edit]) -> list[Edit]:
        return list(edits)


class Base64(Transfer):
    """What follows the encoded block, such as a mailing list's footer, stays."""

    def __init__(self, raw: str, newline: str) -> None:
        super().__init__(raw, newline)
        block = _BASE64_BLOCK.match(raw)
        assert block is not None
        self._span, self.data = block.span(1), ""
        with suppress(ValueError):
            self.data = binascii.a2b_base64(block[1] + "==").decode("latin-1")

    def write(self, edits: Sequence[Edit]) -> list[Edit]:
        start, end = self._span
        new = encode(apply_edits(self.data, edits), BASE64, self.newline)
        return [Edit(start, end, self.raw[start:end], new)]


class QuotedPrintable(Transfer):
    """Only the lines that change are written anew."""

    def __init__(self, raw: str, newline: str) -> None:
        super().__init__(raw, newline)
        self._excerpt, position = Excerpt(raw), 0
        for match in _ESCAPE.finditer(raw):
            self._excerpt.copy(position, match.start())
            self._excerpt.add(chr(int(match[1], 16)) if match[1] else "", *match.span(), "symbol")
            position = match.end()
        self._excerpt.copy(position, len(raw))
        self.data = self._excerpt.text

    def write(self, edits: Sequence[Edit]) -> list[Edit]:
        located, position = [], 0
        for edit in edits:
            # A sender's unescaped "=" would make an escape of the new characters after it.
            stray = self.data.find("=", max(position, edit.start - 2), edit.start)
            start, position = edit.start if stray < 0 else stray, edit.end
            new = _escaped(self.data[start : edit.start] + edit.new, self.newline)
            located += self._excerpt.locate(start, edit.end, new) or []
        changed = []
        for start, end, within in _by_lines(self.raw, located):
            old = self.raw[start:end]
            new = apply_edits(old, (edit.shifted(-start) for edit in within))
            changed.append(Edit(start, end, old, _folded(new, self.newline)))
        return changed


def open_transfer(name: str, raw: str, newline: str) -> Transfer:
    return {BASE64: Base64, QUOTED: QuotedPrintable}.get(name, Transfer)(raw, newline)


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
