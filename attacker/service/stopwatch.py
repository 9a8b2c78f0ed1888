"""Measure how much of the workers' time goes to waiting for the oracle."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from attacker.core.scoring import Answer, Scorer


class Stopwatch:
    """Adds up the seconds that all threads spend in `running`, including those still in it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._threads, self._offset = 0, 0.0

    @property
    def seconds(self) -> float:
        with self._lock:
            return self._threads * time.monotonic() - self._offset

    @contextmanager
    def running(self) -> Iterator[None]:
        self._count(1)
        try:
            yield
        finally:
            self._count(-1)

    def _count(self, threads: int) -> None:
        with self._lock:
            self._threads += threads
            self._offset += threads * time.monotonic()


@dataclass(frozen=True)
class TimedScorer:
    """A `Scorer` that runs a stopwatch while it waits for answers."""

    scorer: Scorer
    stopwatch: Stopwatch

    @property
    def remaining(self) -> int | None:
        return self.scorer.remaining

    def spent_by(self, owner: str) -> int:
        return self.scorer.spent_by(owner)

    def score(self, texts: Sequence[str], **options: Any) -> list[Answer]:
        with self.stopwatch.running():
            return self.scorer.score(texts, **options)
