"""Learn how long a text the oracle takes, from the texts that it scores and refuses."""

import math
import string

from attacker.core.scoring import Answer

FEWEST_REFUSALS = 3
"""Refused texts, each longer than any that was scored, from which a limit on length is assumed."""


class SizeLimit:
    """Bisects between the longest text that was scored and the shortest longer one refused."""

    def __init__(self) -> None:
        self._longest = self._most_bytes = 0
        self._characters = set(string.printable)
        self._refused: list[tuple[int, set[str]]] = []
        """The length of each refused text, and its characters that no scored text had by then."""

    def observe(self, text: str, answer: Answer) -> None:
        if answer.refused:
            self._refused.append((len(text), set(text) - self._characters))
        elif answer.verdict:
            self._longest = max(self._longest, len(text))
            self._most_bytes = max(self._most_bytes, byte_length(text))
            if not text.isascii():
                self._characters.update(text)

    @property
    def too_long(self) -> float:
        """The shortest length that was refused. A text with a new character says nothing of it."""
        lengths = [n for n, new in self._refused if n > self._longest and new <= self._characters]
        return min(lengths) if len(lengths) >= FEWEST_REFUSALS else math.inf

    @property
    def characters(self) -> float:
        """The length to stay within."""
        return (self._longest + self.too_long) / 2

    def may_explain(self, text: str) -> bool:
        """Whether `text` may have been refused for its size, in characters, bytes or tokens."""
        larger = len(text) > self._longest or byte_length(text) > self._most_bytes
        return larger or set(text) <= self._characters


def byte_length(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))
