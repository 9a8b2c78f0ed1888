"""From bytes to text and lines."""

import codecs
import json
import logging

from shared.data.files import File
from shared.errors import InputError

logger = logging.getLogger(__name__)


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    stray = error.object[error.start : error.start + 1]
    return stray.decode("cp1252", errors="ignore") or stray.decode("latin-1"), error.start + 1


WINDOWS_1252 = "dancin-windows-1252"
codecs.register_error(WINDOWS_1252, _as_windows_1252)


def decode(file: File) -> str:
    """UTF-8, UTF-16 or UTF-32, with bytes that are not UTF-8 read as Windows-1252."""
    encoding = json.detect_encoding(file.data)
    try:
        text = file.data.decode(encoding, WINDOWS_1252 if "8" in encoding else "strict")
    except UnicodeDecodeError as error:
        raise InputError(f"{file.name}: the file is not text, or is cut short.") from error
    return _unify_line_ends(text)


def _unify_line_ends(text: str) -> str:
    """Undo a whole file's Windows or old Mac line ends. In a mix, they belong to the texts."""
    if "\r" not in text:
        return text
    if "\n" not in text:
        return text.replace("\r", "\n")
    return text.replace("\r\n", "\n") if text.count("\r\n") == text.count("\n") else text


def without_fence(text: str) -> str:
    """A table copied from a chat or a wiki comes between lines of backticks."""
    if not text.startswith("```") or not (trimmed := text.rstrip()).endswith("\n```"):
        return text
    return trimmed[trimmed.index("\n") : -len("```")]


def split_lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, leaves form feeds and Unicode separators inside their line."""
    return [line.removesuffix("\r") for line in text.split("\n")]
