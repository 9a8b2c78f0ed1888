"""What runs of format version 1 were made with, and need in order to resume on the same texts."""

from collections.abc import Sequence

_OPENING_WORDS = 20


def without_duplicates(texts: Sequence[str], of: Sequence[str]) -> list[str]:
    """Version 1 compared the first words alone."""

    def opening(text: str) -> tuple[str, ...]:
        return tuple(text.casefold().split(maxsplit=_OPENING_WORDS)[:_OPENING_WORDS])

    unwanted = {(), *map(opening, of)}
    return [text for text in texts if opening(text) not in unwanted]
