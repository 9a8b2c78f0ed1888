"""Run the garbage collector less often: at Python's default, it takes up to a fifth of a scan."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

ALLOCATIONS_PER_COLLECTION = 500_000


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """Raise the collector's threshold, and put it back afterwards."""
    before = gc.get_threshold()
    # The threshold is left alone if the caller turned collection off, or another call raised it.
    if not 0 < before[0] < ALLOCATIONS_PER_COLLECTION:
        yield
        return
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(*before)
