"""Cut long texts into passages, so that no model truncates them and time stays linear."""

import re
from bisect import bisect_right
from itertools import pairwise

from attacker.text.edits import Edit, Edits, apply_edits

PASSAGE_WORDS = 64
# A run without spaces (a URL, or Chinese) counts as one word for every 16 characters.
_WORD = re.compile(r"\S{1,16}")
_SENTENCE_END = re.compile(r"[.!?。]\s|\n")


def passage_spans(text: str) -> list[tuple[int, int]]:
    """Return spans that cover `text`. Each ends with a sentence, if one ends near its limit."""
    starts = [word.start() for word in _WORD.finditer(text)]
    cuts, first = [0], 0
    while len(starts) - first > PASSAGE_WORDS:
        # Leave at least half a passage on either side of the cut.
        last = min(first + PASSAGE_WORDS, len(starts) - PASSAGE_WORDS // 2)
        choices = range(last, first + PASSAGE_WORDS // 2 - 1, -1)
        ends = (i for i in choices if _SENTENCE_END.search(text, starts[i - 1], starts[i]))
        spaces = (i for i in choices if text[starts[i] - 1].isspace())
        first = next(ends, None) or next(spaces, last)
        cuts.append(starts[first])
    return list(pairwise([*cuts, len(text)]))


def changed_passages(text: str, edits: Edits) -> list[tuple[str, str]]:
    """Return each edited passage, before and after. An edit across a boundary joins two."""
    starts = [start for start, _ in passage_spans(text)]
    crossed: set[int] = set()
    for edit in edits:
        crossed.update(
            starts[bisect_right(starts, edit.start) : bisect_right(starts, edit.end - 1)]
        )
    cuts = [start for start in starts if start not in crossed]
    groups: dict[int, list[Edit]] = {}
    for edit in edits:
        index = bisect_right(cuts, edit.start) - 1
        groups.setdefault(index, []).append(edit.shifted(-cuts[index]))
    cuts.append(len(text))
    pairs = []
    for index, group in groups.items():
        passage = text[cuts[index] : cuts[index + 1]]
        pairs.append((passage, apply_edits(passage, group)))
    return pairs
