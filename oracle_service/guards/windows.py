"""The overlapping parts of a long text."""

import regex

from shared.words import UNSPACED

STRIDE = 0.75
"""Of a window, from one's start to the next's. Less would overlap more, and score more text."""
SLACK = 0.4
"""Of a window: how much earlier it may end, to end with a line or a sentence."""
DENSITY = 3
"""A character of a script without spaces says about as much as this many letters."""

_BREAKS = (("\n",), (". ", "! ", "? ", "。", "！", "？"), (" ", "，"))
_UNSPACED = regex.compile(f"[{UNSPACED}]+")


def windows(text: str, size: int) -> list[str]:
    """Of about `size` characters each, and none for a text that is hardly longer than one."""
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
    """After the strongest break among the `slack` characters before `latest`."""
    earliest = max(0, latest - slack)
    for marks in _BREAKS:
        if (found := max([text.rfind(mark, earliest, latest) for mark in marks])) >= 0:
            return found + 1
    return latest
