"""Words and marks with their offsets: the units that are weighed and edited."""

from dataclasses import dataclass

import regex

from shared.words import UNSPACED

_TOKEN = regex.compile(
    rf"([{UNSPACED}]\p{{M}}*)"
    rf"|[\p{{L}}\p{{N}}][\p{{L}}\p{{M}}\p{{N}}--[{UNSPACED}]]*(?:['’][\p{{L}}--[{UNSPACED}]]+)*"
    r"|(?=\S)\X",
    regex.VERSION1,
)
_WORD = regex.compile(rf"[{UNSPACED}]\p{{M}}*|[^\s{UNSPACED}]+")


@dataclass(frozen=True, slots=True)
class Token:
    text: str
    start: int
    end: int
    position: int
    """How many words, as `split_words` has them, come before the one that holds this token."""


def split_words(text: str) -> list[str]:
    """Split at white space. In a script without spaces, each character counts as a word."""
    return text.split() if text.isascii() else _WORD.findall(text)


def word_ends(text: str) -> list[int]:
    return [match.end() for match in _WORD.finditer(text)]


def tokenize(text: str) -> list[Token]:
    """Split into words and single other characters. An emoji with its modifiers is one token."""
    tokens: list[Token] = []
    position, end, alone = -1, -1, False
    for match in _TOKEN.finditer(text):
        start = match.start()
        position += end < start or alone or bool(match[1])
        end, alone = match.end(), bool(match[1])
        tokens.append(Token(match[0], start, end, position))
    return tokens
