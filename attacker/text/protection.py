"""The parts of a text that no rewrite may touch."""

from collections.abc import Iterable, Sequence

import regex

from attacker.text.edits import Edit
from attacker.text.tokens import word_list

NUMBER_WORDS = word_list(
    """zero two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
    sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety
    hundred thousand million billion trillion dozen"""
)
_UNITS = r"%|\p{Sc}|(?:percent|dollars?|euros?|pounds?|pence|cents?|usd|eur|gbp)\b"
_NAME = r"[\w+-]{1,64}"
# Such a corpus also splits letters from digits, as in "/ g 73 / index . php ? id = 5".
_URL_PART = rf"(?: [./?=&_-]){{1,2}} {_NAME}| \d+\b|(?<=\d) {_NAME}(?= [./?=&] | \d)"
_ENDINGS = "com|net|org|info|biz|edu|gov|io|uk|ru|de|ly|html?|php|aspx?"

# Some corpora put spaces around all punctuation, so each pattern also has a spaced-out form.
_BUILT_IN = [
    regex.compile(pattern, regex.IGNORECASE)
    for pattern in (
        r"\b(?:[a-z][a-z0-9+]{1,15}://|www\.|mailto:)\S+",
        rf"\b(?:(?:https?|ftp) : / /|www \.)(?: {_NAME}(?:{_URL_PART})*+)?",
        rf"\b{_NAME}(?:\.{_NAME}){{0,8}}\.(?:{_ENDINGS})\b(?:/\S*)?",
        rf"\b{_NAME}(?: \. {_NAME}){{0,3}} \. (?:{_ENDINGS})\b",
        rf"\b{_NAME}(?:\.{_NAME}){{0,8}}@{_NAME}(?:\.{_NAME})*+|(?<!\w)@\w+",
        rf"\b{_NAME}(?: [._] {_NAME}){{0,2}} @ {_NAME}(?: \. {_NAME})?",
        rf"(?:\p{{Sc}} ?|(?<!\w)[+-])?\b(?=\w*\d)\w++(?: ?[.,:/-] ?\d\w*+)*+(?: ?(?:{_UNITS}))?",
        rf"(?:\bone )?\b(?:{'|'.join(sorted(NUMBER_WORDS))})\b(?: ?(?:{_UNITS}))?",
    )
]


class ProtectedSpans:
    """URLs, addresses, numbers, amounts and the matches of the user's own patterns."""

    def __init__(self, text: str, patterns: Sequence[str] = ()) -> None:
        self._characters = bytearray(len(text))
        self._gaps = bytearray(len(text) + 1)  # 1 where an insertion would split a span
        for pattern in [*_BUILT_IN, *map(regex.compile, patterns)]:
            for match in pattern.finditer(text):
                start, end = match.span()
                if end > start:
                    self._characters[start:end] = b"\1" * (end - start)
                    self._gaps[start + 1 : end] = b"\1" * (end - start - 1)

    def covers(self, start: int, end: int) -> bool:
        """Whether changing `text[start:end]`, or inserting there if it is empty, harms a span."""
        return bool(self._gaps[start]) if start == end else 1 in self._characters[start:end]

    def touched_by(self, edits: Iterable[Edit]) -> bool:
        return any(self.covers(edit.start, edit.end) for edit in edits)


def built_in_matches(text: str) -> list[list[str]]:
    """What each built-in pattern finds. A rewrite that adds a number or a URL changes this."""
    return [pattern.findall(text) for pattern in _BUILT_IN]
