"""What the client learns from failures: when to back off or give up, and what size to send."""

import math
import random
import time

import httpx

from attacker.oracle.faults import Fault, Kind
from attacker.oracle.settings import USUAL_PATIENCE, OracleSettings

TRANSIENT = (Kind.BUSY, Kind.SLOW, Kind.CRASHED)
MAX_FAILURES = 32
MAX_FAILURES_AT_START = 5
"""An oracle that has never answered, and is not merely busy, was probably named wrongly."""
MAX_DOUBLINGS = 4
WAITING_SHARE, SHORTEST_WAIT, LONGEST_WAIT = 1 / 3, 0.05, 60.0
"""Each try costs a query, so during a cold start a pause is this share of the wait so far."""
ANSWERS_PER_LANE = 16
"""After a failure, requests go one at a time, and each so many answers allow one more."""
STRAY_REFUSALS, ANSWERS_PER_TEXT = 2, 8
"""Every text of a refused batch is paid for again. So after more than a few refusals a request
holds one text, and each so many answers since the last refusal allow one more."""


class Health:
    """The failures since the last answer. The caller holds a lock."""

    def __init__(self, settings: OracleSettings) -> None:
        self._settings = settings
        self._jitter = random.Random()  # not the global generator, which a run seeds
        self._last_failure = self._lost_seconds = 0.0
        self._lanes = float(settings.concurrency)
        self.has_answered = False
        self.failures = 0
        self.refusals = 0
        """Texts that were refused since the last answer. A healthy oracle may refuse many."""
        self.last_kind: Kind | None = None
        self.doubtful = False
        """Whether queries were lost since the last answer, so that one text should go first."""
        self.waiting = False
        """Whether the oracle is starting up, and `--patience` says how long to wait for it."""

    @property
    def width(self) -> int:
        """The requests that one call may have in flight."""
        return int(self._lanes) if self.has_answered else 1

    def succeed(self) -> None:
        self._lanes = min(self._lanes + 1 / ANSWERS_PER_LANE, self._settings.concurrency)
        self.has_answered, self.doubtful, self.failures, self._lost_seconds = True, False, 0, 0.0
        self.refusals = 0

    def fail(self, fault: Fault, started: float, asked_wait: float | None) -> float | None:
        """Seconds to back off, or None if the oracle counts as dead."""
        self.last_kind, self._lanes = fault.kind, 1.0
        self.waiting = self._settings.patience != USUAL_PATIENCE and self._is_starting(fault)
        if started < self._last_failure:
            return 0.0  # it was in flight during the last failure, and shares its cause
        self._last_failure = time.monotonic()
        self.failures += 1
        # A server that names a wait is believed once: a lone text would waste a limited request.
        believed = asked_wait is not None and self.failures == 1
        self.doubtful |= fault.kind is not Kind.UNSENT and not believed
        self._lost_seconds += self._last_failure - started
        hopeful = self.has_answered or fault.kind in TRANSIENT
        most = MAX_FAILURES if hopeful else MAX_FAILURES_AT_START
        if self.failures >= most and not self.waiting:
            return None
        if self.failures > 1 and self._lost_seconds >= self._settings.patience:
            return None
        if fault.kind in (Kind.REJECTED, Kind.GARBLED):
            return 0.0
        longest = self._settings.backoff * 2.0 ** min(self.failures - 1, MAX_DOUBLINGS)
        pause = self._jitter.uniform(longest / 2, longest)
        if self.waiting:
            left = self._settings.patience - self._lost_seconds
            stretched = min(self._lost_seconds * WAITING_SHARE, LONGEST_WAIT, left)
            pause = max(pause, stretched, SHORTEST_WAIT)
        self._lost_seconds += max(pause, asked_wait or 0.0)
        return pause

    def _is_starting(self, fault: Fault) -> bool:
        """Once it has answered, a timeout or a gateway's error may be the fault of one text."""
        if fault.kind is Kind.UNSENT or fault.status == httpx.codes.SERVICE_UNAVAILABLE:
            return True
        return not self.has_answered and fault.kind in (Kind.BUSY, Kind.SLOW)


class BatchLimits:
    """How many texts, and how many characters, a request may hold. The caller holds a lock."""

    def __init__(self, texts: int) -> None:
        self.texts = self._ceiling = texts
        self.chars = math.inf
        self._most_texts = self._most_chars = 0
        self._refusals = self._since_refusal = 0

    @property
    def safe_texts(self) -> float:
        """The most texts to risk in one request."""
        if self._refusals <= STRAY_REFUSALS:
            return self.texts
        return min(self.texts, self._since_refusal / ANSWERS_PER_TEXT)

    def note_refused_text(self) -> None:
        self._refusals, self._since_refusal = self._refusals + 1, 0

    def accept(self, texts: int, chars: int) -> None:
        self._since_refusal += texts
        self._most_texts = max(self._most_texts, texts)
        self._most_chars = max(self._most_chars, chars)

    def refuse(self, texts: int, chars: int, stated: int | None) -> bool:
        """Learn from a request that was too large. True if the next ones will be smaller."""
        if stated is not None and 0 < stated < texts:
            self.texts = self._ceiling = min(self._ceiling, stated)
            return True
        if texts > max(self._most_texts, 1):
            self.texts = min(self.texts, max(self._most_texts, (texts + 1) // 2))
            return True
        # As many texts have passed before, so their length is to blame and not their number.
        if texts == 1:
            self.texts = self._ceiling
        self.chars = min(self.chars, max(self._most_chars, chars // 2))
        return False
