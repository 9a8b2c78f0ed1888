"""A mail as a reader sees it: the subject, then the text parts that are shown."""

import re
from collections.abc import Sequence

from shared.mail.charsets import codec_for, decode_charset
from shared.mail.headers import header
from shared.mail.markup import RESERVED, read_html, read_plain
from shared.mail.structure import Entity
from shared.mail.transfer import decode_transfer

MOST_NESTING = 20
MOST_ALTERNATIVES = 8
"""Real mail stays far below both. They keep the time linear."""
FEW_WORDS = 10
"""An alternative with fewer is a picture or a stub, and one with more words stands for the mail."""
NOT_IN_SUBJECT = re.compile(rf"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff{RESERVED}]")


class TextPart:
    """One text part, read through its transfer encoding, its charset and its markup."""

    def __init__(self, entity: Entity, encoding: str | None) -> None:
        self.entity, headers = entity, entity.headers
        self.decoded = decode_transfer(entity.transfer, entity.raw[entity.body_start : entity.end])
        self.charset = headers.get_content_charset()
        charset = self.charset if codec_for(self.charset) else encoding
        self.codec, source = decode_charset(self.decoded.text.encode("latin-1"), charset)
        self.is_html = headers.get_content_type() == "text/html"
        self.is_flowed = str(headers.get_param("format")).lower() == "flowed"
        self.deletes_space = self.is_flowed and str(headers.get_param("delsp")).lower() == "yes"
        self.excerpt = (
            read_html(source)
            if self.is_html
            else read_plain(source, flowed=self.is_flowed, deletes_space=self.deletes_space)
        )
        self.text = self.excerpt.text


class ReaderView:
    """What a mail program shows of a mail.

    Each character of `raw` stands for the byte of the same number. `encoding` is for parts that
    name no charset.
    """

    def __init__(self, raw: str, encoding: str | None = None) -> None:
        self.root = Entity(raw, 0, len(raw))
        ways = _alternatives(self.root, encoding) or [[]]
        self.bodies = [[part for part in way if part.text] or way[:1] for way in ways]
        """The ways to show the body, each as its text parts. The first is the one in `text`."""
        charsets = (part.charset for part in self.bodies[0])
        legacy = (name for name in charsets if not (codec_for(name) or "utf").startswith("utf"))
        self.charset = next(legacy, encoding)
        """The body's charset, in which a sender may have written the subject unencoded."""
        self.subject_span = self.root.value_span("subject")
        subject = header(self.root.headers, "subject", self.charset) if self.subject_span else ""
        self.subject = NOT_IN_SUBJECT.sub(" ", subject).strip()
        lines = [self.subject] * bool(self.subject) + [part.text for part in self.bodies[0]]
        self.text = "\n".join(lines)


def _alternatives(entity: Entity, encoding: str | None, depth: int = 0) -> list[list[TextPart]]:
    """The ways to show an entity, each as its text parts. The first is what most readers get."""
    if depth > MOST_NESTING or entity.is_attachment:
        return []
    if entity.is_text:
        return [[TextPart(entity, encoding)]]
    is_choice = entity.headers.get_content_type() == "multipart/alternative"
    children = [child for child in entity.children if not (is_choice and _is_other_text(child))]
    found = [each for child in children if (each := _alternatives(child, encoding, depth + 1))]
    if is_choice:
        # The sender's favourite comes last (RFC 2046).
        ways = [way for each in reversed(found) for way in each]
        return sorted(ways, key=_substance, reverse=True)[:MOST_ALTERNATIVES]
    count = max(map(len, found), default=0)
    return [[p for each in found for p in each[min(n, len(each) - 1)]] for n in range(count)]


def _is_other_text(entity: Entity) -> bool:
    """Whether it is a form of the mail for special programs, such as a calendar entry."""
    kind, _, subtype = entity.headers.get_content_type().partition("/")
    return kind == "text" and subtype not in ("plain", "html")


def _substance(parts: Sequence[TextPart]) -> int:
    return min(FEW_WORDS, sum(len(part.text.split(maxsplit=FEW_WORDS)) for part in parts))
