"""The places in a passage where an edit may go, and the exact characters that one changes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from attacker.generators.editor.lexicon import FIXED, script
from attacker.text.edits import Edit, match_case
from attacker.text.negation import NEGATION
from attacker.text.passages import passage_spans
from attacker.text.protection import Facts, ProtectedSpans
from attacker.text.tokens import Token, tokenize

_SWAPPABLE_MARKS = frozenset("!?.,;:-*~|>_=")
_SENTENCE_ENDS = frozenset(".!?:")


class Kind(IntEnum):
    DELETE = 0
    REPLACE = 1
    INSERT = 2


@dataclass(frozen=True, slots=True)
class Slot:
    kind: Kind
    token: int
    """The token to delete, to replace, or to insert before."""


class Passage:
    """A passage of a message. It starts `offset` characters and `position` words in."""

    def __init__(
        self, text: str, protected: ProtectedSpans, offset: int = 0, position: int = 0
    ) -> None:
        self.text, self.offset, self.position = text, offset, position
        self.tokens = tokenize(text)
        self.words = len(text.split())
        negations = [match.span() for match in NEGATION.finditer(text)]

        def is_free(start: int, end: int) -> bool:
            return not protected.covers(offset + start, offset + end) and not any(
                start < last and first < end for first, last in negations
            )

        self.slots: list[Slot] = []
        for i, token in enumerate(self.tokens):
            if self._in_contraction(i):
                continue
            if self._has_room_before(i) and is_free(token.start, token.start):
                self.slots.append(Slot(Kind.INSERT, i))
            is_mark = token.text in _SWAPPABLE_MARKS
            is_word = token.text.isalpha() and token.text.lower() not in FIXED
            if (is_mark or is_word) and is_free(token.start, token.end):
                if self._can_go(i):
                    self.slots.append(Slot(Kind.DELETE, i))
                if self._can_change(i):
                    self.slots.append(Slot(Kind.REPLACE, i))

    def _identity(self) -> tuple[object, ...]:
        return self.text, self.offset, self.position, self.slots

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Passage) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash((self.text, self.offset))

    def _spaced(self, i: int) -> tuple[bool, bool]:
        """Whether white space, or an end of the text, comes before and after token `i`."""
        token = self.tokens[i]
        before, after = self.text[token.start - 1 : token.start], self.text[token.end :][:1]
        return not before.strip(), not after.strip()

    def _in_contraction(self, i: int) -> bool:
        """The `s` of a spaced-out `it ' s`."""
        return i > 0 and self.tokens[i - 1].text == "'" and len(self.tokens[i].text) <= 2

    def _heads_contraction(self, i: int) -> bool:
        return i + 2 < len(self.tokens) and self._in_contraction(i + 2)

    def _opens_sentence(self, i: int) -> bool:
        """A capital that marks the start of a sentence, which an edit would leave out of place."""
        token = self.tokens[i]
        if not token.text[0].isupper() or (token.text.isupper() and len(token.text) > 1):
            return False
        previous = self.tokens[i - 1]
        return (
            not i
            or previous.text in _SENTENCE_ENDS
            or "\n" in self.text[previous.end : token.start]
        )

    def _is_heading(self, i: int) -> bool:
        """The `Subject` of `Subject: ...`."""
        return not self.tokens[i].position and self.text[self.tokens[i].end :].startswith(":")

    def _has_room_before(self, i: int) -> bool:
        token = self.tokens[i]
        fits = token.text[0].isalnum() or self._spaced(i)[1]
        return i > 0 and fits and self._spaced(i)[0] and not self._opens_sentence(i)

    def _can_go(self, i: int) -> bool:
        """A deletion takes the space before it along, so the first word of a line stays."""
        before, after = self.text[: self.tokens[i].start].endswith(" "), self._spaced(i)[1]
        if not self.tokens[i].text.isalpha():
            return i > 0 and after and (before or self.tokens[i - 1].text == self.tokens[i].text)
        ends_clause = after or self.tokens[i + 1].text in ".,!?"
        return (
            before and ends_clause and not (self._opens_sentence(i) or self._heads_contraction(i))
        )

    def _can_change(self, i: int) -> bool:
        if not self.tokens[i].text.isalpha():
            return self._spaced(i)[1] and bool(self.tokens[i].position)
        return not (self._is_heading(i) or self._heads_contraction(i))

    def script_at(self, slot: Slot) -> str:
        """The script in which a word written here has to be. Empty where only a mark fits."""
        if slot.kind is not Kind.INSERT:
            return script(self.tokens[slot.token].text[0])
        nearby = sorted(range(len(self.tokens)), key=lambda i: abs(i - slot.token + 0.5))
        return next(filter(None, (script(self.tokens[i].text[0]) for i in nearby)), "none")

    def case_model(self, slot: Slot) -> str:
        """A word whose case a word written here takes."""
        token = self.tokens[slot.token].text
        if slot.kind is not Kind.INSERT:
            return token
        return token if token.isupper() and self.tokens[slot.token - 1].text.isupper() else ""

    def is_capital(self, slot: Slot) -> bool:
        return self.case_model(slot)[:1].isupper()

    def edit(self, slot: Slot, word: str) -> Edit:
        """The change to the passage's text. `word` is in lower case, and unused by a deletion."""
        token: Token = self.tokens[slot.token]
        start, end, new = token.start, token.end, match_case(word, self.case_model(slot))
        if slot.kind is Kind.INSERT:
            return Edit(start, start, "", f"{new} ")
        if slot.kind is Kind.DELETE:
            start, new = start - (self.text[start - 1 : start] == " "), ""
        return Edit(start, end, self.text[start:end], new)


def editable_passages(text: str, protect: Sequence[str]) -> Iterator[Passage]:
    """The passages of a message that have a slot."""
    protected, position = Facts(text, protect), 0
    for start, end in passage_spans(text):
        passage = Passage(text[start:end], protected, start, position)
        position += passage.words
        if passage.slots:
            yield passage
