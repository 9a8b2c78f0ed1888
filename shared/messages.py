"""The message, which is the unit of data for both the attacker and the oracle."""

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
    """Return whether any message is the text of a mail, whose headers and markup are left out."""
    return any(message.from_mail for message in messages)
