"""How long to pause after a failed request, and when to give up on the server."""

import asyncio
import logging
import random
import time
from collections.abc import Callable

from attacker.oracle.faults import Fault, Kind
from attacker.oracle.pacing import Pacer, retry_after
from attacker.oracle.settings import USUAL_PATIENCE, OracleSettings
from attacker.oracle.transport import Reply, Transport

TRANSIENT = (Kind.BUSY, Kind.SLOW, Kind.CRASHED)
MAX_FAILURES = 32
MAX_FAILURES_AT_START = 5
"""The limit for an oracle that has never answered and is not busy. It was probably misnamed."""
MAX_DOUBLINGS = 4
COLD_START_SHARE, SHORTEST_PAUSE, LONGEST_PAUSE = 1 / 3, 0.05, 60.0
"""Each try costs a query, so during a cold start a pause is this share of the wait so far."""
LOGGED_PAUSE = 2
ANSWERS_PER_REQUEST = 16
"""After a failure, one request is in flight, and one more for each this many good replies."""

logger = logging.getLogger(__name__)


class Breaker:
    """Counts the failures since the last answer, to say how long to pause and when to give up."""

    def __init__(self, settings: OracleSettings) -> None:
        self._settings = settings
        self._jitter = random.Random()  # not the global generator, which a run seeds
        self._last_failure = self._lost_seconds = 0.0
        self._width = float(settings.concurrency)
        self.has_answered = False
        self.failures = 0
        self.refusals = 0
        """Refusals are counted apart from failures, because a healthy oracle may refuse texts."""
        self.last_kind: Kind | None = None
        self.one_text = False
        """Whether to send a single text next, so that an outage costs one query a try."""
        self.cold_start = False
        """Whether the oracle is starting up, and `--patience` says how long to wait for it."""

    @property
    def width(self) -> int:
        """The requests that one call may have in flight."""
        return int(self._width) if self.has_answered else 1

    def succeed(self) -> None:
        self._width = min(self._width + 1 / ANSWERS_PER_REQUEST, self._settings.concurrency)
        self.has_answered, self.one_text = True, False
        self.failures, self.refusals, self._lost_seconds = 0, 0, 0.0

    def fail(self, fault: Fault, started: float, asked_wait: float | None) -> float | None:
        """Return the seconds to pause, or None if the oracle counts as dead."""
        settings, kind = self._settings, fault.kind
        self.last_kind, self._width = kind, 1.0
        # Once the oracle has answered, a timeout or a gateway's error may be one text's fault.
        starting = not self.has_answered and kind in (Kind.BUSY, Kind.SLOW)
        starting |= kind is Kind.UNSENT or fault.status == 503
        self.cold_start = starting and settings.patience != USUAL_PATIENCE
        if started < self._last_failure:
            return 0.0  # The request was in flight during the last failure, and shares its cause.
        self._last_failure = time.monotonic()
        self._lost_seconds += self._last_failure - started
        self.failures += 1
        # A server that names a wait is believed once: a lone text would waste a limited request.
        believed = asked_wait is not None and self.failures == 1
        self.one_text |= kind is not Kind.UNSENT and not believed

        hopeful = self.has_answered or kind in (*TRANSIENT, Kind.TOO_LARGE)
        too_many = self.failures >= (MAX_FAILURES if hopeful else MAX_FAILURES_AT_START)
        too_long = self.failures > 1 and self._lost_seconds >= settings.patience
        if too_long or (too_many and not self.cold_start):
            return None
        if kind not in (*TRANSIENT, Kind.UNSENT):
            return 0.0
        longest = settings.backoff * 2.0 ** min(self.failures - 1, MAX_DOUBLINGS)
        pause = self._jitter.uniform(longest / 2, longest)
        if self.cold_start:
            left = settings.patience - self._lost_seconds
            stretched = min(self._lost_seconds * COLD_START_SHARE, LONGEST_PAUSE, left)
            pause = max(pause, stretched, SHORTEST_PAUSE)
        self._lost_seconds += max(pause, asked_wait or 0.0)
        return pause


class Channel:
    """Paces the requests to one server. It raises the `Fault` that makes it give up on the server.

    `role` is what the log calls the server.
    """

    def __init__(
        self, role: str, settings: OracleSettings, transport: Transport, breaker: Breaker
    ) -> None:
        self._role, self._retries = role, settings.retries
        self._transport, self._breaker = transport, breaker
        self.pacer = Pacer(settings)

    def post(self, body: bytes) -> asyncio.Task[Reply]:
        """Start a request. The caller has waited for `pacer` to allow it."""

        async def exchange() -> Reply:
            reply = await self._transport.post(body)
            self.pacer.obey(reply.headers)
            return reply

        return self.pacer.start(exchange())

    def back_off(self, fault: Fault, reply: Reply) -> None:
        """Pause every request, or raise `fault` if the server counts as dead."""
        asked = retry_after(reply.headers)
        pause = self._breaker.fail(fault, reply.started, asked)
        if pause is None or fault.kind is Kind.FATAL:
            raise fault
        if pause and (wait := max(pause, asked or 0.0)) >= LOGGED_PAUSE:
            logger.warning(
                "The %s failed (%s). The next try is in %.0f s.", self._role, fault.cause, wait
            )
        self.pacer.pause(pause)

    async def request(self, body: bytes, may_send: Callable[[], bool]) -> Reply | None:
        """Send a request that can't be split, and return the reply to its last try.

        `may_send` is asked before each try. If it says no, the result is None.
        """
        tries = 0
        while True:
            await self.pacer.wait()
            if not may_send():
                return None
            self.pacer.count(1)
            reply = await self.post(body)
            if (fault := reply.fault) is None or fault.kind not in (*TRANSIENT, Kind.UNSENT):
                self._breaker.succeed()
                return reply
            # Throttling, loading and a restart are not this request's fault, so they use no retry.
            restarting = fault.kind is Kind.UNSENT and self._breaker.has_answered
            tries += not (restarting or fault.status in (429, 503))
            is_last = tries > self._retries or fault.kind is Kind.SLOW  # It would be as slow again.
            if self._breaker.has_answered or not is_last:
                self.back_off(fault, reply)
            if is_last:
                return reply
