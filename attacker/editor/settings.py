"""Settings of the default preset."""

from pydantic import Field

from attacker.frozen import Frozen


class EditorSettings(Frozen):
    max_passages: int = Field(600, ge=1)
    """Training reads at most this many passages of the messages. It bounds time and memory."""
