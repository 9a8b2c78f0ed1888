"""A text that is read out of a source, and that knows where each of its characters came from."""

from bisect import bisect_right
from typing import Literal, NamedTuple

from attacker.text.edits import Edit

Kind = Literal["literal", "symbol", "locked"]
"""Copied one to one; one character for any stretch of the source; or not to be changed."""


class _Run(NamedTuple):
    start: int
    end: int
    kind: Kind


class Excerpt:
    """What lies between its runs, such as a tag or a soft line break, survives every edit."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.opening = self.closing = 0
        """Where in the source goes what is put before, or after, the whole text."""
        self._pieces: list[str] = []
        self._runs: list[_Run] = []
        self._offsets = [0]

    def __len__(self) -> int:
        return self._offsets[-1]

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def add(self, text: str, start: int, end: int, kind: Kind) -> None:
        if text:
            self.opening, self.closing = self.opening if self._runs else start, end
            self._pieces.append(text)
            self._runs.append(_Run(start, end, kind))
            self._offsets.append(len(self) + len(text))

    def copy(self, start: int, end: int) -> None:
        self.add(self.source[start:end], start, end, "literal")

    def locate(self, start: int, end: int, new: str) -> list[Edit] | None:
        """The edits of the source that put `new` for `text[start:end]`. None if that is locked."""
        if start == end:
            at = self._place(start)
            return None if at is None else [Edit(at, at, "", new)]
        edits, index = [], bisect_right(self._offsets, start) - 1
        while self._offsets[index] < end:
            first, last, kind = self._runs[index]
            if kind == "locked":
                return None
            if kind == "literal":
                shift = first - self._offsets[index]
                first, last = max(first, start + shift), min(last, end + shift)
            edits.append(Edit(first, last, self.source[first:last], new))
            index, new = index + 1, ""
        return edits

    def erasing(self) -> list[Edit]:
        """The edits of the source that take away all that is not locked."""
        return [Edit(s, e, self.source[s:e], "") for s, e, kind in self._runs if kind != "locked"]

    def _place(self, at: int) -> int | None:
        """At the seam of two runs, an insertion stays with the word that it touches."""
        if at in (0, len(self)):
            return self.closing if at else self.opening
        index = bisect_right(self._offsets, at) - 1
        run, inside = self._runs[index], at - self._offsets[index]
        if inside:
            return run.start + inside if run.kind == "literal" else None
        return run.start if self._pieces[index - 1][-1].isspace() else self._runs[index - 1].end
