"""The parts of a text that no rewrite may touch."""

from collections.abc import Iterable, Iterator, Sequence

import regex

from attacker.text import english
from attacker.text.edits import Edit
from attacker.text.english import NUMBER_WORDS
from shared.disguises.family import Span

# In a script without spaces, a link or a number ends where that script goes on.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_W = rf"[^\W{_UNSPACED}]"
_START, _END = rf"(?<!{_W})", rf"(?!{_W})"
_IN_LINK = rf"[^\s{_UNSPACED}，。！？、]"
_NAME = rf"(?:{_W}|[+-]){{1,64}}"
_UNITS = rf"%|\p{{Sc}}(?! ?\d)|(?:{english.UNITS})\b"
# A corpus that spaces out punctuation also splits letters from digits: "/ g 73 / index . php".
_SPACED_PART = rf"(?: [./?=&_-]){{1,2}} {_NAME}| \d+\b|(?<=\d) {_NAME}(?= [./?=&] | \d)"
_ENDINGS = "com|net|org|info|biz|edu|gov|io|uk|ru|de|ly|html?|php|aspx?"
# No list of domains would do: file names count too, and "call", "free" and "win" are domains.
# A capital after the dot starts a sentence, unless the ending is a common one.
_ANY_ENDING = rf"(?:{_ENDINGS}|(?-i:[a-z][a-z\d]{{1,11}}))"
_HEADERS = r"from|to|b?cc|subject|date|sender|received|sent|[a-z]+(?:-[a-z]+)+"

_LINKS = (
    rf"{_START}(?:[a-z][a-z0-9+]{{1,15}}://|www\.|mailto:){_IN_LINK}+",
    rf"\b(?:(?:https?|ftp) : / /|www \.)(?: {_NAME}(?:{_SPACED_PART})*+)?",
    rf"{_START}{_NAME}(?:\.{_NAME}){{0,8}}\.{_ANY_ENDING}{_END}(?::\d+)?(?:(?:/|[?#]\w){_IN_LINK}*)?",
    rf"\b{_NAME}(?: \. {_NAME}){{0,3}} \. (?:{_ENDINGS})\b(?: \. [a-z]{{2}}\b)?",
)
_ADDRESSES = (
    rf"{_START}{_NAME}(?:\.{_NAME}){{0,8}}@{_NAME}(?:\.{_NAME})*+",
    rf"\b{_NAME}(?: [._] {_NAME}){{0,2}} @ {_NAME}(?: \. {_NAME})?",
    rf"{_START}(?:@|/?[ur]/(?=\w\w\w)){_W}++(?:[.-]{_W}++)*+|(?<![\w&])#{_W}++",
)
_NUMBERS = (
    rf"(?:\p{{Sc}} ?|{_START}[+-])?{_START}(?={_W}*\d){_W}++(?: ?[.,:/-] ?\d{_W}*+)*+"
    rf"(?: ?(?:{_UNITS}))?",
    rf"(?:\bone )?\b(?:{'|'.join(sorted(NUMBER_WORDS))})\b(?: ?(?:{_UNITS}))?",
)
_MARKUP = (
    r"&lt;[^\s&]{1,40}&gt;|&#?\w{1,32};|<[a-z/!#][^<>]{0,2000}>",
    r"\{\{[^{}\n]{1,80}\}\}|\{%[^{}\n]{1,80}%\}|\$?\{[\w.]{1,64}\}|\*\|\w{1,64}\|\*"
    r"|%\w{1,64}%|%\(\w{1,64}\)[sd]|%[sd]\b|\[\[[\w ]{1,64}\]\]|(?-i:\[/?[A-Z][A-Z\d_]{1,40}\])",
)
_LITERALS = [regex.compile(p, regex.I) for p in (*_LINKS, *_ADDRESSES, *_NUMBERS, *_MARKUP)]
_TYPED = _LITERALS[: -len(_MARKUP) - 1]
"""These match what a recipient dials or types, which only the attack `numbers` may disguise."""
_SPACED_PHONE = regex.compile(r"(?<![\w.,])(?:[+0]\d+(?: \d\d+)+|\d{3} \d{3} \d{4})\b")

