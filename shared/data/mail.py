"""Mail as a reader sees it: the subject, then the body as plain text."""

import email
import email.message
import email.policy
import re
from html.parser import HTMLParser
from pathlib import PurePosixPath

from shared.data.text import WINDOWS_1252
from shared.errors import InputError

_HEADER_BLOCK = re.compile(rb"(?:[!-9;-~]+:.*\n(?:[ \t]+\S.*\n)*+)++(?:\r?\n|\Z)")
_USUAL_HEADER = re.compile(
    rb"^(?:from|to|subject|date|received|message-id|mime-version|content-type|return-path):",
    re.IGNORECASE | re.MULTILINE,
)
# An envelope line, told from a sentence that starts with "From" by the header below it.
_ENVELOPE = re.compile(rb"^From \S+ .*\d\d:\d\d.*\n(?=[!-9;-~]+:|\r?\n)", re.MULTILINE)
_FIRST_ENVELOPE = re.compile(rb"\s*From \S.*\n(?=[!-9;-~]+:)")
_LOOSE_ENVELOPE = re.compile(rb"(?:\A|(?<=\n\n)|(?<=\n\r\n))From \S.*\n(?=[!-9;-~]+:)")
_QUOTED_FROM = re.compile(rb"^>(>*From )", re.MULTILINE)


def is_mail(data: bytes) -> bool:
    block = _HEADER_BLOCK.match(data)
    return block is not None and len(set(_USUAL_HEADER.findall(block[0].lower()))) >= 2


def in_maildir(path: PurePosixPath) -> bool:
    return path.parent.name in ("cur", "new", "tmp") and path.suffix not in (".txt", ".csv")


def is_mbox(data: bytes) -> bool:
    return bool(_ENVELOPE.match(data) or _FIRST_ENVELOPE.match(data))


def split_mbox(data: bytes) -> list[bytes]:
    """The standard `mailbox` module reads only from disk, and splits at any "From "."""
    data = data.lstrip()
    envelope = _ENVELOPE if _ENVELOPE.match(data) else _LOOSE_ENVELOPE
    return [_QUOTED_FROM.sub(rb"\1", mail) for mail in envelope.split(data)[1:]]


def mail_text(data: bytes, name: str) -> str:
    try:
        message = email.message_from_bytes(data)
        parts = [_subject(message), _body(message).strip()]
    except RecursionError as error:
        raise InputError(f"{name}: the mail's parts are nested too deeply.") from error
    return "\n".join(filter(None, parts))


def _subject(message: email.message.Message) -> str:
    raw = next((value for key, value in message.raw_items() if key.lower() == "subject"), "")
    unfolded = re.sub(r"\r?\n", "", _decode(raw.encode("ascii", "surrogateescape"), None))
    subject = str(email.policy.default.header_factory("subject", unfolded))
    return re.sub(r"[\r\n]+", " ", subject).strip()


def _body(part: email.message.Message) -> str:
    """The text parts in order, with one of each set of alternatives and no attachments."""
    if part.get_content_disposition() == "attachment":
        return ""
    payload = part.get_payload() if part.is_multipart() else part.get_payload(decode=True)
    if isinstance(payload, list):
        children = [child for child in payload if isinstance(child, email.message.Message)]
        if part.get_content_subtype() == "alternative":
            children.sort(key=lambda child: child.get_content_type() != "text/plain")
            return next(filter(str.strip, map(_body, children)), "")
        return "\n".join(filter(None, (_body(child).strip() for child in children)))
    # A multipart whose boundary is missing arrives here whole.
    if not isinstance(payload, bytes) or part.get_content_maintype() not in ("text", "multipart"):
        return ""
    text = _decode(payload, part.get_content_charset()).replace("\r\n", "\n")
    return html_text(text) if part.get_content_subtype() == "html" else text


def _decode(data: bytes, charset: str | None) -> str:
    """Mail often names no charset, an unknown one, or Latin-1 for Windows-1252."""
    if charset in ("iso-8859-1", "latin1", "latin-1"):
        charset = "cp1252"
    try:
        return data.decode(charset or "utf-8").encode().decode()
    except (LookupError, ValueError):
        return data.decode("utf-8", WINDOWS_1252)


def html_text(html: str) -> str:
    """The words that a browser shows, a line for each block."""
    parser = _TextParser()
    # Outlook's "<![if ...]>" and its misspellings stop the parser in some Python versions.
    parser.feed(re.sub(r"<!\[[^<>]*>?", "", html))
    parser.close()
    lines = (" ".join(line.split()) for line in "".join(parser.pieces).split("\n"))
    return "\n".join(filter(None, lines))


class _TextParser(HTMLParser):
    _UNSEEN = frozenset({"script", "style", "title"})
    _BLOCKS = re.compile(r"br|p|div|h[1-6r]|li|[oud]l|d[dt]|tr|table|blockquote|pre|center|section")

    def __init__(self) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self._is_unseen = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)
        self._is_unseen = tag in self._UNSEEN

    def handle_endtag(self, tag: str) -> None:
        self._is_unseen = False
        if self._BLOCKS.fullmatch(tag):
            self.pieces.append("\n")
        elif tag in ("td", "th"):
            self.pieces.append(" ")

    def handle_data(self, data: str) -> None:
        if not self._is_unseen:
            self.pieces.append(data.replace("\n", " "))
