"""Compare two texts word by word, in linear time."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

import regex
from rapidfuzz.distance import LCSseq, Postfix, Prefix

from attacker.text.edits import Edit
from attacker.text.protection import ProtectedSpans
from shared.words import UNSPACED

WINDOW = 4096
"""How many tokens are compared at a time. Equal words beyond a longer difference are missed."""
_WORD = rf"[\w--[{UNSPACED}]]++|\S"
_TOKEN = regex.compile(_WORD, regex.VERSION1)
_TOKEN_OR_SPACE = regex.compile(rf"{_WORD}|\s++", regex.VERSION1)


def differences(old: str, new: str) -> list[Edit]:
    """Return edits that turn `old` into `new`, and leave alone the words that both have."""
    ours, theirs = _TOKEN_OR_SPACE.findall(old), _TOKEN_OR_SPACE.findall(new)
    edits, position, i, j = [], 0, 0, 0
    for next_i, next_j, size in [*_matches(ours, theirs), (len(ours), len(theirs), 0)]:
        removed, added = "".join(ours[i:next_i]), "".join(theirs[j:next_j])
        if removed != added:
            edits.append(Edit(position, position + len(removed), removed, added))
        i, j = next_i + size, next_j + size
        position += len(removed) + sum(map(len, ours[next_i:i]))
    return edits


def trimmed(edit: Edit) -> Edit:
    """Shorten an edit by what its old and new text share at either end."""
    head = Prefix.similarity(edit.old, edit.new)
    old, new = edit.old[head:], edit.new[head:]
    tail = Postfix.similarity(old, new)
    return Edit(edit.start + head, edit.end - tail, old[: len(old) - tail], new[: len(new) - tail])


def _matches(ours: Sequence[str], theirs: Sequence[str]) -> Iterator[tuple[int, int, int]]:
    """Yield where each equal stretch starts in `ours` and in `theirs`, and its length."""
    i = j = 0
    while i < len(ours) and j < len(theirs):
        opcodes = LCSseq.opcodes(ours[i : i + WINDOW], theirs[j : j + WINDOW])
        blocks = [block for block in opcodes.as_matching_blocks() if block.size]
        if max(len(ours) - i, len(theirs) - j) <= WINDOW:
            yield from ((i + a, j + b, size) for a, b, size in blocks)
            return
        # Near the window's end, a match may be chance.
        sure = [(a, b, size) for a, b, size in blocks if min(a, b) < WINDOW // 2]
        yield from ((i + a, j + b, size) for a, b, size in sure)
        a, b, size = sure[-1] if sure else (0, 0, 0)
        skipped = max(0, WINDOW // 4 - max(a, b) - size)
        i, j = i + a + size + skipped, j + b + size + skipped


class Alignment:
    """Pairs the words of one alternative of a mail with those of another."""

    def __init__(self, text: str, other: str) -> None:
        self._length, self._other = len(text), other
        ours, theirs = [*_TOKEN.finditer(text)], [*_TOKEN.finditer(other)]
        self._starts, self._ends = [m.start() for m in ours], [m.end() for m in ours]
        # A word may be paired with the same word inside a link, which must not change.
        self._protected = ProtectedSpans(other)
        self._partners: dict[int, int] = {}
        self._shifts: dict[int, int] = {}
        for i, j, size in _matches([m[0] for m in ours], [m[0] for m in theirs]):
            for step in range(size):
                self._partners[i + step] = j + step
                self._shifts[i + step] = theirs[j + step].start() - ours[i + step].start()

    def carry(self, edit: Edit) -> list[Edit] | None:
        """Return the same edit in the other text, or no edit if that text lacks the words.

        Return None if the other text has the words in a way that the edit doesn't fit.
        """
        if not edit.old and edit.start in (0, self._length):
            end = len(self._other) if edit.start else 0
            return [Edit(end, end, "", edit.new)]
        first, last = self._tokens(edit)
        partners = [self._partners.get(token) for token in range(first, last + 1)]
        if all(partner is None for partner in partners):
            return []
        if (head := partners[0]) is None or partners != [*range(head, head + len(partners))]:
            return None if edit.old.strip() else []
        start = edit.start + self._shifts[first]
        end = edit.end + self._shifts[last]
        if not 0 <= start <= end <= len(self._other):
            return None
        old = self._other[start:end]
        if "".join(old.split()) != "".join(edit.old.split()):
            return None
        words = regex.finditer(r"\S+", old) if old else ()
        spans = [(start + m.start(), start + m.end()) for m in words] if old else [(start, end)]
        if any(self._protected.covers(*span) for span in spans):
            return None
        return [Edit(start, end, old, edit.new)]

    def _tokens(self, edit: Edit) -> tuple[int, int]:
        """Return the first and last token of an edit. An edit of white space gets a neighbour."""
        first, last = bisect_right(self._starts, edit.start) - 1, bisect_left(self._ends, edit.end)
        return (first, first) if last < first else (first, last)
