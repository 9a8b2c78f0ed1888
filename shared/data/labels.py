"""Labels as people type them."""

import re
import unicodedata
from collections.abc import Iterable

from shared.messages import Message

# Names that are a class wherever they stand: as a folder, a file or a column's only value.
USUAL_CLASSES = frozenset({"spam", "ham"})
_INVISIBLE = re.compile("[\\0\\u200b\\u2060\\ufeff]")


def tidy_label(label: str) -> str | None:
    """The label in lower case with single spaces and no full stop, or None if it is blank."""
    plain = _INVISIBLE.sub("", unicodedata.normalize("NFKC", label))
    return " ".join(plain.lower().split()).removesuffix(".") or None


def usual_class(name: str) -> str | None:
    label = tidy_label(name)
    return label if label in USUAL_CLASSES else None


def with_default_label(messages: list[Message], label: str | None) -> list[Message]:
    return [Message(message.text, message.label or label) for message in messages]


def match_label(label: str, classes: Iterable[str]) -> str | None:
    """The one class that `label` names, ignoring case, spacing and underscores."""
    names = set(classes)
    if label in names:
        return label
    matches = [name for name in names if _bare(name) == _bare(label)]
    return matches[0] if len(matches) == 1 else None


def _bare(label: str) -> str:
    return re.sub("[ _]", "", tidy_label(label) or "").casefold()
