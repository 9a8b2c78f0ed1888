"""Edits of the text that a reader sees, as edits of the whole mail."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from itertools import accumulate

from attacker.mail import marks
from attacker.mail.alignment import Alignment, differences, trimmed
from attacker.mail.part import Part
from attacker.mail.subject import Subject
from attacker.text.edits import Edit, Edits, apply_edits, merge_edits
from shared.errors import InputError
from shared.mail.view import ReaderView

CACHED_EDITS = 1024
"""The attacks try the same disguise of a word again and again."""

Placed = list[tuple[Part, Edit]]
"""Edits of the parts' sources."""


class _Body:
    """The parts that are shown one after another, with one of each set of alternatives."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = parts
        self.text = "\n".join(part.text for part in self.parts)
        self._starts = [0, *accumulate(len(part.text) + 1 for part in self.parts)]

    def place(self, edit: Edit) -> Placed | None:
        index = bisect_right(self._starts, edit.start) - 1
        part, start = self.parts[index], self._starts[index]
        if edit.end > start + len(part.text):
            return None
        edit = edit.shifted(-start)
        located = part.locate(edit if marks.is_marked(edit.new) else trimmed(edit))
        return None if located is None else [(part, each) for each in located]


class Mail:
    def __init__(self, raw: str) -> None:
        require_bytes(raw)
        view = ReaderView(raw)
        self.raw, self._root = raw, view.root
        ending = raw.find("\n", raw.find("\n") + 1 if raw.startswith("From ") else 0)
        newline = "\r\n" if raw[ending - 1 : ending + 1] == "\r\n" else "\n"
        writable = cache(lambda part: Part(part, newline))
        self._body, *self._others = (_Body([*map(writable, parts)]) for parts in view.bodies)
        self._subject, self.text = Subject(view, newline), view.text
        """The subject, and the body from the next line on."""
        self.body_start = len(view.subject) + 1 if view.subject and self.has_body else 0
        self._placed = lru_cache(CACHED_EDITS)(self._place)

    @property
    def has_body(self) -> bool:
        return bool(self._body.parts)

    @cached_property
    def parts(self) -> list[Part]:
        """Every text part that a reader may be shown."""
        return [*dict.fromkeys(p for body in (self._body, *self._others) for p in body.parts)]

    def holds(self, edit: Edit) -> bool:
        """Whether the edit can be written into every alternative, and shows in one."""
        if transfer := marks.transfer_of(edit):
            # Without that header, a mail program need not decode anything.
            changed = (part.can_recode(transfer) for part in self.parts)
            return "mime-version" in self._root.headers and any(changed)
        if self._is_in_subject(edit):
            return edit.end <= len(self._subject.text) and self._subject.holds(edit)
        return bool(self._placed(edit))

    def fitting(self, edits: Sequence[Edit]) -> Edits:
        """Those of the edits of `text` that the mail can hold together."""
        grown: dict[Part, Counter[int]] = defaultdict(Counter)

        def has_room(edit: Edit) -> bool:
            by_part = _by_part(self._in_body(edit))
            return all(part.has_room(each, grown[part]) for part, each in by_part.items())

        return tuple(edit for edit in edits if self.holds(edit) and has_room(edit))

    def raw_edits(self, edits: Sequence[Edit]) -> Edits:
        """Edits of `text`, as `fitting` left them, as edits of `raw`."""
        recode = next(filter(None, map(marks.transfer_of, edits)), None)
        by_part = _by_part([pair for edit in edits for pair in self._in_body(edit)])
        written = [
            each for part in self.parts for each in part.write(by_part.get(part, ()), recode)
        ]
        if in_subject := [edit for edit in edits if self._is_in_subject(edit)]:
            written.append(self._subject.write(apply_edits(self._subject.text, in_subject)))
        merged = merge_edits(sorted(written, key=lambda edit: (edit.start, edit.end)))
        return tuple(trimmed(edit) for edit in merged if edit.old != edit.new)

    def write(self, edits: Sequence[Edit]) -> str:
        return apply_edits(self.raw, self.raw_edits(edits))

    def with_text(self, text: str) -> str:
        """The mail with another text, as far as it can hold it: a variant of its own, or else
        a passage, which then stands for the whole body."""
        if 2 * len(text) > len(self.text):
            edits = differences(self.text, text)
            if (fitting := self.fitting(edits)) == tuple(edits) or not self.has_body:
                return self.write(fitting)
        firsts = {body.parts[0] for body in (self._body, *self._others) if body.parts}
        edits = [e for p in self.parts for e in p.write(p.replacing(text * (p in firsts)))]
        return apply_edits(self.raw, sorted(edits))

    def _is_in_subject(self, edit: Edit) -> bool:
        is_early = edit.start < self.body_start or not self.has_body
        return is_early and bool(self._subject.text) and not marks.transfer_of(edit)

    def _in_body(self, edit: Edit) -> Placed:
        if marks.transfer_of(edit) or self._is_in_subject(edit):
            return []
        return self._placed(edit) or []

    def _place(self, edit: Edit) -> Placed | None:
        if not self.has_body:
            return None
        edit, placed = edit.shifted(-self.body_start), Placed()
        # A new sentence is written word by word, so that the tags inside the old one keep theirs.
        is_long = len(edit.old.split(maxsplit=1)) > 1
        pieces = [e.shifted(edit.start) for e in differences(edit.old, edit.new)] if is_long else []
        for piece in pieces or [edit]:
            if (own := self._body.place(piece)) is None:
                return None
            placed += own
            for body, alignment in self._alignments:
                carried = alignment.carry(piece)
                found = body.place(carried[0]) if carried else None if carried is None else []
                if found is None:
                    return None
                # A part that stands beside the alternatives is in each of them.
                placed += [pair for pair in found if self._owners[pair[0]] is body]
        return placed

    @cached_property
    def _alignments(self) -> list[tuple[_Body, Alignment]]:
        return [(body, Alignment(self._body.text, body.text)) for body in self._others]

    @cached_property
    def _owners(self) -> dict[Part, _Body]:
        return {part: body for body in (*self._others, self._body) for part in body.parts}


def require_bytes(raw: str) -> None:
    if not raw.isascii() and max(raw) > "\xff":
        raise InputError(
            "With --mail raw a text is a whole mail, each byte as the character of the same "
            f"number (Latin-1). This one holds {max(raw)!a}."
        )


def _by_part(placed: Placed) -> dict[Part, list[Edit]]:
    grouped = defaultdict(list)
    for part, edit in placed:
        grouped[part].append(edit)
    return grouped
