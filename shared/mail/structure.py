"""Where a mail's headers and parts lie. `email` reads their values, but keeps no offsets."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from email.message import Message
from functools import cached_property

from shared.mail.headers import read_headers

_HEADER_LINES = re.compile(r"(?:(?:From |[!-9;-~]*+:|[\t ])[^\n]*+(?:\n|\Z))*+")
_BLANK_LINE = re.compile(r"(?:\r?\n)?")
_NOT_TEXT = ("x-uuencode", "uuencode", "uue", "x-uue")


@dataclass(frozen=True)
class Entity:
    """The headers and the body of a mail, or of one of its parts: `raw[start:end]`."""

    raw: str
    start: int
    end: int
    boundaries: tuple[str, ...] = ()
    """Of the multiparts around it."""
    default_type: str = "text/plain"

    @cached_property
    def headers_end(self) -> int:
        return _end_of(_HEADER_LINES, self.raw, self.start, self.end)

    @cached_property
    def body_start(self) -> int:
        return _end_of(_BLANK_LINE, self.raw, self.headers_end, self.end)

    @cached_property
    def headers(self) -> Message:
        headers = read_headers(self.raw[self.start : self.headers_end].encode("latin-1"))
        headers.set_default_type(self.default_type)
        return headers

    @property
    def transfer(self) -> str:
        return str(self.headers.get("content-transfer-encoding", "")).strip().lower()

    @property
    def is_attachment(self) -> bool:
        if disposition := self.headers.get_content_disposition():
            return disposition == "attachment"
        return bool(self.boundaries) and self.headers.get_filename() is not None

    @property
    def is_text(self) -> bool:
        """So is a multipart whose boundary is missing: mail programs show it as it is."""
        kind = self.headers.get_content_maintype()
        is_shown = kind == "text" or (kind == "multipart" and not self.children)
        has_body = self.headers_end < self.end  # Else added text would be taken for a header.
        return is_shown and has_body and self.transfer not in _NOT_TEXT

    def value_span(self, name: str) -> tuple[int, int] | None:
        """Where the value of the first header of that name stands, with its folded lines."""
        pattern = re.compile(rf"(?im)^{name}:[ \t]*+([^\r\n]*+(?:\r?\n[ \t][^\r\n]*+)*+)")
        match = pattern.search(self.raw, self.start, self.headers_end)
        return match.span(1) if match else None

    @cached_property
    def children(self) -> list["Entity"]:
        """The parts of a multipart, or the mail that this part forwards."""
        if self.headers.get_content_type() in ("message/rfc822", "message/global", "message/news"):
            return [Entity(self.raw, self.body_start, self.end, self.boundaries)]
        boundary = self.headers.get_boundary()
        if self.headers.get_content_maintype() != "multipart" or not boundary:
            return []
        around = (*self.boundaries, boundary)
        is_digest = self.headers.get_content_subtype() == "digest"
        default = "message/rfc822" if is_digest else "text/plain"
        return [Entity(self.raw, *span, around, default) for span in self._between(boundary)]

    def _between(self, boundary: str) -> Iterator[tuple[int, int]]:
        """The line break before a boundary belongs to it. The closing one may be missing."""
        pattern = re.compile(rf"\n--{re.escape(boundary)}(--)?[ \t]*+\r?(?=\n|\Z)")
        start = None
        for match in pattern.finditer(self.raw, max(0, self.body_start - 1), self.end):
            if start is not None:
                yield start, max(start, match.start() - (self.raw[match.start() - 1] == "\r"))
            if match[1]:
                return
            start = min(match.end() + 1, self.end)
        if start is not None:
            yield start, self.end


def _end_of(pattern: re.Pattern[str], raw: str, start: int, end: int) -> int:
    match = pattern.match(raw, start, end)
    assert match is not None
    return match.end()
