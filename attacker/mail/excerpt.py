"""Edits of an excerpt's text as edits of its source."""

from bisect import bisect_right

from attacker.text.edits import Edit
from shared.mail.excerpt import Excerpt


def locate(excerpt: Excerpt, start: int, end: int, new: str) -> list[Edit] | None:
    """The edits of the source that put `new` for `text[start:end]`. None if that is locked."""
    if start == end:
        at = _place(excerpt, start)
        return None if at is None else [Edit(at, at, "", new)]
    edits, index = [], bisect_right(excerpt.offsets, start) - 1
    while excerpt.offsets[index] < end:
        first, last, kind = excerpt.runs[index]
        if kind == "locked":
            return None
        if kind == "literal":
            shift = first - excerpt.offsets[index]
            first, last = max(first, start + shift), min(last, end + shift)
        edits.append(Edit(first, last, excerpt.source[first:last], new))
        index, new = index + 1, ""
    return edits


def erasing(excerpt: Excerpt) -> list[Edit]:
    """The edits of the source that take away all that is not locked."""
    return [Edit(s, e, excerpt.source[s:e], "") for s, e, kind in excerpt.runs if kind != "locked"]


def _place(excerpt: Excerpt, at: int) -> int | None:
    """At the seam of two runs, an insertion stays with the word that it touches."""
    if at in (0, len(excerpt)):
        return excerpt.closing if at else excerpt.opening
    index = bisect_right(excerpt.offsets, at) - 1
    (start, _, kind), inside = excerpt.runs[index], at - excerpt.offsets[index]
    if inside:
        return start + inside if kind == "literal" else None
    return start if excerpt.pieces[index - 1][-1].isspace() else excerpt.runs[index - 1][1]
