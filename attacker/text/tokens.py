"""Words and marks with their offsets: the units that the default generator edits."""

from dataclasses import dataclass

import regex

_TOKEN = regex.compile(r"[\p{L}\p{N}][\p{L}\p{M}\p{N}]*(?:['’]\p{L}+)*|(?=\S)\X")


@dataclass(frozen=True, slots=True)
class Token:
    text: str
    start: int
    end: int
    position: int
    """How many space-separated words come before the one that holds this token."""


def word_list(words: str) -> frozenset[str]:
    return frozenset(words.split())


def tokenize(text: str) -> list[Token]:
    """Words, and every other character on its own. An emoji with its modifiers is one token."""
    tokens: list[Token] = []
    position = 0
    for match in _TOKEN.finditer(text):
        position += bool(tokens) and tokens[-1].end < match.start()
        tokens.append(Token(match.group(), match.start(), match.end(), position))
    return tokens
