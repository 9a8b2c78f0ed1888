"""Split a mail into its MIME parts, and choose those that a mail program shows.

The `email` package reads the headers' values, but keeps no offsets, which edits need.
"""

import email.policy
import re
from collections.abc import Iterator, Sequence
from email.message import Message
from typing import Generic, Self, TypeVar

from shared.mail.charsets import codec_for, decode_charset, header
from shared.mail.excerpt import RESERVED, read_html, read_plain
from shared.mail.transfer import decode_transfer

# Real mail stays far below these limits. They keep the time linear.
MAX_NESTING, MAX_ALTERNATIVES, MAX_PARAMETERS_LENGTH = 20, 8, 4_000
FEW_WORDS = 10
"""An alternative with fewer words is a picture or a stub, and gives way to a longer one."""
NOT_IN_SUBJECT = re.compile(rf"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff{RESERVED}]")
_HEAD = re.compile(r"((?:(?:From |[!-9;-~]*+:|[\t ])[^\n]*+(?:\n|\Z))*+)(?:\r?\n)?")
_UUENCODE = ("x-uuencode", "uuencode", "uue", "x-uue")


class _Policy(email.policy.Compat32):
    """Leaves values unparsed and cuts them short, since parsing them is quadratic in `email`."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        return value[:MAX_PARAMETERS_LENGTH].encode("ascii", "replace").decode()


_POLICY = _Policy()


class Part:
    """A mail, or one of its MIME parts: the headers and the body in `raw[start:end]`.

    `encoding` is for text that names no charset. `boundaries` are those of the multiparts around.
    Only the parts that `alternatives` returns are decoded, and have a `source` and a `text`.
    """

    def __init__(
        self,
        raw: str,
        encoding: str | None = None,
        span: tuple[int, int] | None = None,
        boundaries: tuple[str, ...] = (),
        default_type: str = "text/plain",
    ) -> None:
        self.raw, self.encoding, self.boundaries = raw, encoding, boundaries
        self.start, self.end = span or (0, len(raw))
        head = _HEAD.match(raw, self.start, self.end)
        assert head is not None
        self.headers_end, self.body_start = head.end(1), head.end()
        self.headers: Message = email.message_from_bytes(head[1].encode("latin-1"), policy=_POLICY)
        self.headers.set_default_type(default_type)
        self.type = self.headers.get_content_type()
        self.is_html = self.type == "text/html"
        self.transfer = str(self.headers.get("content-transfer-encoding", "")).strip().lower()

    def value_span(self, name: str) -> tuple[int, int] | None:
        """Return where the value of the first header of that name stands, with its folded lines."""
        pattern = re.compile(rf"(?im)^{name}:[ \t]*+([^\r\n]*+(?:\r?\n[ \t][^\r\n]*+)*+)")
        match = pattern.search(self.raw, self.start, self.headers_end)
        return match.span(1) if match else None

    def alternatives(self, depth: int = 0) -> list[list[Self]]:
        """Return the ways to show this part, each as its text parts. Most readers get the first."""
        if depth > MAX_NESTING or self._is_attachment():
            return []
        children = self._children()
        # Mail programs show a multipart as text if its boundary is missing.
        is_text = self.type.startswith(("text/", "multipart/")) and not children
        has_body = self.headers_end < self.end  # Else added text would be taken for a header.
        if is_text and has_body and self.transfer not in _UUENCODE:
            self._decode()
            return [[self]]
        is_choice = self.type == "multipart/alternative"
        if is_choice:  # Other text, such as a calendar entry, is for special programs.
            children = [c for c in children if not re.match("text/(?!(plain|html)$)", c.type)]
        found = [ways for child in children if (ways := child.alternatives(depth + 1))]
        if is_choice:
            # The sender's favourite comes last (RFC 2046).
            ways = [way for each in reversed(found) for way in each]
            return sorted(ways, key=_word_count, reverse=True)[:MAX_ALTERNATIVES]
        count = max(map(len, found), default=0)
        return [[p for each in found for p in each[min(n, len(each) - 1)]] for n in range(count)]

    def _decode(self) -> None:
        """Read the body's bytes (`decoded`), its characters (`source`) and its visible `text`."""
        self.decoded = decode_transfer(self.transfer, self.raw[self.body_start : self.end])
        self.charset = self.headers.get_content_charset()
        charset = self.charset if codec_for(self.charset) else self.encoding
        self.codec, self.source = decode_charset(self.decoded.text.encode("latin-1"), charset)
        self.is_flowed = str(self.headers.get_param("format")).lower() == "flowed"
        self.deletes_space = (
            self.is_flowed and str(self.headers.get_param("delsp")).lower() == "yes"
        )
        self.excerpt = (
            read_html(self.source)
            if self.is_html
            else read_plain(self.source, flowed=self.is_flowed, deletes_space=self.deletes_space)
        )
        self.text = self.excerpt.text

    def _is_attachment(self) -> bool:
        if disposition := self.headers.get_content_disposition():
            return disposition == "attachment"
        return bool(self.boundaries) and self.headers.get_filename() is not None

    def _children(self) -> list[Self]:
        """Return the parts of a multipart, or the mail that this part forwards."""
        if self.type in ("message/rfc822", "message/global", "message/news"):
            body = (self.body_start, self.end)
            return [type(self)(self.raw, self.encoding, body, self.boundaries)]
        if not self.type.startswith("multipart/") or not (boundary := self.headers.get_boundary()):
            return []
        around = (*self.boundaries, boundary)
        default = "message/rfc822" if self.type == "multipart/digest" else "text/plain"
        spans = self._between(boundary)
        return [type(self)(self.raw, self.encoding, span, around, default) for span in spans]

    def _between(self, boundary: str) -> Iterator[tuple[int, int]]:
        """Yield the spans between boundaries. The closing boundary may be missing."""
        pattern = re.compile(rf"\n--{re.escape(boundary)}(--)?[ \t]*+\r?(?=\n|\Z)")
        start = None
        for match in pattern.finditer(self.raw, max(0, self.body_start - 1), self.end):
            if start is not None:
                # The line break before a boundary belongs to the boundary.
                yield start, max(start, match.start() - (self.raw[match.start() - 1] == "\r"))
            if match[1]:
                return
            start = min(match.end() + 1, self.end)
        if start is not None:
            yield start, self.end


P = TypeVar("P", bound=Part)


class ReaderView(Generic[P]):
    """What a mail program shows of a mail. `text` is the subject, and the body on the next line."""

    def __init__(self, root: P) -> None:
        self.root, self.raw = root, root.raw
        ways = root.alternatives() or [[]]
        self.bodies = [[part for part in way if part.text] or way[:1] for way in ways]
        """The ways to show the body, each as its text parts. The first is the one in `text`."""
        charsets = (part.charset for part in self.bodies[0])
        legacy = (name for name in charsets if not (codec_for(name) or "utf").startswith("utf"))
        self.charset = next(legacy, root.encoding)
        """The body's charset, in which a sender may have written the subject unencoded."""
        self.subject_span = root.value_span("subject")
        subject = header(root.headers, "subject", self.charset) if self.subject_span else ""
        self.subject = NOT_IN_SUBJECT.sub(" ", subject).strip()
        lines = [self.subject] * bool(self.subject) + [part.text for part in self.bodies[0]]
        self.text = "\n".join(lines)


def _word_count(parts: Sequence[Part]) -> int:
    """Count the words in the parts, up to `FEW_WORDS`."""
    return min(FEW_WORDS, sum(len(part.text.split(maxsplit=FEW_WORDS)) for part in parts))
