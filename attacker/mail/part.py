"""Write edits of one text part through its markup, its charset and its transfer encoding."""

import codecs
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Self

from attacker.mail import marks
from attacker.mail.alignment import differences
from attacker.text.edits import Edit, apply_edits, edit_size, merge_edits
from shared.mail.charsets import codec_for, encode_charset
from shared.mail.excerpt import Excerpt
from shared.mail.transfer import (
    BASE64,
    ENCODED_LINE,
    QUOTED,
    encode_transfer,
    escape_quoted,
    fold_quoted,
)
from shared.mail.view import Part

LONGEST_LINE = 998
"""The most bytes that a line of a mail may have (RFC 5322)."""
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_LONG_LINE = re.compile(rf"(?=[^\r\n]{{{ENCODED_LINE + 1}}})([^\r\n]{{1,{ENCODED_LINE}}}) ")
_EIGHT_BIT = ("8bit", "binary")
_CHARSET = re.compile(r'(?i)"[^"]*+"|(;\s*+charset\s*+=\s*+)(?:(")[^"]*+"|(?:\s*+[^;\s]++)*+)')
"""The charset parameter, or a quoted string, in which nothing is a parameter."""
_UNDECODED = re.compile(r"[\x1b\udc80-\udcff]")


class EditablePart(Part):
    """A part that can be edited. An edit goes from `text` to `source`, to bytes, and to `raw`."""

    parents: tuple["EditablePart", ...] = ()
    """The parts around this one, from the whole mail inwards."""

    def locate(self, edit: Edit) -> list[Edit] | None:
        """Turn an edit of `text` into edits of `source`, or return None if it doesn't fit."""
        new = edit.new if self.is_html else marks.as_seen(edit.new)
        if new == edit.old:
            return []
        if _CONTROL.search(new) or any(f"--{boundary}" in new for boundary in self.boundaries):
            return None
        if self.is_html:
            new = "".join(c if self._can_write(c) else f"&#{ord(c)};" for c in marks.as_html(new))
        elif not all(map(self._can_write, new)) and self._type_in_utf8 is None:
            return None
        if self.deletes_space:
            new = new.replace(" \n", "  \n")  # A reader deletes one space with the line break.
        new = new.replace("\n", self._source_newline)
        located = _source_edits(self.excerpt, edit.start, edit.end, new)
        if located and self.deletes_space and not self.is_html:
            # The soft breaks go too, or a line could start with a space, which a reader drops.
            start, end = located[0].start, located[-1].end
            located = [Edit(start, end, self.source[start:end], new)]
        return None if located and located[0].start < self._first_editable else located

    def replacing(self, text: str) -> list[Edit]:
        """Return edits of `source` that replace the text, leaving out words that don't fit."""
        edits = [Edit(0, 0, "", word) for word in re.findall(r"\S+\s*", f"{text}\n")]
        written = [each for edit in edits for each in self.locate(edit) or ()]
        spans = [(start, end) for _, start, end, kind in self.excerpt.runs if kind != "locked"]
        if self.deletes_space and not self.is_html:  # Its soft breaks belong to no run.
            spans = [(self.excerpt.opening, self.excerpt.closing)]
        erased = [Edit(s, e, self.source[s:e], "") for s, e in spans if s >= self._first_editable]
        return written + erased

    def can_recode(self, transfer: str) -> bool:
        if transfer == QUOTED and self.codec.startswith(("utf-16", "utf-32")):
            return False  # Its line ends would be written as single bytes.
        return self._is_sound and bool(self.text) and transfer != self.transfer

    def has_room(self, edits: Sequence[Edit], grown: Counter[int]) -> bool:
        """Return whether the lines stay short enough. If so, add each line's growth to `grown`."""
        if self.transfer in (BASE64, QUOTED):
            return True
        starts, lengths = self._lines
        more = Counter[int]()
        for edit in edits:
            if not all(map(self._can_write, edit.new)):
                continue  # The part then gets an encoding that suits its lines.
            line, last = (bisect_right(starts, at) - 1 for at in (edit.start, edit.end))
            size = max(len(self._bytes(piece)) for piece in self._wrapped(edit.new).split("\n"))
            if not edit.old and edit.new[-1:].isspace():
                # Words that are put in at one place are wrapped together, and so count once.
                # A negative key holds the count for that place.
                place = -1 - edit.start
                more[place] = size = max(0, max(size, 2 * ENCODED_LINE) - grown[place])
            more[line] += size + sum(lengths[line + 1 : last + 1])
        # A line that is too long already is no worse for a change.
        if any(0 <= LONGEST_LINE - lengths[n] < grown[n] + more[n] for n in more if n >= 0):
            return False
        grown.update(more)
        return True

    def write(self, edits: Sequence[Edit], recode: str | None = None) -> list[Edit]:
        """Turn edits of `source` into edits of `raw`. `recode` names a new transfer encoding.

        Several parts may return the same edit of a header that they share.
        """
        transfers = [recode if recode and self.can_recode(recode) else self.transfer]
        beyond = {c for edit in edits for c in edit.new if not self._can_write(c)}
        if not beyond:
            return self._sent_as(transfers[0], self._in_bytes(edits, self.codec) if edits else [])
        mails = [part for part in (*self.parents, self) if part._is_mail]
        head = [m._header("MIME-Version", "1.0") for m in mails if "mime-version" not in m.headers]
        keeps_charset = all(_encoded(c, self.charset or "ascii", self.codec) for c in beyond)
        if not keeps_charset and self._type_in_utf8:
            head.append(self._header("Content-Type", self._type_in_utf8))
        in_bytes = self._in_bytes(edits, self.codec if keeps_charset else "utf-8")
        if transfers[0] not in (BASE64, QUOTED, "binary"):
            data = apply_edits(self.decoded.text, in_bytes)
            longest = max(len(line.rstrip("\r")) for line in data.split("\n"))
            transfers = ["8bit"] * (longest <= LONGEST_LINE and "\0" not in data) + [QUOTED]
        return head + min((self._sent_as(each, in_bytes) for each in transfers), key=edit_size)

    def _sent_as(self, transfer: str, in_bytes: list[Edit]) -> list[Edit]:
        """Turn edits of the bytes into edits of `raw`, with the headers that `transfer` needs."""
        head = []
        if transfer == "8bit" != self.transfer:  # The parts around it have to say so too.
            narrow = (part for part in (*self.parents, self) if part.transfer not in _EIGHT_BIT)
            head = [part._header("Content-Transfer-Encoding", transfer) for part in narrow]
        elif transfer != self.transfer:
            return self._recoded(apply_edits(self.decoded.text, in_bytes), transfer)
        elif in_bytes and self.transfer == BASE64:
            start, end = self.decoded.opening, self.decoded.closing
            new = encode_transfer(apply_edits(self.decoded.text, in_bytes), BASE64, self.newline)
            in_bytes = [Edit(start, end, self.decoded.source[start:end], new)]
        elif self.transfer == QUOTED:
            in_bytes = self._in_quoted(in_bytes)
        return head + [edit.shifted(self.body_start) for edit in in_bytes]

    def _in_bytes(self, edits: Sequence[Edit], codec: str) -> list[Edit]:
        """Turn edits of `source` into edits of the bytes, which are then all in `codec`."""
        edits = merge_edits(sorted(edits, key=lambda edit: (edit.start, edit.end)))
        if self.transfer not in (BASE64, QUOTED):
            edits = [Edit(e.start, e.end, e.old, self._wrapped(e.new)) for e in edits]
        data, whole = self.decoded.text, self._bytes(apply_edits(self.source, edits), codec)
        moved, position, end = [], 0, 0
        for edit in edits:
            start = end + len(self._bytes(self.source[position : edit.start]))
            position, end = edit.end, start + len(self._bytes(edit.old))
            moved.append(Edit(start, end, data[start:end], self._bytes(edit.new, codec)))
        # The bytes between the edits change too with another charset, or one with shift states.
        is_exact = end <= len(data) and apply_edits(data, moved) == whole
        return moved if is_exact else differences(data, whole)

    def _in_quoted(self, edits: Sequence[Edit]) -> list[Edit]:
        """Turn edits of the bytes into edits of whole quoted-printable lines, folded anew."""
        data, body = self.decoded.text, self.decoded.source
        located, position = [], 0
        for edit in edits:
            # A sender's unescaped "=" would make an escape of the new characters after it.
            stray = data.find("=", max(position, edit.start - 2), edit.start)
            start, position = edit.start if stray < 0 else stray, edit.end
            new = escape_quoted(data[start : edit.start] + edit.new, self.newline)
            located += _source_edits(self.decoded, start, edit.end, new) or []
        stretches: dict[int, list[Edit]] = {}  # The edits of whole lines, by the lines' start.
        ends, end = {}, -1
        for edit in located:
            if edit.start > end:
                start = body.rfind("\n", 0, edit.start) + 1
            if edit.end > end:
                end = ends[start] = (
                    found if (found := body.find("\n", edit.end)) >= 0 else len(body)
                )
            stretches.setdefault(start, []).append(edit.shifted(-start))
        changed = []
        for start, within in stretches.items():
            old = body[start : ends[start]]
            new = fold_quoted(apply_edits(old, within), self.newline)
            changed.append(Edit(start, ends[start], old, new))
        return changed

    def _recoded(self, data: str, transfer: str) -> list[Edit]:
        old, new = self.decoded.source, encode_transfer(data, transfer, self.newline)
        if old.endswith("\n") and not new.endswith("\n"):
            new += "=" * (transfer == QUOTED) + self.newline
        head = self._header("Content-Transfer-Encoding", transfer)
        return [head, Edit(self.body_start, self.end, old, new)]

    def _header(self, name: str, value: str) -> Edit:
        """Return the edit of `raw` that sets a header, or adds it."""
        if span := self.value_span(name):
            return Edit(*span, self.raw[slice(*span)], value)
        return Edit(self.headers_end, self.headers_end, "", f"{name}: {value}{self.newline}")

    def _children(self) -> list[Self]:
        for child in (children := super()._children()):
            child.parents = (*self.parents, self)
        return children

    def _bytes(self, text: str, codec: str | None = None) -> str:
        return encode_charset(text, codec or self.codec).decode("latin-1")

    def _can_write(self, character: str) -> bool:
        if character.isascii() or character in self._characters:
            return True
        data = _encoded(character, self.charset or "ascii", self.codec)
        return bool(data) and (data.isascii() or self.transfer in (BASE64, QUOTED, *_EIGHT_BIT))

    def _wrapped(self, new: str) -> str:
        if len(new) <= ENCODED_LINE:
            return new
        soft_break = " " * (self.is_flowed + self.deletes_space)
        return _LONG_LINE.sub(rf"\1{soft_break}{self.newline}", new)

    @property
    def _is_mail(self) -> bool:
        """Whether this is the whole mail or a forwarded one."""
        return not self.parents or self.parents[-1].type.startswith("message/")

    @property
    def _is_sound(self) -> bool:
        return self.type.startswith("text/") and self.body_start > self.headers_end

    @cached_property
    def _type_in_utf8(self) -> str | None:
        """The part's `Content-Type` with the charset UTF-8, or None if that might garble text."""
        declared, root = codec_for(self.charset), (*self.parents, self)[0]
        if self.codec not in (declared or "ascii", "utf-8") or _UNDECODED.search(self.source):
            return None
        # Mail programs read a header's unencoded bytes in the body's charset.
        if declared not in (None, "utf-8") and re.search(
            "[^\t-\r -~]", self.raw[: root.headers_end]
        ):
            return None
        old = self._header("Content-Type", "").old or "text/plain"
        new = _CHARSET.sub(lambda m: m.expand(r"\1\2utf-8\2") if m[1] else m[0], old)
        if self.headers.get_param("charset") is None:
            new += f"{';' * (not new.rstrip().endswith(';'))} charset=utf-8"
        is_read = Part(f"Content-Type: {new}\n\n").headers.get_content_charset() == "utf-8"
        return new if is_read and self._is_sound else None

    @cached_property
    def newline(self) -> str:
        """The line end of the mail's first header."""
        raw = self.raw
        end = raw.find("\n", raw.find("\n") + 1 if raw.startswith("From ") else 0)
        return "\r\n" if raw[end - 1 : end + 1] == "\r\n" else "\n"

    @cached_property
    def _source_newline(self) -> str:
        return next((end for end in ("\r\n", "\n") if end in self.source), self.newline)

    @cached_property
    def _characters(self) -> set[str]:
        return set(self.source)

    @cached_property
    def _first_editable(self) -> int:
        """Where edits may start. With no blank line above, a first line could become a header."""
        return 0 if self.body_start > self.headers_end else len(self.source.partition("\n")[0]) + 1

    @cached_property
    def _lines(self) -> tuple[list[int], list[int]]:
        """Where each line of `source` starts, and how many bytes it has."""
        starts = [0, *(match.end() for match in re.finditer("\n", self.source))]
        return starts, [len(self._bytes(line.rstrip("\r"))) for line in self.source.split("\n")]


def _source_edits(excerpt: Excerpt, start: int, end: int, new: str) -> list[Edit] | None:
    """Return the edits of the source that put `new` for `text[start:end]`, or None if locked."""
    if (spans := excerpt.locate(start, end)) is None:
        return None
    return [Edit(s, e, excerpt.source[s:e], "" if n else new) for n, (s, e) in enumerate(spans)]


@lru_cache(4096)
def _encoded(character: str, charset: str, codec: str) -> bytes:
    """Encode a character in the declared `charset`, if the wider `codec` reads it back the same."""
    try:
        declared = codecs.lookup(charset).name
    except (LookupError, ValueError):  # Some names, such as ks_c_5601-1987, only mailers use.
        declared = codec_for(charset) or "ascii"
    with suppress(LookupError, ValueError):
        data = character.encode(declared)
        if character.encode(codec) and data.decode(codec) == character:
            return data
    return b""
