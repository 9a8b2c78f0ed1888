"""Turn decoded tokens into edits of the original, so that a rewrite is real text."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Literal

from rapidfuzz.distance import Levenshtein

from attacker.generators.paper.vocabulary import END, UNKNOWN, Vocabulary
from attacker.text.edits import Edit, Edits, apply_edits, match_case

_WORD = re.compile(r"\S+")
_SPACES = re.compile(r"[^\S\n\r\v\f\x1c-\x1e\x85\u2028\u2029]*")
"""White space within a line."""


@dataclass(frozen=True, order=True)
class Change:
    """One word's difference between the original and the decoded tokens."""

    step: int
    """The decoding step that made it."""
    position: int
    """The original's word that it deletes, replaces, or goes in front of."""
    kind: Literal["insert", "delete", "replace"]
    word: str = ""


class Window:
    """The first words of a message: all that the generator sees and may change."""

    def __init__(self, text: str, vocabulary: Vocabulary, size: int) -> None:
        self.text, self.vocabulary = text, vocabulary
        self.spans = [match.span() for match in islice(_WORD.finditer(text), size)]
        self.words = [text[start:end] for start, end in self.spans]
        self.tokens = vocabulary.encode(self.words)

    def changes(self, decoded: Sequence[int]) -> list[Change]:
        """List what `decoded` changes. Unknown words stay, and UNKNOWN deletes a known word."""
        output = [token for token in decoded if token != END]
        changes = []
        for operation in Levenshtein.editops(self.tokens, output):
            kind, position, index = operation.tag, operation.src_pos, operation.dest_pos
            step = min(index, len(decoded) - 1)
            known = kind != "delete" and output[index] != UNKNOWN
            word = self.vocabulary.word(output[index]) if known else ""
            if kind == "insert":
                if word and self.words:
                    changes.append(Change(step, position, "insert", word))
            elif self.tokens[position] != UNKNOWN:
                changes.append(Change(step, position, "replace" if word else "delete", word))
        return changes

    def edits(self, changes: Iterable[Change]) -> Edits:
        """Turn any subset of one decode's changes into edits that leave the text well spaced."""
        slots = [[word] for word in self.words]  # what stands in each word's place
        leading = []
        for change in sorted(changes):
            position = change.position
            if change.kind == "replace":
                slots[position][0] = match_case(change.word, self.words[position])
            elif change.kind == "delete":
                del slots[position][0]
            elif position:
                slots[position - 1].append(change.word)
            else:
                leading.append(change.word)
        if leading:
            slots[0][:0] = leading
        changed = [i for i, word in enumerate(self.words) if slots[i] != [word]]
        return tuple(self._edit(position, slots) for position in changed)

    def rewrite(self, changes: Iterable[Change]) -> str:
        return apply_edits(self.text, self.edits(changes))

    def without_tail(self, text: str) -> str:
        """Return the original or a rewrite, cut off where the window ends."""
        tail = len(self.text[self.spans[-1][1] :].lstrip()) if self.spans else 0
        return text[: len(text) - tail].rstrip()

    def _edit(self, position: int, slots: Sequence[Sequence[str]]) -> Edit:
        (start, end), old, new = self.spans[position], self.words[position], slots[position]
        if not new:
            start, end = self._deleted_span(position, slots)
        elif new[0] == old:
            start, new = end, ["", *new[1:]]
        elif new[-1] == old:
            end, new = start, [*new[:-1], ""]
        return Edit(start, end, self.text[start:end], " ".join(new))

    def _deleted_span(self, position: int, slots: Sequence[Sequence[str]]) -> tuple[int, int]:
        """Return a word's span with the spaces after it, or those before it at a line's end."""
        start, end = self.spans[position]
        last = position
        while last + 1 < len(slots) and not slots[last + 1] and self._next_on_line(last):
            last += 1
        if self._next_on_line(last):
            return start, self._next_on_line(position) or end
        if position and self._next_on_line(position - 1):
            return self.spans[position - 1][1], end
        return start, end

    def _next_on_line(self, position: int) -> int | None:
        """Return where the following word starts, if it is on the same line."""
        spaces = _SPACES.match(self.text, self.spans[position][1])
        assert spaces is not None
        return spaces.end() if self.text[spaces.end() : spaces.end() + 1].strip() else None
