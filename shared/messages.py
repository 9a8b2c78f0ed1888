"""The unit of data on both sides."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Message:
    """A text and, where it is known, its true class."""

    text: str
    label: str | None = None
