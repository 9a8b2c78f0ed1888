"""A mail's headers as text."""

import email
import email.errors
import email.header
import email.message
import email.policy
import re
from collections.abc import Iterator
from itertools import groupby

from shared.mail.charsets import decode_charset, without_stray_bytes

_ENCODED_WORD = re.compile(r"(=\?[^?\s]++\?[bq]\?[^?]*+\?=)", re.IGNORECASE)
# `email` reads a header's parameters in quadratic time. No real one comes near this length.
_MAX_PARAMETERS_LENGTH = 4_000


def read_headers(data: bytes) -> email.message.Message:
    """A mail's headers, without the cost of its body."""
    end = re.search(rb"\n\r?\n", data)
    head = data[: end.start() + 1] if end else data
    return email.message_from_bytes(head, policy=_POLICY)


def header(message: email.message.Message, name: str, charset: str | None = None) -> str:
    """The first header of that name, decoded, on one line. `charset` is for unencoded bytes."""
    raw = next((value for key, value in message.raw_items() if key.lower() == name.lower()), "")
    data = re.sub(r"\r?\n", "", raw).encode("ascii", "surrogateescape")
    if data.decode(errors="ignore").encode() == data and b"\x1b" not in data:
        charset = "utf-8"
    # Neighbours are joined as bytes, since mailers fold a header in the middle of a character.
    text = "".join(
        decode_charset(b"".join(piece for piece, _ in run), label)[1]
        for label, run in groupby(_pieces(data, charset), key=lambda piece: piece[1])
    )
    return re.sub(r"[\r\n]+", " ", without_stray_bytes(text)).strip()


class _Policy(email.policy.Compat32):
    """The default policy parses every header that it is asked for, in quadratic memory."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        return value[:_MAX_PARAMETERS_LENGTH].encode("ascii", "replace").decode()


_POLICY = _Policy()


def _pieces(data: bytes, charset: str | None) -> Iterator[tuple[bytes, str | None]]:
    """A header's runs of bytes, each with its charset. Space between encoded words is no text."""
    pieces = _ENCODED_WORD.split(data.decode("latin-1"))
    for index, piece in enumerate(pieces):
        if index % 2:
            try:
                [(word, label)] = email.header.decode_header(piece)
            except (email.errors.HeaderParseError, ValueError):
                word, label = piece.encode("latin-1"), charset
            if isinstance(word, bytes):
                yield word, label and label.partition("*")[0]
        elif piece.strip(" \t"):
            yield piece.encode("latin-1"), charset
