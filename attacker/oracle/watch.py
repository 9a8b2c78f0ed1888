"""Reads the output of a model's server: how it started, what it warns of and how it died."""

import logging
import os
import re
import selectors
import signal
import subprocess
import threading
from collections import deque

from attacker.core.errors import OracleError
from attacker.oracle.secrets import Secrets
from attacker.oracle.settings import ServedModel
from shared.bridging import DIGEST_IS, SCORING_AT, VERSION_MISMATCH
from shared.errors import InputError
from shared.terminal import printable

MOST_LINES = 20
"""Shown of those that look like warnings or errors, and as many again of the others."""
LINE_CHARS, LAST_LINES = 1_000, 5
PIPE_BYTES = 1 << 20
POLL_SECONDS = 0.05

_ADDRESS = re.compile(SCORING_AT.format(".*", r"(http://127\.0\.0\.1:\d+)") + "$")
_DIGEST = re.compile(DIGEST_IS.format("(?:([0-9a-f]{64})|unknown)"))
_MISMATCH = re.compile(
    rf".*{VERSION_MISMATCH}.*|Trying to unpickle estimator \w+ from version \S+ when using \S+ \S+"
)
"""Our server's sentence, or scikit-learn's own warning about a pickle that is loaded later."""
_ALARMING = re.compile("warn|error|exception|fail", re.IGNORECASE)
_TRACEBACK = re.compile("Traceback \\(most recent|During handling of the|The above exception was")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_REFUSAL = "Error: "

logger = logging.getLogger(__name__)


class ServerWatch:
    """Logs each distinct line of the server's stderr, less tracebacks, from a thread of its own.

    Once the server has started, its output may quote messages. It is then only logged, and never
    put in an error, since runs store those.
    """

    def __init__(self, child: "subprocess.Popen[bytes]", secrets: Secrets) -> None:
        self.death: str | None = None
        """How the server ended, if it did so by itself."""
        self._child, self._secrets = child, secrets
        self._address = ""
        self._mismatch: str | None = None
        self._served: ServedModel | None = None
        self._refusal: deque[str] = deque(maxlen=MOST_LINES)
        """Held back while loading, since an `Error:` and all that follows may be the last words."""
        self._last: deque[str] = deque(maxlen=LAST_LINES)
        self._shown: dict[bool, set[str]] = {True: set(), False: set()}
        self._in_traceback = self._closing = False
        self._settled = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="model output", daemon=True)
        self._thread.start()

    def wait_for_start(self) -> ServedModel:
        self._settled.wait()
        if self._served:
            return self._served
        if self._refusal and self._child.returncode == InputError.exit_code:
            cause = "\n".join(self._refusal).removeprefix(_REFUSAL)
            raise InputError(f"The oracle did not start: {cause}")
        raise OracleError(f"The oracle did not start. {self.death}{self._last_words()}")

    def close(self) -> None:
        """Log what the server has written so far, and stop watching."""
        self._closing = True
        self._thread.join()

    def _watch(self) -> None:
        try:
            self._read_output()
            if (status := self._child.returncode) is not None:
                self.death = f"The model's process {_ending(status)}."
                if self._served:
                    logger.error("%s%s", self.death, self._last_words())
        finally:
            self._settled.set()

    def _read_output(self) -> None:
        """The pipes' end is no sign of the server's, since its children may keep them open."""
        child, is_last = self._child, False
        assert child.stdout and child.stderr
        rests = {child.stdout.fileno(): b"", child.stderr.fileno(): b""}
        with selectors.DefaultSelector() as pipes:
            for pipe in rests:
                pipes.register(pipe, selectors.EVENT_READ)
            while not is_last:
                is_last = child.poll() is not None or self._closing
                ready = {key.fd for key, _ in pipes.select(0 if is_last else POLL_SECONDS)}
                for pipe, rest in rests.items():
                    chunk = os.read(pipe, PIPE_BYTES) if pipe in ready else b""
                    if pipe in ready and not chunk:
                        pipes.unregister(pipe)
                    *lines, rest = (rest + chunk + b"\n" * is_last).split(b"\n")
                    rests[pipe] = rest[-PIPE_BYTES:]
                    take = self._take if pipe == child.stderr.fileno() else self._last.append
                    for line in filter(str.strip, map(_as_displayed, lines)):
                        take(line)

    def _take(self, line: str) -> None:
        starting = self._served is None
        if starting and (address := _ADDRESS.search(line)):
            self._address = f"{address[1]}/score"
        elif starting and self._address and (digest := _DIGEST.fullmatch(line)):
            for held in self._refusal:
                self._show(held)
            self._served = ServedModel(self._address, digest[1], self._mismatch)
            self._last.clear()
            self._settled.set()
        elif _TRACEBACK.match(line) or (self._in_traceback and line.startswith(" ")):
            self._in_traceback = True
        else:
            self._in_traceback = False
            self._last.append(line)
            if mismatch := _MISMATCH.search(line):
                self._mismatch = mismatch[0]
                if self._served:
                    self._served.version_mismatch = mismatch[0]
            if starting and (self._refusal or line.startswith(_REFUSAL)):
                self._refusal.append(line)
            else:
                self._show(line)

    def _show(self, line: str) -> None:
        shown = self._shown[bool(_ALARMING.search(line))]
        if line not in shown and len(shown) <= MOST_LINES:
            shown.add(line)
            more = len(shown) > MOST_LINES
            note = "More lines are left out. `dancin-oracle serve` shows them all."
            logger.warning("Model: %s", note if more else self._short(line))

    def _last_words(self) -> str:
        lines = "".join(f"\n  {self._short(line)}" for line in self._last)
        return f" Its last output:{lines}" if lines else ""

    def _short(self, line: str) -> str:
        line = self._secrets.hide(line)
        return printable(line[:LINE_CHARS]) + "..." * (len(line) > LINE_CHARS)


def _as_displayed(line: bytes) -> str:
    """Without colours, and without what a progress bar has written over."""
    return _COLOUR.sub("", line.rstrip().rpartition(b"\r")[2].decode(errors="replace"))


def _ending(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    hint = ", as happens when memory runs out" if -status == signal.SIGKILL else ""
    return f"was killed by signal {-status} ({signal.strsignal(-status)}){hint}"
