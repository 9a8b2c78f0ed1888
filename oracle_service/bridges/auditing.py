"""Listening to Python's audit events for a while, to see what a user's code does as it loads."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def listening(event: str, listener: Callable[..., None]) -> Iterator[None]:
    """Call `listener` with the arguments of each such event."""
    wanted: str | None = event

    def hook(name: str, arguments: tuple[Any, ...]) -> None:
        if name == wanted:
            listener(*arguments)

    sys.addaudithook(hook)
    try:
        yield
    finally:
        wanted = None  # A hook can't be removed.
