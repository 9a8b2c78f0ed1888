"""Mail as a reader sees it: the subject, then the body as plain text."""

import codecs
import email
import email.errors
import email.header
import email.message
import email.policy
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

import webencodings

from shared.data.markup import html_text
from shared.data.text import KEEP_STRAY_BYTES, WESTERN, encoding_of, is_utf8
from shared.errors import InputError

_ENCODED_WORD = re.compile(r"(=\?[^?\s]++\?[bq]\?[^?]*+\?=)", re.IGNORECASE)
# `email` reads a header's parameters in quadratic time. No real one comes near this length.
_MAX_PARAMETERS_LENGTH = 4_000
# Supersets that browsers use, and that `webencodings` does not map to.
_WIDER = {"gbk": "gb18030", "iso2022_jp": "iso2022_jp_ext", "utf-16-le": "utf-16"}


class ReaderView(NamedTuple):
    """What a mail program shows of a mail."""

    subject: str
    body: str

    @property
    def text(self) -> str:
        """The mail's text, as `load_messages` gives it."""
        return "\n".join(filter(None, self))


def read_mail(data: bytes, name: str = "mail", encoding: str | None = None) -> ReaderView:
    """The subject and text of a whole mail. `encoding` is for parts that name no charset."""
    try:
        message = email.message_from_bytes(data, policy=_POLICY)
        charset = next(filter(None, (_charset(part) for part in message.walk())), encoding)
        return ReaderView(header(message, "subject", charset), _body(message, encoding).strip())
    except RecursionError as error:
        raise InputError(f"{name}: the mail's parts are nested too deeply.") from error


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
        decode_charset(b"".join(piece for piece, _ in run), label)
        for label, run in groupby(_pieces(data, charset), key=lambda piece: piece[1])
    )
    return re.sub(r"[\r\n]+", " ", text).strip()


def codec_for(charset: str | None) -> str | None:
    """Python's codec for a charset as mailers mean it: `gb2312` is GBK, Latin-1 is Windows-1252.

    None where the name says nothing: it is missing, unknown, or ASCII.
    """
    if not charset:
        return None
    with suppress(LookupError, ValueError):
        found = webencodings.lookup(charset)
        is_known = found is not None and found.name not in ("replacement", "x-user-defined")
        codec = codecs.lookup(found.codec_info.name if is_known else charset).name
        b"mail".decode(codec, "replace")
        if "ascii" not in charset.lower() and codec not in ("punycode", "unicode-escape"):
            return WESTERN if codec == "iso8859-1" else _WIDER.get(codec, codec)
    return None


def decode_charset(data: bytes, charset: str | None) -> str:
    """Text in the charset that a mail declares, which is often missing or wrong."""
    codec = codec_for(charset)
    if codec is not None:
        with suppress(UnicodeError):
            return data.decode(codec).encode().decode()
        if codec in ("iso2022_jp_ext", "euc_jp") and (data.isascii() or not is_utf8(data)):
            return data.decode(codec, _WINDOWS_JIS)
    if codec in (None, "utf-8") or is_utf8(data):
        codec = encoding_of(data)
    text = data.decode(codec or "utf-8", KEEP_STRAY_BYTES)
    return text.encode(errors="replace").decode()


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


def _charset(part: email.message.Message) -> str | None:
    """A text part's charset, if a header could be written in it too."""
    codec = codec_for(part.get_content_charset())
    return None if codec is None or codec.startswith("utf") else codec


def _body(part: email.message.Message, encoding: str | None) -> str:
    """The text parts in order, with one of each set of alternatives and no attachments."""
    if part.get_content_disposition() == "attachment":
        return ""
    payload = part.get_payload() if part.is_multipart() else part.get_payload(decode=True)
    if isinstance(payload, list):
        children = [child for child in payload if isinstance(child, email.message.Message)]
        if part.get_content_subtype() == "alternative":
            children.sort(key=lambda child: child.get_content_type() != "text/plain")
            return next(filter(str.strip, (_body(child, encoding) for child in children)), "")
        return "\n".join(filter(None, (_body(child, encoding).strip() for child in children)))
    # A multipart whose boundary is missing arrives here whole.
    if not isinstance(payload, bytes) or part.get_content_maintype() not in ("text", "multipart"):
        return ""
    charset = part.get_content_charset()
    text = decode_charset(payload, charset if codec_for(charset) else encoding)
    text = text.replace("\r\n", "\n")
    if part.get_content_subtype() == "html":
        return html_text(text)
    # Without `delsp`, a soft break splits no word. It stays, as stored runs were made with it.
    if [str(part.get_param(name)).lower() for name in ("format", "delsp")] == ["flowed", "yes"]:
        return _unflow(text)
    return text


def _unflow(text: str) -> str:
    """RFC 3676: a line that ends in a space goes on in the next, at the same depth of quoting."""
    pieces: list[str] = []
    open_depth = None
    for line in text.split("\n"):
        depth = len(line) - len(line.lstrip(">"))
        content = line[depth:].removeprefix(" ")
        is_signature = content == "-- "
        # Many mailers leave a space before an empty line, and mean the paragraph to end there.
        if depth != open_depth or is_signature or not content:
            pieces += ["\n", line[: len(line) - len(content)] if depth else ""]
        is_soft = content.endswith(" ") and not is_signature
        pieces.append(content[:-1] if is_soft else content)
        open_depth = depth if is_soft else None
    return "".join(pieces[1:])


def _as_windows_jis(error: UnicodeError) -> tuple[str, int]:
    """Windows adds characters such as ① to JIS, and Python has them only in Shift JIS's order."""
    assert isinstance(error, UnicodeDecodeError)
    with suppress(ValueError):
        row, cell = ((byte & 0x7F) - 0x21 for byte in error.object[error.start : error.start + 2])
        lead, trail = divmod(row * 94 + cell, 188)
        pair = [lead + (0x81 if lead < 0x1F else 0xC1), trail + (0x40 if trail < 0x3F else 0x41)]
        if min(row, cell) >= 0:
            return bytes(pair).decode("cp932"), error.start + 2
    return "\ufffd", error.end


_WINDOWS_JIS = "dancin-windows-jis"
codecs.register_error(_WINDOWS_JIS, _as_windows_jis)
