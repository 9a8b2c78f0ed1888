"""How one source is to be read, and what the readers have to tell about it."""

import logging
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from shared.data.files import File
from shared.data.table import Columns
from shared.decoding import decode, encoding_of, unify_line_ends
from shared.errors import InputError

logger = logging.getLogger(__name__)

LabelSource = Literal["folder", "file"]
Unit = Literal["line", "file"]
_EXAMPLES = 5


class UnusedColumnError(InputError):
    """A column was named, and the source has none."""


@dataclass(slots=True)
class Entry:
    """A message as a reader finds it: with all of its labels, as they are spelt."""

    text: str
    labels: tuple[str, ...]
    id: str
    from_mail: bool = False


@dataclass
class Reading:
    """The user's options, as `load_messages` describes them, and what came of them."""

    name: str
    columns: Columns
    encoding: str | None = None
    label_from: LabelSource | None = None
    one_per: Unit | None = None
    picks_labels: bool = False
    raw_mail: bool = False
    used: set[str] = field(default_factory=set)
    """The flags that some reader had a use for."""
    label_headers: set[str] = field(default_factory=set)
    """Headers of the mail that could hold a label, and were not asked for."""
    unlabelled_files: int = 0
    """Plain text files among several, whose place gave no label."""
    _notes: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def text(self, file: File) -> str:
        self.used.add("--encoding")
        encoding = self.encoding or encoding_of(file.data)
        if not self.encoding and not encoding.startswith("utf"):
            note = f"read {{}} as {encoding}, which is a guess. --encoding names another"
            self.note(note, "file", file.path)
        return unify_line_ends(decode(file.data, file.name, encoding))

    def note(self, what: str, unit: str, place: object) -> None:
        """Count a `place` under a notice, in which `{}` stands for how many of `unit` it covers."""
        self._notes[what.replace("{}", f"{{}} {unit}{{s}}", 1)].append(str(place))

    def leave_out(self, unit: str, place: object, reason: str) -> None:
        self.note(f"left out {{}} ({reason})", unit, place)

    def tell(self) -> None:
        """One warning for each kind of notice, however many files or rows it covers."""
        for what, places in self._notes.items():
            counted = what.replace("{}", f"{len(places):,}", 1)
            counted = counted.replace("{s}", "s" * (len(places) > 1), 1)
            first, stop, rest = counted.partition(". ")
            shown = ", ".join(map(repr, places[:_EXAMPLES])) + ", …" * (len(places) > _EXAMPLES)
            logger.warning("%s: %s: %s.%s", self.name, first, shown, f" {rest}." if stop else "")
        self._notes.clear()
