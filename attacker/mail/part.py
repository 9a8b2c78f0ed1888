"""One text part of a mail, through its three layers: transfer encoding, charset and markup."""

import codecs
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from attacker.mail import marks
from attacker.mail.reading import read_html, read_plain, write_html
from attacker.mail.structure import Entity
from attacker.mail.transfer import BASE64, ENCODED_LINE, QUOTED, encode, open_transfer
from attacker.text.edits import Edit, apply_edits, merge_edits
from shared.data.mail import codec_for
from shared.data.text import encoding_of, is_utf8

LONGEST_LINE = 998
"""In bytes (RFC 5322)."""
_KEEP = "surrogateescape"
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_LONG_LINE = re.compile(rf"(?=[^\r\n]{{{ENCODED_LINE + 1}}})([^\r\n]{{1,{ENCODED_LINE}}}) ")


class Part:
    def __init__(self, entity: Entity, newline: str) -> None:
        self.entity, self._newline = entity, newline
        headers, body = entity.headers, entity.raw[entity.body_start : entity.end]
        self.is_html = headers.get_content_type() == "text/html"
        self._is_encoded = entity.transfer in (BASE64, QUOTED)
        self._transfer = open_transfer(entity.transfer, body, newline)
        self._charset = headers.get_content_charset()
        self._codec, self._source = _decode(self._transfer.data.encode("latin-1"), self._charset)
        self._flowed = str(headers.get_param("format")).lower() == "flowed"
        deletes_space = str(headers.get_param("delsp")).lower() == "yes"
        self._soft_break = " " * (self._flowed + (self._flowed and deletes_space))
        self._excerpt = (
            read_html(self._source)
            if self.is_html
            else read_plain(self._source, flowed=self._flowed, deletes_space=deletes_space)
        )
        self.text = self._excerpt.text
        self._holds: dict[str, bool] = {}

    def locate(self, edit: Edit) -> list[Edit] | None:
        """An edit of `text` as edits of the source. None if this part can't hold it."""
        new = edit.new if self.is_html else marks.as_seen(edit.new)
        if new == edit.old:
            return []
        if _CONTROL.search(new) or any(f"--{b}" in new for b in self.entity.boundaries):
            return None
        if self.is_html:
            new = "".join(c if self._can_write(c) else f"&#{ord(c)};" for c in write_html(new))
        elif not all(map(self._can_write, new)):
            return None
        newline = "\r\n" if self._has_crlf else "\n"
        located = self._excerpt.locate(edit.start, edit.end, new.replace("\n", newline))
        # With no empty line before it, a changed first line could pass for a header.
        is_bare = self.entity.body_start == self.entity.headers_end
        return None if located and is_bare and located[0].start < self._first_line else located

    def replacing(self, text: str) -> list[Edit]:
        """Edits of the source that put `text` for all of its own, less what it can't hold."""
        edits = [Edit(0, 0, "", word) for word in re.findall(r"\S+\s*", f"{text}\n")]
        written = [each for edit in edits for each in self.locate(edit) or ()]
        kept = self._first_line * (self.entity.body_start == self.entity.headers_end)
        return [*written, *(edit for edit in self._excerpt.erasing() if edit.start >= kept)]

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
        if recode is None or not self.can_recode(recode):
            written = self._transfer.write(in_bytes) if in_bytes else []
            return [edit.shifted(entity.body_start) for edit in written]
        old = self._transfer.raw
        new = encode(apply_edits(self._transfer.data, in_bytes), recode, self._newline)
        if old.endswith("\n") and not new.endswith("\n"):
            new += "=" * (recode == QUOTED) + self._newline
        return [self._header_for(recode), Edit(entity.body_start, entity.end, old, new)]

    def _header_for(self, transfer: str) -> Edit:
        entity, at = self.entity, self.entity.headers_end
        if span := entity.value_span("content-transfer-encoding"):
            return Edit(*span, entity.raw[slice(*span)], transfer)
        return Edit(at, at, "", f"Content-Transfer-Encoding: {transfer}{self._newline}")

    def _in_bytes(self, edits: Sequence[Edit]) -> list[Edit]:
        data, whole = self._transfer.data, self._bytes(apply_edits(self._source, edits))
        moved, position, end = [], 0, 0
        for edit in edits:
            start = end + len(self._bytes(self._source[position : edit.start]))
            position, end = edit.end, start + len(self._bytes(edit.old))
            moved.append(Edit(start, end, data[start:end], self._bytes(edit.new)))
        # A charset with shift states, or with two ways to write a character, has no such offsets.
        exact = end <= len(data) and apply_edits(data, moved) == whole
        return moved if exact else [Edit(0, len(data), data, whole)]

    def _bytes(self, text: str) -> str:
        return text.encode(self._codec, _KEEP).decode("latin-1")

    def _can_write(self, character: str) -> bool:
        """By the charset as it is declared, and not the wider one that it is read in."""
        if character not in self._holds:
            self._holds[character] = character.isascii() or character in self._characters
            with suppress(LookupError, ValueError):
                data = character.encode(self._declared)
                character.encode(self._codec)
                is_8bit = self._is_encoded or self.entity.transfer in ("8bit", "binary")
                if data.decode(self._codec) == character and (is_8bit or data.isascii()):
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
            return codecs.lookup(self._charset or "ascii").name
        except (LookupError, ValueError):
            return codec_for(self._charset) or "ascii"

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


def _decode(data: bytes, charset: str | None) -> tuple[str, str]:
    """The codec that the bytes are in, and a text from which it can write them again."""
    codec = codec_for(charset)
    if codec is None or (not _decodes(data, codec) and (codec == "utf-8" or is_utf8(data))):
        codec = "ascii" if data.isascii() else encoding_of(data)
    with suppress(UnicodeError):
        source = data.decode(codec, _KEEP)
        source.encode(codec, _KEEP)
        return codec, source
    return "ascii", data.decode("ascii", _KEEP)


def _decodes(data: bytes, codec: str) -> bool:
    with suppress(UnicodeError):
        data.decode(codec)
        return True
    return False
