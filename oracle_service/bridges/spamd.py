"""`spamd://USER@HOST:PORT`: SpamAssassin's daemon, which takes one mail on each connection."""

import re
import socket
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from urllib.parse import unquote, urlsplit

import numpy as np

from oracle_service.bridges import confidences
from oracle_service.bridges.base import NoScore, Unavailable, quoted, two_classes
from oracle_service.models.base import Floats
from shared.envelope import as_mail
from shared.errors import InputError

USUAL_PORT = 783
MAX_REPLY_BYTES = 1 << 16
HALF_STEP = 0.05
"""spamd rounds to a tenth, so a spam at its threshold leads by about this much."""
PASSING_CODES = (b"69", b"75")
"""spamd's codes for "unavailable" and "temporary failure"."""

_STATUS = re.compile(rb"SPAMD/\d+\.\d+ +(\d+)\b")
_NUMBER = rb"(-?\d{1,15}(?:\.\d+)?)"
_VERDICT = re.compile(
    rb"^Spam: *(True|Yes|False|No) *; *%b */ *%b *\r?\n" % (_NUMBER, _NUMBER), re.I | re.M
)


class Spamd:
    def __init__(
        self, url: str, classes: Sequence[str], threshold: float | None, raw: bool, timeout: float
    ) -> None:
        self.classes = two_classes(classes, "spamd")
        if self.classes[0].casefold() == "spam":
            raise InputError("spamd's classes come in the order ham,spam.")
        user, host, port = _parse(url)
        self._url, self._address = url, (host, port)
        # spamd loads a user's preferences and Bayes store only if the request names the user.
        self._user_header = f"User: {user}\r\n".encode() if user else b""
        self._threshold, self._raw, self._timeout = threshold, raw, timeout

    def probabilities(self, texts: Sequence[str]) -> Floats:
        return confidences.from_scores(np.array(list(map(self._lead, texts))), 0)

    def _lead(self, text: str) -> float:
        """Return the points by which the mail is spam. They are below 0 for ham."""
        mail = (text if self._raw else as_mail(text, datetime.now(UTC))).encode("latin-1")
        reply = self._check(mail if mail.endswith(b"\n") else mail + b"\n")
        status, verdict = _STATUS.match(reply), _VERDICT.search(reply)
        if status and status[1] in PASSING_CODES:
            raise Unavailable(f"spamd answered {quoted(reply)}")
        if not status or status[1] != b"0" or not verdict:
            raise NoScore(f"spamd answered {quoted(reply) if reply else 'nothing'}")
        score = float(verdict[2])
        if self._threshold is not None:
            return score - self._threshold
        lead = score - float(verdict[3])
        is_spam = verdict[1].lower() in (b"true", b"yes")
        return max(lead, 0) + HALF_STEP if is_spam else min(lead + HALF_STEP, -HALF_STEP)

    def _check(self, mail: bytes) -> bytes:
        deadline = time.monotonic() + self._timeout
        try:
            connection = socket.create_connection(self._address, self._timeout)
        except OSError as error:
            raise Unavailable(f"can't reach {self._url}: {error.strerror or error}") from error
        reply = b""
        try:
            with connection:
                headers = b"%bContent-length: %d\r\n" % (self._user_header, len(mail))
                connection.sendall(b"CHECK SPAMC/1.5\r\n%b\r\n%b" % (headers, mail))
                connection.shutdown(socket.SHUT_WR)
                while b"\r\n\r\n" not in reply and len(reply) < MAX_REPLY_BYTES:
                    if (left := deadline - time.monotonic()) <= 0:
                        raise TimeoutError
                    connection.settimeout(left)
                    if not (chunk := connection.recv(MAX_REPLY_BYTES)):
                        break
                    reply += chunk
        except TimeoutError:
            cause = f"spamd did not answer within {self._timeout:g} s; see --timeout"
            raise NoScore(cause) from None
        except OSError as error:
            raise NoScore(f"the connection to spamd broke: {error.strerror or error}") from error
        return reply


def _parse(url: str) -> tuple[str, str, int]:
    """Return the user, which may be empty, the host and the port."""
    with suppress(ValueError):
        parts = urlsplit(url)
        user, extras = unquote(parts.username or ""), parts.path.strip("/") or parts.query
        if parts.hostname and user.isprintable() and parts.password is None and not extras:
            return user, parts.hostname, USUAL_PORT if parts.port is None else parts.port
    raise InputError(
        "Expected spamd://HOST:PORT or spamd://USER@HOST:PORT, such as spamd://127.0.0.1:783."
    )
