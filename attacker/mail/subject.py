"""A mail's subject, read as text and written as a header."""

import re
from contextlib import suppress
from email.header import Header

from attacker.mail import marks
from attacker.mail.structure import Entity
from attacker.text.edits import Edit
from shared.data.mail import header, read_headers

_ENCODED_IN = re.compile(r"=\?([\w.:-]{1,40})(?:\*[\w-]{1,40})?\?[bq]\?", re.IGNORECASE)
_UNFIT = re.compile(rf"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff{marks.ALL}]")
_LONG_LINE = re.compile(r"(?=.{70})(.{0,68}\S)(?= +\S)")
_LONG_WORD = re.compile(r"(?<!\S)\S{900}|(?<!\s)\s{900}")
"""It would not fit on one line of a header."""


class Subject:
    def __init__(self, mail: Entity, charset: str | None, newline: str) -> None:
        """`charset` is the body's, in which a sender may have written the subject unencoded."""
        self._raw, self._newline, self._span = mail.raw, newline, mail.value_span("subject")
        text = header(mail.headers, "subject", charset) if self._span else ""
        self.text = _UNFIT.sub(" ", text).strip()
        self._charset = charset

    def holds(self, edit: Edit) -> bool:
        return not _UNFIT.search(edit.new)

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
