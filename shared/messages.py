"""The unit of data on both sides."""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Message:
    """A text and, where it is known, its true class."""

    text: str
    label: str | None = None
    id: str | None = field(default=None, compare=False)
    """The source's own id where it has one, else its file and row."""
    from_mail: bool = field(default=False, compare=False)
    """Whether it was read from a mail, which has headers and markup besides its text."""


def came_from_mail(messages: Iterable[Message]) -> bool:
    """Whether any message was read from a mail. A rate on its text leaves out the rest of it."""
    return any(message.from_mail for message in messages)
