"""The overlapping parts of a long text."""

import regex

from shared.words import UNSPACED

STRIDE = 0.75
"""The distance between the starts of two windows, as a share of their size."""
SLACK = 0.4
"""The share of its size by which a window may move its end, to end with a line or a sentence."""
DENSITY = 3
"""A character of a script without spaces says about as much as this many letters."""

_BREAKS = (("\n",), (". ", "! ", "? ", "。", "！", "？"), (" ", "，"))
_UNSPACED = regex.compile(f"[{UNSPACED}]+")


def windows(text: str, size: int) -> list[str]:
    """Cut a text into parts of about `size` characters, or into none if it is hardly longer."""
    if not text.isascii() and 2 * len(_UNSPACED.sub("", text)) < len(text):
        size = max(1, size // DENSITY)
    slack = int(size * SLACK)
    if len(text) <= size + slack // 2:
        return []
    parts, start = [], 0
    while start + size < len(text):
        end = _cut(text, start + size + slack // 2, slack)
        parts.append(text[start:end])
        start = _cut(text, start + max(1, int(size * STRIDE)) + slack // 2, slack)
    return [*parts, text[_cut(text, min(start, len(text) - size + slack // 2), slack) :]]


def _cut(text: str, latest: int, slack: int) -> int:
    """Return the place after the strongest break in the `slack` characters before `latest`."""
    earliest = max(0, latest - slack)
    for marks in _BREAKS:
        if (found := max([text.rfind(mark, earliest, latest) for mark in marks])) >= 0:
            return found + 1
    return latest
