"""Where a message may be changed."""

from collections import defaultdict
from collections.abc import Sequence

from attacker.text.edits import Edit
from attacker.text.protection import ProtectedSpans
from attacker.text.tokens import split_words
from shared.disguises.family import Span, letters, word_spans


class Layout:
    def __init__(self, text: str, protect: Sequence[str]) -> None:
        self.text, self.protected = text, ProtectedSpans(text, protect)
        self.length = len(split_words(text))
        runs = self.protected.runs()
        # What is written right against a link or a number becomes a part of it.
        self._before = {start for start, _ in runs if not text[start].isspace()}
        self._after = {end for _, end in runs if not text[end - 1].isspace()}
        self.spans = word_spans(text)
        places: dict[str, list[Span]] = defaultdict(list)
        for start, end in self.spans:
            if span := self._free_part(start, end):
                places[text[start:end].lower()].append(span)
        self.words = list(places)
        """The distinct words that may be disguised, in lower case."""
        self.places = list(places.values())
        """For each of them, where it stands."""
        self.word_at = {start: i for i, spans in enumerate(self.places) for start, _ in spans}

    def _free_part(self, start: int, end: int) -> Span | None:
        """The word, less a letter that touches a protected span."""
        if self.protected.covers(start, end):
            return None
        if start in self._after or end in self._before:
            parts = letters(self.text[start:end])
            start += len(parts[0]) * (start in self._after)
            end -= len(parts[-1]) * (end in self._before)
        return (start, end) if start < end else None

    def harmed_by(self, edits: Sequence[Edit]) -> bool:
        """Whether a protected span is changed, or anything but white space is put against one."""
        return any(
            self.protected.covers(edit.start, edit.end)
            or (edit.start in self._after and (bool(edit.old) or not edit.new[:1].isspace()))
            or (edit.end in self._before and (bool(edit.old) or not edit.new[-1:].isspace()))
            for edit in edits
        )
