"""Decode and encode base64 and quoted-printable. Each character stands for one byte."""

import base64
import binascii
import re
from contextlib import suppress

from shared.mail.excerpt import Excerpt

BASE64, QUOTED = "base64", "quoted-printable"
ENCODED_LINE = 76
"""The longest line of base64 or quoted-printable (RFC 2045)."""

_ESCAPE = re.compile(r"=(?:([\dA-Fa-f]{2})|[ \t]*+(?:\r?\n|\Z))")
_TO_ESCAPE = re.compile(r"\r?\n|[^\t -<>-~]")
_BASE64_BLOCK = re.compile(r"\s*+((?:\s*+[A-Za-z\d+/]++(?=[ \t]*+(?:[=\r\n]|\Z)))*+(?:\s*+=)*+)")


def decode_transfer(name: str, raw: str) -> Excerpt:
    """Decode a body. What follows a block of base64, such as a list's footer, is left out."""
    decoded, position = Excerpt(raw), 0
    if name == BASE64 and (block := _BASE64_BLOCK.match(raw)):
        decoded.opening, decoded.closing = span = block.span(1)
        with suppress(ValueError):
            decoded.add(binascii.a2b_base64(block[1] + "==").decode("latin-1"), *span, "locked")
        return decoded
    for match in _ESCAPE.finditer(raw) if name == QUOTED else ():
        decoded.copy(position, match.start())
        decoded.add(chr(int(match[1], 16)) if match[1] else "", *match.span(), "symbol")
        position = match.end()
    decoded.copy(position, len(raw))
    return decoded


def encode_transfer(data: str, name: str, newline: str) -> str:
    """Encode all of `data` in base64 or quoted-printable."""
    if name == QUOTED:
        return fold_quoted(escape_quoted(data, newline), newline)
    return base64.encodebytes(data.encode("latin-1")).decode().rstrip().replace("\n", newline)


def escape_quoted(data: str, newline: str) -> str:
    return _TO_ESCAPE.sub(lambda m: newline if "\n" in m[0] else f"={ord(m[0]):02X}", data)


def fold_quoted(escaped: str, newline: str) -> str:
    """Break long lines, and escape white space at their ends, which a mail server may drop."""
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
