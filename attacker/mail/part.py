"""Edits of one text part, written through its markup, its charset and its transfer encoding."""

import codecs
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from attacker.mail import marks
from attacker.mail.excerpt import erasing, locate
from attacker.mail.transfer import ENCODED_LINE, encode, encode_edits
from attacker.text.edits import Edit, apply_edits, merge_edits
from shared.mail.charsets import codec_for, encode_charset
from shared.mail.transfer import BASE64, QUOTED
from shared.mail.view import TextPart

LONGEST_LINE = 998
"""In bytes (RFC 5322)."""
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_LONG_LINE = re.compile(rf"(?=[^\r\n]{{{ENCODED_LINE + 1}}})([^\r\n]{{1,{ENCODED_LINE}}}) ")


class Part:
    def __init__(self, shown: TextPart, newline: str) -> None:
        self.entity, self.text, self.is_html = shown.entity, shown.text, shown.is_html
        self._shown, self._source, self._newline = shown, shown.excerpt.source, newline
        self._is_encoded = shown.entity.transfer in (BASE64, QUOTED)
        self._soft_break = " " * (shown.is_flowed + shown.deletes_space)
        self._holds: dict[str, bool] = {}

    def locate(self, edit: Edit) -> list[Edit] | None:
        """An edit of `text` as edits of the source. None if this part can't hold it."""
        new = edit.new if self.is_html else marks.as_seen(edit.new)
        if new == edit.old:
            return []
        if _CONTROL.search(new) or any(f"--{b}" in new for b in self.entity.boundaries):
            return None
        if self.is_html:
            new = "".join(c if self._can_write(c) else f"&#{ord(c)};" for c in marks.as_html(new))
        elif not all(map(self._can_write, new)):
            return None
        if self._shown.deletes_space:
            new = new.replace(" \n", "  \n")  # A reader deletes one space with the line break.
        newline = "\r\n" if self._has_crlf else "\n"
        located = locate(self._shown.excerpt, edit.start, edit.end, new.replace("\n", newline))
        # With no empty line before it, a changed first line could pass for a header.
        is_bare = self.entity.body_start == self.entity.headers_end
        return None if located and is_bare and located[0].start < self._first_line else located

    def replacing(self, text: str) -> list[Edit]:
        """Edits of the source that put `text` for all of its own, less what it can't hold."""
        edits = [Edit(0, 0, "", word) for word in re.findall(r"\S+\s*", f"{text}\n")]
        written = [each for edit in edits for each in self.locate(edit) or ()]
        kept = self._first_line * (self.entity.body_start == self.entity.headers_end)
        excerpt = self._shown.excerpt
        erased = erasing(excerpt)
        if self._shown.deletes_space and not self.is_html:  # Its soft breaks belong to no run.
            start, end = excerpt.opening, excerpt.closing
            erased = [Edit(start, end, self._source[start:end], "")]
        return [*written, *(edit for edit in erased if edit.start >= kept)]

    def can_recode(self, transfer: str) -> bool:
        entity = self.entity
        is_sound = entity.headers.get_content_maintype() == "text" and bool(self.text)
        return is_sound and entity.body_start > entity.headers_end and transfer != entity.transfer

    def has_room(self, edits: Sequence[Edit], grown: Counter[int]) -> bool:
        """Whether the source's lines stay short enough. `grown` keeps count for each line."""
        if self._is_encoded:
            return True
        starts, more = self._line_starts, Counter[int]()
        for edit in edits:
            line, last = (bisect_right(starts, at) - 1 for at in (edit.start, edit.end))
            size = max(len(self._bytes(piece)) for piece in self._wrapped(edit.new).split("\n"))
            if not edit.old and edit.new[-1:].isspace():
                # Words that are put in at one place are wrapped together, and so count once.
                place = -1 - edit.start
                more[place] = size = max(0, max(size, 2 * ENCODED_LINE) - grown[place])
            more[line] += size + sum(self._line_lengths[line + 1 : last + 1])
        lines = (line for line in more if line >= 0)
        # A line that is too long already is no worse for a change.
        if any(0 <= LONGEST_LINE - self._line_lengths[n] < grown[n] + more[n] for n in lines):
            return False
        grown.update(more)
        return True

    def write(self, edits: Sequence[Edit], recode: str | None = None) -> list[Edit]:
        """Edits of the source as edits of the raw mail, which may `recode` this part."""
        edits = merge_edits(sorted(edits, key=lambda edit: (edit.start, edit.end)))
        if not self._is_encoded:
            edits = [Edit(e.start, e.end, e.old, self._wrapped(e.new)) for e in edits]
        in_bytes, entity = self._in_bytes(edits) if edits else [], self.entity
        decoded = self._shown.decoded
        if recode is None or not self.can_recode(recode):
            written = in_bytes and encode_edits(in_bytes, decoded, entity.transfer, self._newline)
            return [edit.shifted(entity.body_start) for edit in written]
        old = decoded.source
        new = encode(apply_edits(decoded.text, in_bytes), recode, self._newline)
        if old.endswith("\n") and not new.endswith("\n"):
            new += "=" * (recode == QUOTED) + self._newline
        return [self._header_for(recode), Edit(entity.body_start, entity.end, old, new)]

    def _header_for(self, transfer: str) -> Edit:
        entity, at = self.entity, self.entity.headers_end
        if span := entity.value_span("content-transfer-encoding"):
            return Edit(*span, entity.raw[slice(*span)], transfer)
        return Edit(at, at, "", f"Content-Transfer-Encoding: {transfer}{self._newline}")

    def _in_bytes(self, edits: Sequence[Edit]) -> list[Edit]:
        data, whole = self._shown.decoded.text, self._bytes(apply_edits(self._source, edits))
        moved, position, end = [], 0, 0
        for edit in edits:
            start = end + len(self._bytes(self._source[position : edit.start]))
            position, end = edit.end, start + len(self._bytes(edit.old))
            moved.append(Edit(start, end, data[start:end], self._bytes(edit.new)))
        # A charset with shift states, or with two ways to write a character, has no such offsets.
        exact = end <= len(data) and apply_edits(data, moved) == whole
        return moved if exact else [Edit(0, len(data), data, whole)]

    def _bytes(self, text: str) -> str:
        return encode_charset(text, self._shown.codec).decode("latin-1")

    def _can_write(self, character: str) -> bool:
        """By the charset as it is declared, and not the wider one that it is read in."""
        if character not in self._holds:
            self._holds[character] = character.isascii() or character in self._characters
            with suppress(LookupError, ValueError):
                data = character.encode(self._declared)
                character.encode(self._shown.codec)
                is_8bit = self._is_encoded or self.entity.transfer in ("8bit", "binary")
                if data.decode(self._shown.codec) == character and (is_8bit or data.isascii()):
                    self._holds[character] = True
        return self._holds[character]

    def _wrapped(self, new: str) -> str:
        if len(new) <= ENCODED_LINE:
            return new
        return _LONG_LINE.sub(rf"\1{self._soft_break}{self._newline}", new)

    @cached_property
    def _declared(self) -> str:
        """A name that only mailers use, such as ks_c_5601-1987, means the wider charset."""
        try:
            return codecs.lookup(self._shown.charset or "ascii").name
        except (LookupError, ValueError):
            return codec_for(self._shown.charset) or "ascii"

    @cached_property
    def _characters(self) -> set[str]:
        return set(self._source)

    @cached_property
    def _has_crlf(self) -> bool:
        return "\r\n" in self._source if "\n" in self._source else self._newline == "\r\n"

    @cached_property
    def _first_line(self) -> int:
        return len(self._source.partition("\n")[0]) + 1

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self._source))]

    @cached_property
    def _line_lengths(self) -> list[int]:
        return [len(self._bytes(line.rstrip("\r"))) for line in self._source.split("\n")]
