"""A part's bytes, read out of its transfer encoding."""

import binascii
import re
from contextlib import suppress

from shared.mail.excerpt import Excerpt

BASE64, QUOTED = "base64", "quoted-printable"

_ESCAPE = re.compile(r"=(?:([\dA-Fa-f]{2})|[ \t]*+(?:\r?\n|\Z))")
_BASE64_BLOCK = re.compile(r"\s*+((?:\s*+[A-Za-z\d+/]++(?=[ \t]*+(?:[=\r\n]|\Z)))*+(?:\s*+=)*+)")


def decode_transfer(name: str, raw: str) -> Excerpt:
    """What follows a block of base64, such as a mailing list's footer, is left out."""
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
