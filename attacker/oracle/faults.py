"""The ways in which a request fails, and what each HTTP error means."""

import json
import re
from enum import Enum, auto
from typing import Any

import httpx

from attacker.oracle.secrets import Secrets

EXCERPT_CHARS = 300
MESSAGE_KEYS = ("detail", "error", "message", "Message", "title")
STATED_LIMIT = re.compile(r"(?:maximum allowed batch size|batch-size must be <=) (\d{1,9})")
SPENT_QUOTA = re.compile(
    r"insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_exceeded|budget-exhausted$"
)
THROTTLE = re.compile(r"Throttl|TooManyRequests|ThroughputExceeded|RequestLimitExceeded|SlowDown")
"""AWS names a throttle in the error's type, and may send it with the status 400."""


class Kind(Enum):
    UNSENT = auto()
    """No connection was made, so nothing was spent."""
    BUSY = auto()
    """The request is worth repeating after a wait."""
    SLOW = auto()
    """The request timed out, and is worth repeating in smaller batches."""
    CRASHED = auto()
    """The server failed, by chance or on one text of the batch."""
    REJECTED = auto()
    """The server will never take one text of the batch."""
    TOO_LARGE = auto()
    GARBLED = auto()
    """The reply holds no usable answer, or the server forbids another try."""
    BUDGET = auto()
    """The server's own budget has ended."""
    FATAL = auto()
    """No request can succeed until the user changes something."""


class Fault(Exception):
    """A request that brought no answers. Its message is the cause, and any advice."""

    def __init__(
        self,
        kind: Kind,
        cause: str,
        limit: int | None = None,
        status: int | None = None,
        advice: str = "",
    ) -> None:
        super().__init__(f"{cause} ({advice})" if advice else cause)
        self.kind = kind
        self.cause = cause
        """What happened, without the advice, which is about an oracle and its options."""
        self.limit = limit
        """The batch size that the server says it takes."""
        self.status = status


def excerpt(text: str, secrets: Secrets, chars: int = EXCERPT_CHARS) -> str:
    """Return one short, printable line. Secrets are hidden before the cut, which may halve one."""
    line = " ".join(secrets.hide(text).split())
    line = line if len(line) <= chars else line[:chars] + "..."
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)


def problem_in(body: bytes) -> dict[str, Any]:
    """Return the JSON object in an error's body. It may have none, whatever its content type."""
    try:
        document = json.loads(body)
    except (ValueError, RecursionError):
        return {}
    return document if isinstance(document, dict) else {}


def http_fault(status: int, headers: httpx.Headers, body: bytes, secrets: Secrets) -> Fault:
    """Classify an HTTP error by its status, its headers and what its body says."""
    problem = problem_in(body)
    inner = problem["error"] if isinstance(problem.get("error"), dict) else {}
    fields = (part[key] for part in (inner, problem) for key in MESSAGE_KEYS if key in part)
    said = next(fields, None)
    message = body.decode(errors="replace") if said is None else str(said)
    if isinstance(parameter := inner.get("param"), str) and parameter not in message:
        message = f"{parameter}: {message}"
    problem_type = str(problem.get("type"))
    codes = [str(part.get(key)) for part in (inner, problem) for key in ("type", "code", "__type")]
    codes.append(headers.get("x-amzn-errortype", ""))
    should_retry = headers.get("x-should-retry", "").lower()
    cause = f"HTTP {status}: {excerpt(message, secrets)}".removesuffix(": ")

    def fault(kind: Kind, advice: str = "", limit: int | None = None) -> Fault:
        return Fault(kind, cause, limit, status, advice)

    if any(map(SPENT_QUOTA.search, codes)) or status == 402:
        return fault(Kind.BUDGET, "the oracle's own budget has ended")
    if problem_type.endswith("#abnormal-usage-detected"):
        return fault(Kind.FATAL, "the server reports abnormal usage: ask its operator")
    throttled = any(map(THROTTLE.search, codes)) or problem.get("OriginalStatusCode") in (429, 503)
    if throttled and should_retry != "false":
        return fault(Kind.BUSY)
    if status in (401, 403, 407):
        return fault(Kind.FATAL, "access was refused: check --token-env and --header-env")
    if 300 <= status < 400:
        target = excerpt(re.sub(r"[?#].*|(?<=//)[^/]*@", "", headers.get("location", "")), secrets)
        cause += f" (redirects are not followed: if {target} is right, name it)"
        return fault(Kind.FATAL)
    if status in (404, 405, 406, 410, 415, 501):
        return fault(Kind.FATAL, "check the URL's path and --oracle-format")
    passing = status in (408, 409, 425, 429) or status > 500
    if should_retry == "false" and (passing or throttled or status == 500):
        return fault(Kind.GARBLED, "the server asks not to repeat the request")
    if passing or should_retry == "true":
        return fault(Kind.BUSY)
    if stated := STATED_LIMIT.search(message):
        return fault(Kind.TOO_LARGE, limit=int(stated[1]))
    if problem_type.endswith("batch-too-large"):
        limit = problem.get("limit")
        return fault(Kind.TOO_LARGE, limit=limit if isinstance(limit, int) else None)
    if problem_type.endswith("text-too-long"):
        return fault(Kind.REJECTED)
    if status == 413:
        return fault(Kind.BUSY if "retry-after" in headers else Kind.TOO_LARGE)
    if status == 400 and re.search(r"\bis not ready\b", message):  # MLServer, while it loads
        return fault(Kind.BUSY)
    if re.search(r"batch.{0,20}too (large|big)|too many (texts|inputs|instances)", message, re.I):
        return fault(Kind.TOO_LARGE)
    if "unexpected shape for input" in message:
        return fault(Kind.REJECTED, "--oracle-format triton sends [n, 1], and kserve-v2 sends [n]")
    if "unexpected inference" in message:
        return fault(Kind.REJECTED, "see --input-name and --output-name")
    return fault(Kind.CRASHED if status == 500 else Kind.REJECTED)
