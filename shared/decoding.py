"""Turn bytes into text and lines. Nothing else in the project works out an encoding.

One call of a detector is not enough: chardet and charset-normalizer overlook a few foreign lines
in an English file, and name a rare encoding for one stray byte.
"""

import codecs
import json

from shared.errors import InputError

WESTERN = "cp1252"
_LATIN_1 = "iso8859-1"
# What spreadsheets and mailers write. Rarer encodings win on too little evidence.
_LEGACY = (
    *(WESTERN, _LATIN_1, "cp1250", "iso8859-2", "cp1251", "koi8-r", "cp866", "cp1253", "cp1254"),
    *("cp1255", "cp1256", "cp1257", "cp874", "cp932", "euc-jp", "gb18030", "big5", "cp949"),
)
# On a few bytes chardet puts a wrong encoding up to 1.4 times above Windows-1252; where another
# one is right, it leads by a factor of 4 or more.
_CLEAR_LEAD = 2
# A lone © or · in English scores below this, in whichever encoding wins; one foreign line, above.
_MIN_CONFIDENCE = 0.1
_EVIDENCE_BYTES = 2**16
_ASCII = bytes(range(128))


def _keep_stray_byte(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    stray = error.object[error.start : error.start + 1]
    return stray.decode(WESTERN, errors="ignore") or stray.decode(_LATIN_1), error.start + 1


KEEP_STRAY_BYTES = "dancin-keep-stray-bytes"
codecs.register_error(KEEP_STRAY_BYTES, _keep_stray_byte)


def decode(data: bytes, name: object, encoding: str | None = None) -> str:
    """Return the text in `data` without a byte-order mark. An error names the file `name`."""
    encoding = encoding or encoding_of(data)
    # In UTF-16 and UTF-32, one stray byte would shift all that follows.
    is_wide = codecs.lookup(encoding).name.startswith(("utf-16", "utf-32"))
    try:
        text = data.decode(encoding, "strict" if is_wide else KEEP_STRAY_BYTES)
    except UnicodeError as error:
        raise InputError(f"{name}: the file is not {encoding} text, or is cut short.") from error
    return text.removeprefix("\ufeff")


def encoding_of(data: bytes) -> str:
    """Return the form of Unicode that `data` is in, or else the encoding that chardet names."""
    form = json.detect_encoding(data)
    if form != "utf-8" or is_utf8(data):
        return form
    import chardet

    evidence = b"\n".join(line for line in data.split(b"\n") if not line.isascii())
    ranking = chardet.detect_all(
        evidence[:_EVIDENCE_BYTES],
        ignore_threshold=True,
        include_encodings=_LEGACY,
        compat_names=False,
    )
    scores = {found["encoding"] or WESTERN: found["confidence"] for found in ranking}
    western = max(scores.get(WESTERN, 0), scores.pop(_LATIN_1, 0))
    scores[WESTERN] = max(_CLEAR_LEAD * western, _MIN_CONFIDENCE)
    return max(scores, key=scores.__getitem__)


def is_utf8(data: bytes) -> bool:
    """Return whether most bytes beyond ASCII are UTF-8, so that a stray byte changes nothing."""
    if data.isascii():
        return True
    strays = len(data) - len(data.decode(errors="ignore").encode())
    return 3 * strays <= len(data.translate(None, _ASCII))


def check_encoding(encoding: str) -> None:
    try:
        b"dancin  ".decode(encoding, "replace")
    except (LookupError, ValueError):
        raise InputError(
            f"--encoding {encoding!r} is not known. Examples: utf-8, cp1252, cp1251, shift_jis."
        ) from None


def unify_line_ends(text: str) -> str:
    """Undo a whole file's Windows or old Mac line ends. In a mix, they belong to the texts."""
    if "\r" not in text:
        return text
    if "\n" not in text:
        return text.replace("\r", "\n")
    return text.replace("\r\n", "\n") if text.count("\r\n") == text.count("\n") else text


def split_lines(text: str) -> list[str]:
    """Split at line feeds only. `str.splitlines` also splits at form feeds and U+2028."""
    return [line.removesuffix("\r") for line in text.split("\n")]
