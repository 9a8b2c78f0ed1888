"""A mail's subject, written as a header."""

import re
from contextlib import suppress
from email.header import Header

from attacker.text.edits import Edit
from shared.mail.headers import header, read_headers
from shared.mail.view import NOT_IN_SUBJECT, ReaderView

_ENCODED_IN = re.compile(r"=\?([\w.:-]{1,40})(?:\*[\w-]{1,40})?\?[bq]\?", re.IGNORECASE)
_LONG_LINE = re.compile(r"(?=.{70})(.{0,68}\S)(?= +\S)")
_LONG_WORD = re.compile(r"(?<!\S)\S{900}|(?<!\s)\s{900}")
"""It would not fit on one line of a header."""


class Subject:
    def __init__(self, view: ReaderView, newline: str) -> None:
        self.text, self._charset, self._newline = view.subject, view.charset, newline
        self._raw, self._span = view.root.raw, view.subject_span

    def holds(self, edit: Edit) -> bool:
        return not NOT_IN_SUBJECT.search(edit.new)

    def write(self, text: str) -> Edit:
        """Plain if it was and can be, else in its own charset, else in UTF-8."""
        assert self._span is not None
        old = self._raw[slice(*self._span)]
        encoded = _ENCODED_IN.search(old)
        if not encoded and text.isascii() and "=?" not in text and not _LONG_WORD.search(text):
            new = _LONG_LINE.sub(rf"\1{self._newline}", text)
        else:
            own = encoded[1] if encoded else self._charset
            new = self._encoded(text, own or "utf-8") or self._encoded(text, "utf-8") or ""
        return Edit(*self._span, old, new)

    def _encoded(self, text: str, charset: str) -> str | None:
        with suppress(LookupError, ValueError):
            text.encode(charset)
            value = Header(text, charset, 76, "Subject").encode(linesep=self._newline)
            read = header(read_headers(f"Subject: {value}\n\n".encode()), "subject")
            if charset == "utf-8" or (_ENCODED_IN.search(value) and read == text.strip()):
                return value
        return None
