"""Saying what is being done, again and again while one long call goes on."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

EVERY_SECONDS = 10.0

log = logging.getLogger(__name__)

Doing = Callable[[str], None]


@contextmanager
def progress() -> Iterator[Doing]:
    """Yield a function that names the current task, which a thread logs at intervals."""
    began, ended, task = time.monotonic(), threading.Event(), ["Starting"]

    def tell() -> None:
        while not ended.wait(EVERY_SECONDS):
            log.info("  %d s: %s.", time.monotonic() - began, task[0])

    teller = threading.Thread(target=tell, name="progress", daemon=True)
    teller.start()
    try:
        yield lambda name: task.__setitem__(0, name)
    finally:
        ended.set()
        teller.join()
