"""A text that is read out of a source, and that knows where each of its characters came from."""

from functools import cached_property
from typing import Literal

Kind = Literal["literal", "symbol", "locked"]
"""Copied one to one; one character for any stretch of the source; or not to be changed."""


class Excerpt:
    """What lies between its runs, such as a tag or a soft line break, survives every edit."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.opening = self.closing = 0
        """Where in the source goes what is put before, or after, the whole text."""
        self.pieces: list[str] = []
        self.runs: list[tuple[int, int, Kind]] = []
        """For each of the pieces, where it starts and ends in the source."""
        self.offsets = [0]

    def __len__(self) -> int:
        return self.offsets[-1]

    @cached_property
    def text(self) -> str:
        """The whole text, to be asked for after the last `add`."""
        return "".join(self.pieces)

    def add(self, text: str, start: int, end: int, kind: Kind) -> None:
        if text:
            self.opening, self.closing = self.opening if self.runs else start, end
            self.pieces.append(text)
            self.runs.append((start, end, kind))
            self.offsets.append(self.offsets[-1] + len(text))

    def copy(self, start: int, end: int) -> None:
        self.add(self.source[start:end], start, end, "literal")
