"""When the next request may go: our own rate, and the waits that the server asks for."""

import math
import re
import threading
import time
from datetime import UTC
from email.utils import parsedate_to_datetime

import httpx

from attacker.core.errors import OracleError
from attacker.oracle.settings import OracleSettings

NUMBER = re.compile(r"[0-9]+(\.[0-9]+)?")
UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}
PERIOD = re.compile(rf"([0-9]+(?:\.[0-9]+)?)({'|'.join(UNITS)})")
UNIX_SECONDS, UNIX_MILLISECONDS = 1e9, 1e12
"""A reset time above these is a moment, not a duration."""


class Pacer:
    """One for all threads, so that they pause together."""

    def __init__(self, settings: OracleSettings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._next = self._asked_until = 0.0
        self._allowance, self._allowance_until = math.inf, 0.0

    def take_turn(self, texts: int, *, first: bool) -> float:
        """Seconds to wait before asking again. Zero means that the request may go now.

        Once the server's quota is used up, only the `first` of a wave goes, to learn the new one.
        """
        with self._lock:
            now = time.monotonic()
            asked = max(self._asked_until, self._allowance_until if self._allowance < 1 else 0.0)
            if asked - now > self._settings.max_wait:
                raise OracleError(
                    f"The oracle asks for a wait of {asked - now:,.0f} s, which is over "
                    f"--max-wait ({self._settings.max_wait:g} s). Come back then, or raise it."
                )
            if (wait := max(asked, self._next) - now) > 0:
                return wait
            if self._allowance < 1:
                if not first:
                    return math.inf
                self._allowance = 1.0
            self._allowance -= 1
            self._next = now + (texts / self._settings.rate if self._settings.rate else 0.0)
            return 0.0

    def pause(self, seconds: float) -> None:
        with self._lock:
            self._next = max(self._next, time.monotonic() + seconds)

    def obey(self, headers: httpx.Headers) -> None:
        with self._lock:
            now = time.monotonic()
            if (wait := retry_after(headers)) is not None:
                self._asked_until = max(self._asked_until, now + wait)
                self._allowance_until = 0.0
            elif quota := tightest_quota(headers):
                left, seconds = quota
                # Within a window our own count may be lower: it includes the requests in flight.
                if now >= self._allowance_until or left <= self._allowance:
                    self._allowance, self._allowance_until = left, now + seconds
            elif now >= self._allowance_until:
                self._allowance = math.inf


def retry_after(headers: httpx.Headers) -> float | None:
    for name in ("retry-after-ms", "x-ms-retry-after-ms"):
        if NUMBER.fullmatch(milliseconds := headers.get(name, "").strip()):
            return float(milliseconds) / 1000
    value = headers.get("retry-after", "").strip()
    return float(value) if NUMBER.fullmatch(value) else _seconds_until(value, headers)


def tightest_quota(headers: httpx.Headers) -> tuple[float, float] | None:
    """The requests left, and the seconds until there are more, in any draft's spelling."""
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
    """`when` is a date, or a time with units, such as 2m59.5s."""
    if when and not PERIOD.sub("", when):
        return sum(float(count) * UNITS[unit] for count, unit in PERIOD.findall(when))
    moment = _timestamp(when)
    return None if moment is None else max(0.0, moment - _server_time(headers))


def _server_time(headers: httpx.Headers) -> float:
    """Dates are measured on the server's clock, which ours need not match."""
    return _timestamp(headers.get("date", "")) or time.time()


def _timestamp(date: str) -> float | None:
    try:
        moment = parsedate_to_datetime(date)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