_GAP = r"""[ :"'“‘-]{1,4}"""
_ASKING = rf"\b(?:{english.SENDING})(?:{_GAP}(?:{english.BEFORE_KEYWORD})\b){{0,3}}+{_GAP}"
_KEYWORD = rf"(?!(?:{'|'.join(sorted(english.NOT_KEYWORDS))})\b)\p{{L}}{{1,20}}\b"
_CAPITALS = rf"(?=(?-i:\p{{Lu}}+\b)){_KEYWORD}"
# These are known by what stands around them. Only the group `keep` is protected.
_IN_CONTEXT = [
    regex.compile(pattern, regex.I)
    for pattern in (
        rf"(?:{_ASKING}|\b(?:{english.KEYWORD_NOUNS}){_GAP})"
        rf"(?P<keep>{_CAPITALS})(?:(?:,| {english.OR})? (?P<keep>{_CAPITALS})){{0,2}}",
        rf"""{_ASKING}(?P<keep>{_KEYWORD})["'”’]? (?:{english.TO})\b[^\d\n]{{1,5}}\d{{4}}""",
        rf"{_ASKING}(?P<keep>{english.STOCK_KEYWORDS})\b",
        rf"(?P<keep>{_CAPITALS}) (?:{english.TO}) \d{{4,6}}\b",
        rf"(?m)^(?P<keep>(?:{_HEADERS}):)",
        r"(?P<keep>\r\n|[\n\r\v\f\x85\u2028\u2029])",
    )
]
# Two or three capitalised words in mid-sentence are a name, whatever they are. More are a headline.
_LONG_NAME = regex.compile(
    r"(?<=\b\p{Ll}+,? )\p{Lu}\p{Ll}+(?: \p{Lu}\p{Ll}+){1,2}+\b(?! \p{Lu}\p{Ll})"
)
_CAPITALISED = regex.compile(r"(?<![\w'’])\p{Ll}?\p{Lu}[\p{Lu}\p{Ll}]{2,30}\b(?!['’]t)")


def _matches(text: str, patterns: Iterable[regex.Pattern[str]]) -> Iterator[Span]:
    return (match.span() for pattern in patterns for match in pattern.finditer(text) if match[0])


def _fixed_spans(text: str, patterns: Sequence[str]) -> Iterator[Span]:
    """Yield numbers in words, markup, keywords, line breaks and the matches of `patterns`."""
    yield from _matches(text, [*_LITERALS[len(_TYPED) :], *map(regex.compile, patterns)])
    for pattern in _IN_CONTEXT:
        for match in pattern.finditer(text):
            yield from match.spans("keep")


def name_spans(text: str) -> Iterator[Span]:
    """Yield the spans that capitals mark as names. An ordinary word in capitals is no name."""
    yield from (match.span() for match in _LONG_NAME.finditer(text))
    for match in _CAPITALISED.finditer(text):
        word = match[0].lower()
        if english.ordinary_words().isdisjoint([word, word.removesuffix("s"), f"{word}s"]):
            yield match.span()


class ProtectedSpans:
    """The spans that no attack may change. Names are free, since a disguised one still reads."""

    def __init__(self, text: str, patterns: Sequence[str] = ()) -> None:
        self._characters = bytearray(len(text))
        self._gaps = bytearray(len(text) + 1)  # 1 where an insertion would split a span
        self._add(_fixed_spans(text, patterns))
        self._fixed_characters = bytes(self._characters)
        self._text, self._typed = text, [*_matches(text, _TYPED)]
        self._add(self._typed)

    def numbers(self) -> list[Span]:
        """Return the links, addresses and numbers that are clear of any other protected span."""
        merged: list[Span] = []
        for start, end in sorted([*self._typed, *_matches(self._text, [_SPACED_PHONE])]):
            if merged and start <= merged[-1][1]:
                start, last = merged.pop()
                end = max(end, last)
            merged.append((start, end))
        return [(start, end) for start, end in merged if 1 not in self._fixed_characters[start:end]]

    def _add(self, spans: Iterable[Span]) -> None:
        for start, end in spans:
            self._characters[start:end] = b"\1" * (end - start)
            self._gaps[start + 1 : end] = b"\1" * (end - start - 1)

    def covers(self, start: int, end: int) -> bool:
        """Return whether changing `text[start:end]`, or inserting there if empty, harms a span."""
        return bool(self._gaps[start]) if start == end else 1 in self._characters[start:end]

    def touched_by(self, edits: Iterable[Edit]) -> bool:
        return any(self.covers(edit.start, edit.end) for edit in edits)

    def runs(self, start: int = 0, end: int | None = None) -> list[Span]:
        """Return the spans within `text[start:end]`, in order, with adjacent ones joined."""
        found = regex.finditer(b"\1+", bytes(self._characters[start:end]))
        return [(start + match.start(), start + match.end()) for match in found]


class Facts(ProtectedSpans):
    """The spans that a generator may not change: the protected ones, and names."""

    def __init__(self, text: str, patterns: Sequence[str] = ()) -> None:
        super().__init__(text, patterns)
        self._add(name_spans(text))


def built_in_matches(text: str) -> list[list[str]]:
    """Return the links, addresses, numbers and markup, so that a rewrite's can be compared."""
    return [pattern.findall(text) for pattern in _LITERALS]
