"""What every reader works with: a file, the user's options, warnings and size limits."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import PurePosixPath
from typing import Literal, TypeVar

from shared.decoding import decode, encoding_of, unify_line_ends
from shared.errors import InputError

logger = logging.getLogger(__name__)

T = TypeVar("T")
LabelSource = Literal["folder", "file"]
Unit = Literal["line", "file"]

# The limits of one source. Sizes count after decompression.
MAX_BYTES = 2**30
MAX_MESSAGES = 1_000_000
MAX_TEXT_LENGTH = 1_000_000
MAX_COLUMNS = 1_000
MAX_NESTING = 4


class UnusedColumnError(InputError):
    """An option names a column, but the source has no columns."""


@dataclass(eq=False, slots=True)
class File:
    """A plain file. `name` is shown to the user, and `path` is its place within the source."""

    name: str
    path: PurePosixPath
    data: bytes
    label: str | None = None
    """The label of the messages that have none of their own."""
    unit: Unit | None = None
    """What counts as one message if the file is plain text. With None, the content decides."""

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()


@dataclass(slots=True)
class Entry:
    """A message as a reader finds it, with any number of labels in the source's spelling."""

    text: str
    labels: tuple[str, ...]
    id: str
    from_mail: bool = False


@dataclass
class Reading:
    """One call of `load_messages`: its options, and what the readers have to tell the user."""

    name: str
    text_column: str | None = None
    label_column: str | None = None
    wants_labels: bool = True
    encoding: str | None = None
    label_from: LabelSource | None = None
    one_per: Unit | None = None
    pick_label: str | None = None
    raw_mail: bool = False
    used: set[str] = field(default_factory=set)
    """The flags that some reader had a use for."""
    label_hints: set[str] = field(default_factory=set)
    """Advice that is shown if no message has a label in the end."""
    _notes: dict[tuple[str, str, str], list[str]] = field(default_factory=lambda: defaultdict(list))

    def text(self, file: File) -> str:
        """Decode the file, and note its encoding if that had to be guessed."""
        self.used.add("--encoding")
        encoding = self.encoding or encoding_of(file.data)
        if not self.encoding and not encoding.startswith("utf"):
            guess = f"read {{}} as {encoding}, which is a guess"
            self.note(guess, "file", file.path, "--encoding names another.")
        return unify_line_ends(decode(file.data, file.name, encoding))

    def note(self, what: str, unit: str, place: object, advice: str = "") -> None:
        """Add `place` to a warning, where `{}` in `what` becomes a count such as "3 files"."""
        self._notes[what, unit, advice].append(str(place))

    def leave_out(self, unit: str, place: object, reason: str) -> None:
        self.note(f"left out {{}} ({reason})", unit, place)

    def log_notes(self) -> None:
        """Log one warning for each kind of note, however many files or rows it covers."""
        for (what, unit, advice), places in self._notes.items():
            count = f"{len(places):,} {unit}{'s' * (len(places) > 1)}"
            warn(self.name, f"{what.format(count)}: {listed(places, 5)}. {advice}".strip())


def warn(name: object, text: str) -> None:
    logger.warning("%s: %s", name, text)


def listed(items: Sequence[str], most: int = 12) -> str:
    return ", ".join(map(repr, items[:most])) + ", …" * (len(items) > most)


def check_size(size: int, name: object) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{name}: the data is larger than the limit of {MAX_BYTES / 2**20:,.0f} MiB, "
            "counted after decompression. Use a part of it."
        )


def check_count(count: int, name: object) -> None:
    if count > MAX_MESSAGES:
        raise InputError(
            f"{name}: the data holds more than the limit of {MAX_MESSAGES:,} rows or files. "
            "Use a part of it."
        )


def take(items: Iterable[T], name: object) -> list[T]:
    """Return the items as a list, but refuse them as soon as they are too many."""
    taken = list(islice(items, MAX_MESSAGES + 1))
    check_count(len(taken), name)
    return taken
