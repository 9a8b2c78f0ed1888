"""Cut a message into the sentences that are rewritten one by one, in any length of text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import regex

from attacker.text.protection import Facts

MOST_WORDS = 26
"""A longer sentence is cut, at a mark where it has one: errors grow with length."""
FEWEST_WORDS = 4
"""A shorter one joins its neighbour, as it says too little to be understood alone."""

_LINE = regex.compile(r"\S(?:[^\n\r\v\f\x85\u2028\u2029]*\S)?")
_PREFIX = regex.compile(r"(?:(?:subject|re|fwd?) ?: ?)*+\s*", regex.IGNORECASE)
_END = regex.compile(r"(?<!\b\p{L})[.!?]++(?: [.!?])*+(?: +|(?<=\p{Ll}[.!?]+)(?=\p{Lu}))|[。！？]")
_PAUSE = regex.compile(r"[,;:] +| [-–] +")
_SPACE = regex.compile(r"\s+")
_WORD = regex.compile(r"\w{1,20}")


@dataclass(frozen=True)
class Sentence:
    text: str
    start: int
    """Its offset in the message."""
    facts: tuple[tuple[int, int], ...]
    """The spans of `text` that have to survive, in order."""

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @classmethod
    def whole(cls, text: str, protect: Sequence[str] = ()) -> "Sentence":
        return cls(text, 0, tuple(Facts(text, protect).runs()))


def split_sentences(text: str, protect: Sequence[str] = ()) -> list[Sentence]:
    """Between them lie only spaces, line breaks and such prefixes as "Subject:"."""
    facts, sentences = Facts(text, protect), []
    for line in _LINE.finditer(text):
        first = _PREFIX.match(text, line.start(), line.end()).end()
        for start, end in pairwise([first, *_cuts(text, first, line.end(), facts), line.end()]):
            if piece := text[start:end].rstrip():
                spans = tuple(
                    (a - start, b - start) for a, b in facts.runs(start, start + len(piece))
                )
                sentences.append(Sentence(piece, start, spans))
    return sentences


def _cuts(text: str, start: int, end: int, facts: Facts) -> Iterator[int]:
    words = [word.start() for word in _WORD.finditer(text, start, end)]
    first = 0
    while len(words) - first >= 2 * FEWEST_WORDS - 1:
        too_long = len(words) - first > MOST_WORDS
        last = min(first + MOST_WORDS, len(words) - FEWEST_WORDS + 1)
        low, high = words[first + FEWEST_WORDS - 1], words[last] + 1
        ends, pauses, spaces = (
            [m.end() for m in p.finditer(text, low, high) if not facts.covers(m.end(), m.end())]
            for p in (_END, _PAUSE, _SPACE)
        )
        if ends:
            cut = ends[0]
        elif not too_long:
            return
        else:
            cut = (pauses or spaces or [words[last]])[-1]
        yield cut
        while first < len(words) and words[first] < cut:
            first += 1
