"""Turn edits of the text that a reader sees into edits of the whole mail."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from email.header import Header
from functools import cached_property, lru_cache
from itertools import accumulate

from attacker.mail import marks
from attacker.mail.alignment import Alignment, differences, trimmed
from attacker.mail.part import EditablePart
from attacker.text.edits import Edit, Edits, apply_edits, merge_edits
from shared.errors import InputError
from shared.mail.charsets import header
from shared.mail.view import NOT_IN_SUBJECT, Part, ReaderView

_ENCODED_IN = re.compile(r"=\?([\w.:-]{1,40})(?:\*[\w-]{1,40})?\?[bq]\?", re.IGNORECASE)
_LONG_LINE = re.compile(r"(?=.{70})(.{0,68}\S)(?= +\S)")
_TOO_LONG_FOR_A_LINE = re.compile(r"(?<!\S)\S{900}|(?<!\s)\s{900}")

Placed = list[tuple[EditablePart, Edit]]
"""Edits of the parts' sources, each with its part."""


class Mail(ReaderView[EditablePart]):
    """A whole mail whose `text` can be edited. All else in `raw` stays byte for byte."""

    def __init__(self, raw: str) -> None:
        require_bytes(raw)
        super().__init__(EditablePart(raw))
        self.has_body = bool(self.bodies[0])
        self.body_start = len(self.subject) + 1 if self.subject and self.has_body else 0
        """Where the body starts in `text`."""
        self.parts = [*dict.fromkeys(part for body in self.bodies for part in body)]
        """Every text part that a reader may be shown."""
        self._starts = [[0, *accumulate(len(p.text) + 1 for p in body)] for body in self.bodies]
        # The attacks try the same disguise of a word again and again.
        self._in_body = lru_cache(1024)(self._place_in_bodies)

    def holds(self, edit: Edit) -> bool:
        """Return whether the edit can be written into every alternative, and shows in one."""
        if transfer := marks.transfer_of(edit):
            # Without that header, a mail program need not decode anything.
            is_mime = "mime-version" in self.root.headers
            return is_mime and any(part.can_recode(transfer) for part in self.parts)
        if self._is_in_subject(edit):
            return edit.end <= len(self.subject) and not NOT_IN_SUBJECT.search(edit.new)
        return bool(self._in_body(edit))

    def fitting(self, edits: Sequence[Edit]) -> Edits:
        """Return those edits of `text` that the mail can hold together."""
        grown: dict[EditablePart, Counter[int]] = defaultdict(Counter)

        def has_room(edit: Edit) -> bool:
            by_part = self._by_part([edit])
            return all(part.has_room(each, grown[part]) for part, each in by_part.items())

        return tuple(edit for edit in edits if self.holds(edit) and has_room(edit))

    def raw_edits(self, edits: Sequence[Edit]) -> Edits:
        """Turn edits of `text`, as `fitting` returned them, into edits of `raw`."""
        recode = next(filter(None, map(marks.transfer_of, edits)), None)
        by_part = self._by_part(edits)
        written = [each for part in self.parts for each in part.write(by_part[part], recode)]
        if in_subject := [edit for edit in edits if self._is_in_subject(edit)]:
            written.append(self._write_subject(apply_edits(self.subject, in_subject)))
        return _merged(written)

    def write(self, edits: Sequence[Edit]) -> str:
        return apply_edits(self.raw, self.raw_edits(edits))

    def with_text(self, text: str) -> str:
        """Return the mail with another text, as far as the mail can hold it.

        A variant of the mail's own text is written as edits. Any other text replaces the body.
        """
        if 2 * len(text) > len(self.text):
            edits = differences(self.text, text)
            if (fitting := self.fitting(edits)) == tuple(edits) or not self.has_body:
                return self.write(fitting)
        firsts = {body[0] for body in self.bodies if body}
        edits = [e for p in self.parts for e in p.write(p.replacing(text if p in firsts else ""))]
        return apply_edits(self.raw, _merged(edits))

    def _by_part(self, edits: Iterable[Edit]) -> dict[EditablePart, list[Edit]]:
        grouped = defaultdict(list)
        for edit in edits:
            for part, each in self._in_body(edit):
                grouped[part].append(each)
        return grouped

    def _place_in_bodies(self, edit: Edit) -> Placed:
        """Place an edit of the body in every alternative. The list is empty if it doesn't fit."""
        if not self.has_body or marks.transfer_of(edit) or self._is_in_subject(edit):
            return []
        edit, placed = edit.shifted(-self.body_start), Placed()
        # A new sentence is written word by word, so that tags inside the old one keep their words.
        is_long = len(edit.old.split(maxsplit=1)) > 1
        pieces = [e.shifted(edit.start) for e in differences(edit.old, edit.new)] if is_long else []
        for piece in pieces or [edit]:
            if (own := self._place(piece, body=0)) is None:
                return []
            placed += own
            for body, alignment in enumerate(self._alignments, 1):
                if (carried := alignment.carry(piece)) is None:
                    return []
                if (found := self._place(carried[0], body) if carried else []) is None:
                    return []
                placed += [(part, each) for part, each in found if self._owners[part] == body]
        return placed

    def _place(self, edit: Edit, body: int) -> Placed | None:
        """Place an edit of the text of `bodies[body]` in the one part that it falls in."""
        index = bisect_right(self._starts[body], edit.start) - 1
        part, edit = self.bodies[body][index], edit.shifted(-self._starts[body][index])
        if edit.end > len(part.text):
            return None
        located = part.locate(edit if marks.is_marked(edit.new) else trimmed(edit))
        return None if located is None else [(part, each) for each in located]

    @cached_property
    def _alignments(self) -> list[Alignment]:
        shown, *others = ("\n".join(part.text for part in body) for body in self.bodies)
        return [Alignment(shown, other) for other in others]

    @cached_property
    def _owners(self) -> dict[EditablePart, int]:
        """The one body through which each part is edited, since a part can be in several."""
        return {part: n for n in [*range(1, len(self.bodies)), 0] for part in self.bodies[n]}

    def _is_in_subject(self, edit: Edit) -> bool:
        is_early = edit.start < self.body_start or not self.has_body
        return is_early and bool(self.subject) and not marks.transfer_of(edit)

    def _write_subject(self, text: str) -> Edit:
        """Write the subject plainly if it was and can be, else in its charset, else in UTF-8."""
        assert self.subject_span is not None
        old = self.raw[slice(*self.subject_span)]
        encoded = _ENCODED_IN.search(old)
        if encoded or not text.isascii() or "=?" in text or _TOO_LONG_FOR_A_LINE.search(text):
            own = encoded[1] if encoded else self.charset
            new = self._encode_subject(text, own or "utf-8") or self._encode_subject(text, "utf-8")
        else:
            new = _LONG_LINE.sub(rf"\1{self.root.newline}", text)
        return Edit(*self.subject_span, old, new)

    def _encode_subject(self, text: str, charset: str) -> str:
        """Return the header's value, or "" if the text would not be read back in that charset."""
        with suppress(LookupError, ValueError):
            text.encode(charset)
            value = Header(text, charset, 76, "Subject").encode(linesep=self.root.newline)
            read = header(Part(f"Subject: {value}\n\n").headers, "subject")
            if charset == "utf-8" or (_ENCODED_IN.search(value) and read == text.strip()):
                return value
        return ""


def _merged(written: Iterable[Edit]) -> Edits:
    """Put edits of `raw` in order. A header that several parts ask for is written once."""
    merged = merge_edits(sorted(dict.fromkeys(written), key=lambda edit: (edit.start, edit.end)))
    return tuple(trimmed(edit) for edit in merged if edit.old != edit.new)


def require_bytes(raw: str) -> None:
    if not raw.isascii() and max(raw) > "\xff":
        raise InputError(
            "With --mail raw a text is a whole mail, each byte as the character of the same "
            f"number (Latin-1). This one holds {max(raw)!a}."
        )
