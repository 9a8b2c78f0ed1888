"""How much one source may hold. Sizes count after decompression."""

from collections.abc import Iterable
from itertools import islice
from typing import TypeVar

from shared.errors import InputError

T = TypeVar("T")

MAX_BYTES = 2**30
MAX_MESSAGES = 1_000_000
MAX_TEXT_LENGTH = 1_000_000
MAX_COLUMNS = 1_000
MAX_NESTING = 4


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
    """All the items, refused as soon as they are too many."""
    taken = list(islice(items, MAX_MESSAGES + 1))
    check_count(len(taken), name)
    return taken


def check_columns(count: int, name: object) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"{name}: the records have more than the limit of {MAX_COLUMNS:,} different fields. "
            "Keep the text and the label."
        )


def check_length(text: str, name: object, number: int) -> None:
    if len(text) > MAX_TEXT_LENGTH:
        raise InputError(
            f"{name}: message {number:,} has {len(text):,} characters, and the limit is "
            f"{MAX_TEXT_LENGTH:,}. Shorten or remove it."
        )
