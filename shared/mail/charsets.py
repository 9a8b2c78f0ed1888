"""Decode a mail's bodies and headers, reading charsets as mail programs mean them."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from functools import lru_cache
from itertools import groupby

import webencodings

from shared.decoding import KEEP_STRAY_BYTES, WESTERN, encoding_of, is_utf8

# Supersets that browsers use, and that `webencodings` does not map to.
_WIDER = {"gbk": "gb18030", "iso2022_jp": "iso2022_jp_ext", "utf-16-le": "utf-16"}
_JIS_CODECS = ("iso2022_jp_ext", "euc_jp")
_KEEP, _KEEP_JIS = "surrogateescape", "dancin-windows-jis"
_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_ENCODED_WORD = re.compile(r"(=\?[^?\s]++\?[bq]\?[^?]*+\?=)", re.IGNORECASE)


@lru_cache
def codec_for(charset: str | None) -> str | None:
    """Return the codec that mailers mean: GBK for `gb2312`, and Windows-1252 for Latin-1.

    Return None if the charset is missing, unknown or ASCII, and so says nothing.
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


def decode_charset(data: bytes, charset: str | None) -> tuple[str, str]:
    """Return the codec that the bytes are really in, and a text that `encode_charset` restores.

    A declared charset is often missing or wrong. Bytes that are not of it become surrogates.
    """
    codec = codec_for(charset)
    is_jis = codec in _JIS_CODECS and data.isascii()
    if not codec or (not (is_jis or _decodes(data, codec)) and (codec == "utf-8" or is_utf8(data))):
        codec = "ascii" if data.isascii() else encoding_of(data)
    with suppress(UnicodeError):
        text = data.decode(codec, _KEEP_JIS if codec in _JIS_CODECS else _KEEP)
        encode_charset(text, codec)
        return codec, text
    return "ascii", data.decode("ascii", _KEEP)


def encode_charset(text: str, codec: str) -> bytes:
    """Turn a text from `decode_charset` into bytes again."""
    if codec not in _JIS_CODECS:
        return text.encode(codec, _KEEP)
    data = bytearray()
    for piece in _WINDOWS_CHARACTER.split(text):
        if (pair := _WINDOWS_PAIRS.get(piece)) is None:
            data += piece.encode(codec, _KEEP)
        else:
            is_euc = codec == "euc_jp"
            data += bytes(byte | 0x80 for byte in pair) if is_euc else b"\x1b$B%s\x1b(B" % pair
    return bytes(data)


def without_stray_bytes(text: str) -> str:
    """Show each stray byte in a text from `decode_charset` as its Windows-1252 character."""
    return _STRAY_BYTE.sub(
        lambda stray: stray[0].encode("ascii", _KEEP).decode("ascii", KEEP_STRAY_BYTES), text
    )


def header(headers: Message, name: str, charset: str | None = None) -> str:
    """Return the first header of that name, decoded, on one line. `charset` is for raw bytes."""
    raw = next((value for key, value in headers.raw_items() if key.lower() == name.lower()), "")
    if not raw:
        return ""
    data = re.sub(r"\r?\n", "", raw).encode("ascii", _KEEP)
    if _decodes(data, "utf-8") and b"\x1b" not in data:
        charset = "utf-8"
    # Neighbours are joined as bytes, since mailers fold a header in the middle of a character.
    text = "".join(
        decode_charset(b"".join(piece for piece, _ in run), label)[1]
        for label, run in groupby(_header_pieces(data, charset), key=lambda piece: piece[1])
    )
    return re.sub(r"[\r\n]+", " ", without_stray_bytes(text)).strip()


def _header_pieces(data: bytes, charset: str | None) -> Iterator[tuple[bytes, str | None]]:
    """Yield runs of bytes with their charsets. White space between encoded words is no text."""
    for index, piece in enumerate(_ENCODED_WORD.split(data.decode("latin-1"))):
        if index % 2:
            try:
                [(word, label)] = decode_header(piece)
            except (HeaderParseError, ValueError):
                word, label = piece.encode("latin-1"), charset
            if isinstance(word, bytes):
                yield word, label and label.partition("*")[0]
        elif piece.strip(" \t"):
            yield piece.encode("latin-1"), charset


def _decodes(data: bytes, codec: str) -> bool:
    with suppress(UnicodeError):
        data.decode(codec)
        return True
    return False


def _windows_character(row: int, cell: int) -> str:
    """Look up a character that Windows adds to JIS, such as ①. Python has it only in cp932."""
    lead, trail = divmod(row * 94 + cell, 188)
    pair = [lead + (0x81 if lead < 0x1F else 0xC1), trail + (0x40 if trail < 0x3F else 0x41)]
    return bytes(pair).decode("cp932", "replace")[0]


def _keep_jis(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    stray = error.object[error.start : error.start + 2]
    if found := _WINDOWS_JIS.get(bytes(byte & 0x7F for byte in stray)):
        return found, error.start + 2
    return ("\ufffd", error.end) if stray[0] < 0x80 else (chr(0xDC00 + stray[0]), error.start + 1)


_WINDOWS_JIS = {
    bytes([0x21 + row, 0x21 + cell]): _windows_character(row, cell)
    for row in (12, 88, 89, 90, 91)
    for cell in range(94)
}
_WINDOWS_PAIRS = {
    c: pair for pair, c in _WINDOWS_JIS.items() if not c.encode("shift_jis", "ignore")
}
_WINDOWS_CHARACTER = re.compile(f"([{''.join(_WINDOWS_PAIRS)}])")
codecs.register_error(_KEEP_JIS, _keep_jis)
