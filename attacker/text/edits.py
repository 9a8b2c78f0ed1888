"""Edits as character offsets, so that everything else in a text survives untouched."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from rapidfuzz.distance import Levenshtein

from attacker.text.tokens import split_words


@dataclass(order=True, slots=True, unsafe_hash=True)  # A frozen one takes far longer to make.
class Edit:
    """Replace `original[start:end]`, which is `old`, with `new`."""

    start: int
    end: int
    old: str
    new: str

    def shifted(self, offset: int) -> "Edit":
        return Edit(self.start + offset, self.end + offset, self.old, self.new)


Edits = tuple[Edit, ...]
"""Edits to one text. They are sorted by position, and never overlap."""


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    pieces, position = [], 0
    for edit in edits:
        assert position <= edit.start, "edits overlap or are out of order"
        assert text[edit.start : edit.end] == edit.old, "the edit belongs to another text"
        pieces += [text[position : edit.start], edit.new]
        position = edit.end
    return "".join([*pieces, text[position:]])


def merge_edits(edits: Iterable[Edit]) -> Edits:
    """Join the edits that start at the same offset, so that their order no longer matters."""
    merged = []
    for start, group in groupby(edits, key=lambda edit: edit.start):
        parts = list(group)
        merged.append(Edit(start, parts[-1].end, parts[-1].old, "".join(e.new for e in parts)))
    return tuple(merged)


def edit_rate(original: str, rewrite: str) -> float:
    """Return the words inserted, deleted or replaced, as a share of the original's words."""
    words = split_words(original)
    return Levenshtein.distance(words, split_words(rewrite)) / max(1, len(words))


def edit_size(edits: Iterable[Edit]) -> int:
    """Return the code points that the edits insert, delete or replace."""
    return sum(Levenshtein.distance(edit.old, edit.new, score_hint=32) for edit in edits)


def change_of(original: str, rewrite: str, length: int) -> float:
    """Return the code points inserted, deleted or replaced, as a share of `length`."""
    # With a hint, the time grows with the distance and not with the square of the length.
    return Levenshtein.distance(original, rewrite, score_hint=32) / max(1, length)


def match_case(word: str, model: str) -> str:
    """Write a lower-case `word` in the case of `model`."""
    if len(model) > 1 and model.isupper():
        return word.upper()
    return word.capitalize() if model[:1].isupper() else word
