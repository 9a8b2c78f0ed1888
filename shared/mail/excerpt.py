"""Read the visible text out of plain text and HTML, keeping each character's place in the source.

HTML parsers build a tree and forget those places, so the markup is scanned here, in one pass.
"""

import html
import re
from bisect import bisect_right
from functools import cached_property
from typing import Literal

from shared.mail.charsets import without_stray_bytes

Kind = Literal["literal", "symbol", "locked"]
"""A run is copied from the source, is one character for a stretch of it, or can't be edited."""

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


class Excerpt:
    """A text that is read out of `source` in runs, each of which knows its place in the source.

    What lies between the runs, such as a tag or a soft line break, survives every edit.
    """

    def __init__(self, source: str) -> None:
        self.source = source
        self.opening = self.closing = 0
        """Where an insertion before, or after, the whole text goes in the source."""
        self.runs: list[tuple[str, int, int, Kind]] = []
        """Each run's text, and its start and end in the source."""
        self._offsets = [0]

    @cached_property
    def text(self) -> str:
        """The whole text. It is computed once, so ask for it only after the last `add`."""
        return "".join(run[0] for run in self.runs)

    def add(self, text: str, start: int, end: int, kind: Kind) -> None:
        if text:
            self.opening, self.closing = self.opening if self.runs else start, end
            self.runs.append((text, start, end, kind))
            self._offsets.append(self._offsets[-1] + len(text))

    def copy(self, start: int, end: int) -> None:
        self.add(self.source[start:end], start, end, "literal")

    def locate(self, start: int, end: int) -> list[tuple[int, int]] | None:
        """Return the spans of the source behind `text[start:end]`, or None if one is locked."""
        if start == end and start in (0, self._offsets[-1]):
            return [(self.closing, self.closing) if start else (self.opening, self.opening)]
        spans, index = [], bisect_right(self._offsets, start) - 1
        if start == end == self._offsets[index]:
            # Between two runs, an insertion stays with the word that it touches.
            before, _, before_end, _ = self.runs[index - 1]
            at = self.runs[index][1] if before[-1].isspace() else before_end
            return [(at, at)]
        while self._offsets[index] < end:
            _, first, last, kind = self.runs[index]
            if kind == "locked":
                return None
            if kind == "literal":
                shift = first - self._offsets[index]
                first, last = max(first, start + shift), min(last, end + shift)
            spans.append((first, last))
            index += 1
        return spans


def read_plain(source: str, *, flowed: bool = False, deletes_space: bool = False) -> Excerpt:
    """Read plain text. If it is `flowed` (RFC 3676), a line that ends in a space goes on."""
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
        elif _quote_depth(source, match.start()) != len(match["quotes"]):
            position = match.start("quotes")
            excerpt.add("\n", match.start(), position, "symbol")
    excerpt.copy(position, end)
    return excerpt


def read_html(source: str) -> Excerpt:
    """Read HTML as a line for each block, without scripts, styles, comments and hidden elements."""
    scan = _Scan(source, obeys_hiding=True)
    # Only a browser can say where a hidden element ends that is never closed, so it is shown.
    return (_Scan(source, obeys_hiding=False) if scan.hidden_depth else scan).excerpt


def _quote_depth(source: str, at: int) -> int:
    """Return how many times the line that ends at `at` is quoted."""
    line = source[source.rfind("\n", 0, at) + 1 : at]
    return len(line) - len(line.lstrip(">"))


def _shown(odd: str) -> str:
    return "\ufffd" if odd in RESERVED else without_stray_bytes(odd)


class _Scan:
    """One pass over HTML, which fills `excerpt`."""

    def __init__(self, source: str, obeys_hiding: bool) -> None:
        self.excerpt, self._obeys_hiding = Excerpt(source), obeys_hiding
        self._hidden_tag, self.hidden_depth = "", 0
        self._gap: tuple[str, int, int, Kind] | None = None
        """The space or line break that is added if more text follows."""
        self._link: int | None = None
        """Where the link starts that is open, if there is one."""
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
        elif name == "body" and not closes and not excerpt.runs:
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
