"""When the next request may go: our own rate, and the waits that the server asks for."""

import asyncio
import math
import re
import time
from collections.abc import Coroutine
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import httpx

from attacker.oracle.faults import Fault, Kind
from attacker.oracle.settings import OracleSettings

NUMBER = re.compile(r"[0-9]+(\.[0-9]+)?")
UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}
PERIOD = re.compile(rf"([0-9]+(?:\.[0-9]+)?)({'|'.join(UNITS)})")
UNIX_SECONDS, UNIX_MILLISECONDS = 1e9, 1e12
"""A reset time above these is a moment, not a duration."""

T = TypeVar("T")


class Pacer:
    """Paces all calls to one server, so that they pause together."""

    def __init__(self, settings: OracleSettings) -> None:
        self._settings = settings
        self._line = asyncio.Lock()
        self._in_flight: set[asyncio.Task[Any]] = set()
        self._own_until = self._asked_until = 0.0
        """The ends of our own pause, and of the wait that the server asked for."""
        self._quota, self._quota_until = math.inf, 0.0
        """The requests that the server still allows, and when it will allow more."""

    @property
    def free_slots(self) -> int:
        return self._settings.concurrency - len(self._in_flight)

    async def wait(self) -> None:
        """Wait until one request may go. Calls are served in the order in which they came."""
        async with self._line:
            while not self.free_slots:
                await asyncio.wait(self._in_flight, return_when=asyncio.FIRST_COMPLETED)
            while (delay := self._delay()) > 0:
                await asyncio.sleep(delay)

    def is_ready(self) -> bool:
        """Whether a further request may go now. After a spent quota, one goes alone to renew it."""
        return self._quota >= 1 and max(self._own_until, self._asked_until) <= time.monotonic()

    def count(self, texts: int) -> None:
        """Charge a request to the server's quota and to `--rate`."""
        self._quota = max(self._quota - 1, 0)
        if self._settings.rate:
            self.pause(texts / self._settings.rate)

    def start(self, request: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Run a request in one of the `--concurrency` slots."""
        task = asyncio.create_task(request)
        self._in_flight.add(task)
        task.add_done_callback(self._in_flight.discard)
        return task

    def pause(self, seconds: float) -> None:
        self._own_until = max(self._own_until, time.monotonic() + seconds)

    def obey(self, headers: httpx.Headers) -> None:
        """Take note of the wait or the quota that a reply states."""
        now = time.monotonic()
        if (wait := retry_after(headers)) is not None:
            self._asked_until, self._quota_until = max(self._asked_until, now + wait), 0.0
        elif quota := tightest_quota(headers):
            left, seconds = quota
            # Within a window our own count may be lower: it includes the requests in flight.
            if now >= self._quota_until or left <= self._quota:
                self._quota, self._quota_until = left, now + seconds
        elif now >= self._quota_until:
            self._quota = math.inf

    def _delay(self) -> float:
        now = time.monotonic()
        asked = max(self._asked_until, self._quota_until if self._quota < 1 else 0.0) - now
        if asked > self._settings.max_wait:
            advice = f"--max-wait is {self._settings.max_wait:g} s: come back then, or raise it"
            raise Fault(Kind.FATAL, f"it asks for a wait of {asked:,.0f} s", advice=advice)
        return max(asked, self._own_until - now)


def retry_after(headers: httpx.Headers) -> float | None:
    """Return the seconds that the server asks us to wait, if it does."""
    for name in ("retry-after-ms", "x-ms-retry-after-ms"):
        if NUMBER.fullmatch(milliseconds := headers.get(name, "").strip()):
            return float(milliseconds) / 1000
    value = headers.get("retry-after", "").strip()
    return float(value) if NUMBER.fullmatch(value) else _seconds_until(value, headers)


def tightest_quota(headers: httpx.Headers) -> tuple[float, float] | None:
    """Return the requests left and the seconds until there are more, from any rate-limit header."""
    field = re.sub(r'"(?:[^"\\]|\\.)*"', "", headers.get("ratelimit", ""))
    found = [(_parameter("r", item), _parameter("t", item)) for item in field.split(",")]
    found.append((_parameter("remaining", field), _parameter("reset", field)))
    for prefix in ("ratelimit", "x-ratelimit", "x-rate-limit"):
        # A request takes a token at least, so the tokens left also bound the requests.
        for unit in ("", "-requests", "-tokens"):
            left, reset = (headers.get(f"{prefix}-{it}{unit}", "") for it in ("remaining", "reset"))
            found.append((left, reset))
    quotas = [
        (float(left), seconds)
        for left, reset in found
        if NUMBER.fullmatch(left) and (seconds := _reset_seconds(reset, headers)) is not None
    ]
    return min(quotas, key=lambda quota: (quota[0], -quota[1]), default=None)


def _parameter(name: str, field: str) -> str:
    match = re.search(rf"(?:^|[;,])\s*{name}=([^;,\s]*)", field)
    return match[1] if match else ""


def _reset_seconds(value: str, headers: httpx.Headers) -> float | None:
    if not NUMBER.fullmatch(value):
        return _seconds_until(value, headers)
    number = float(value)
    if number < UNIX_SECONDS:
        return number
    moment = number / 1000 if number >= UNIX_MILLISECONDS else number
    return max(0.0, moment - _server_time(headers))


def _seconds_until(when: str, headers: httpx.Headers) -> float | None:
    """Read a date, or a duration with units such as 2m59.5s."""
    if when and not PERIOD.sub("", when):
        return sum(float(count) * UNITS[unit] for count, unit in PERIOD.findall(when))
    moment = _timestamp(when)
    return None if moment is None else max(0.0, moment - _server_time(headers))


def _server_time(headers: httpx.Headers) -> float:
    """Return the time on the server's clock, which its dates refer to."""
    return _timestamp(headers.get("date", "")) or time.time()


def _timestamp(date: str) -> float | None:
    try:
        moment = parsedate_to_datetime(date)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
