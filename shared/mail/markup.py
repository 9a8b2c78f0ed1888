"""What a reader sees of plain text and of HTML, with each character's place in the source.

HTML parsers build a tree and forget those places, so the markup is scanned here, in one pass.
"""

import html
import re

from shared.mail.charsets import without_stray_bytes
from shared.mail.excerpt import Excerpt, Kind

RESERVED = "".join(map(chr, range(0xFDD0, 0xFDD5)))
"""Unicode noncharacters with which edits ask for markup. In a mail they are read as U+FFFD."""
_ODD = f"[\udc80-\udcff{RESERVED}]"
"""A byte that is not of the charset, or a character that would be taken for a mark."""
_PLAIN = re.compile(rf"(?P<odd>{_ODD})|\r\n")
_FLOWED = re.compile(rf"(?P<odd>{_ODD})|(?<!^--)(?P<soft> \r?\n)(?![>\r\n])|\r\n", re.MULTILINE)
# With `delsp` a break may split a word, so the next line's quote marks and stuffed space go too.
_SPLIT = re.compile(
    rf"(?P<odd>{_ODD})|(?<!^--)(?P<soft> \r?\n(?P<quotes>>*+) ?+)(?![\r\n]|-- \r?\n)|\r\n",
    re.MULTILINE,
)

_ATTRIBUTES = r"""(?:[^>=]++|=\s*+(?:"[^"]*+"?|'[^']*+'?)?)*+"""
_NOT_TEXT = "script|style|title|template|textarea|xmp"
_LETTERS = rf"[^<&\s\udc80-\udcff{RESERVED}]++"
_HTML = re.compile(
    rf"(?P<text>{_LETTERS}(?: {_LETTERS})*+)|(?P<space>\s++)|(?P<odd>{_ODD})"
    rf"|<!--(?:-?>|.*?(?:--!?>|\Z))|<(?P<raw>{_NOT_TEXT})\b.*?(?:</(?P=raw)[^>]*+>?|\Z)"
    rf"|<(?P<closes>/?)(?P<tag>[a-z][^\s/>]*+)(?P<attributes>{_ATTRIBUTES})>?|<[!?/][^>]*+>?"
    r"|(?P<entity>&#?[a-z\d]{0,32}+;?)|(?P<stray><\s?)",
    re.IGNORECASE | re.DOTALL,
)
_BLOCK = re.compile(
    r"br|p|div|h[1-6r]|li|[oud]l|d[dt]|t[rdh]|table|blockquote|pre|center|section|option"
)
_VOID = re.compile(r"area|base|br|col|embed|hr|img|input|link|meta|source|track|wbr")
_HIDING = re.compile(r"display\s*+:\s*+none|visibility\s*+:\s*+hidden|\shidden/?$", re.IGNORECASE)


def read_plain(source: str, *, flowed: bool = False, deletes_space: bool = False) -> Excerpt:
    """In `flowed` text (RFC 3676), a line that ends in a space goes on in the next."""
    excerpt, end = Excerpt(source), len(source.rstrip())
    position = min(end, len(source) - len(source.lstrip()))
    pattern = _SPLIT if deletes_space else _FLOWED if flowed else _PLAIN
    for match in pattern.finditer(source, position, end):
        excerpt.copy(position, match.start())
        position = match.end()
        if match.lastgroup != "soft":
            excerpt.add(_shown(match[0]) if match["odd"] else "\n", *match.span(), "symbol")
        elif not deletes_space:
            excerpt.add(" ", *match.span(), "symbol")
        elif _depth(source, match.start()) != len(match["quotes"]):
            position = match.start("quotes")
            excerpt.add("\n", match.start(), position, "symbol")
    excerpt.copy(position, end)
    return excerpt


def read_html(source: str) -> Excerpt:
    """A line for each block. Scripts, styles, comments and hidden elements are left out."""
    scan = _Scan(source, obeys_hiding=True)
    # Where an element ends that is never closed, only a browser can say.
    return (_Scan(source, obeys_hiding=False) if scan.hidden_depth else scan).excerpt


def _depth(source: str, at: int) -> int:
    """How many times the line that ends at `at` is quoted."""
    line = source[source.rfind("\n", 0, at) + 1 : at]
    return len(line) - len(line.lstrip(">"))


def _shown(odd: str) -> str:
    return "\ufffd" if odd in RESERVED else without_stray_bytes(odd)


class _Scan:
    def __init__(self, source: str, obeys_hiding: bool) -> None:
        self.excerpt, self._obeys_hiding = Excerpt(source), obeys_hiding
        self._hidden_tag, self.hidden_depth = "", 0
        self._gap: tuple[str, int, int, Kind] | None = None
        self._link: int | None = None
        """Where the link opens that the scan is in."""
        for match in _HTML.finditer(source):
            if match["tag"]:
                self._tag(match)
            elif match.lastgroup not in (None, "raw") and not self.hidden_depth:
                self._content(match)

    def _tag(self, match: re.Match[str]) -> None:
        name, closes, excerpt = match["tag"].lower(), bool(match["closes"]), self.excerpt
        if self.hidden_depth:
            self.hidden_depth += (name == self._hidden_tag) * (-1 if closes else 1)
        elif self._obeys_hiding and _HIDING.search(match["attributes"]):
            self._hidden_tag, self.hidden_depth = name, int(not _VOID.fullmatch(name))
        elif _BLOCK.fullmatch(name):
            self._gap = "\n", match.start(), match.start(), "locked"
        elif name == "a":
            # Text that is added at either end must not become a part of a link.
            if closes and self._link is not None and excerpt.closing > self._link:
                excerpt.closing = match.end()
            self._link = None if closes else match.start()
        elif name == "body" and not closes and not excerpt:
            excerpt.opening = excerpt.closing = match.end()

    def _content(self, match: re.Match[str]) -> None:
        text, kind = match[0], match.lastgroup
        if kind == "entity":
            text = html.unescape(text)
        if text.isspace():
            # Of several spaces that show as one, none can be taken away.
            gap = self._gap
            self._gap = (*gap[:3], "locked") if gap else (" ", *match.span(), "symbol")
            return
        excerpt = self.excerpt
        is_first = not excerpt.runs
        if self._gap and not is_first:
            excerpt.add(*self._gap)
        self._gap = None
        if kind == "text":
            excerpt.copy(*match.span())
        elif kind == "odd" or text[0] in RESERVED:
            excerpt.add(_shown(text[0]), *match.span(), "symbol")
        else:
            # An edit within a stray "<" or "&" and what follows could make markup of it.
            is_symbol = kind == "entity" and len(text) == 1
            excerpt.add(text.replace("\r", " "), *match.span(), "symbol" if is_symbol else "locked")
        if is_first and self._link is not None:
            excerpt.opening = self._link
