"""Train and serve oracles by `dancin-oracle`'s command line. Its code is never imported here."""

import json
import logging
import os
import re
import selectors
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from attacker.core.errors import OracleError
from attacker.core.files import write_lines
from attacker.oracle.secrets import Secrets
from attacker.oracle.settings import OracleSettings, ServedModel
from shared.bridging import DIGEST_IS, ORIGIN_IS, SCORING_AT, VERSION_MISMATCH, ModelOrigin
from shared.errors import InputError
from shared.messages import Message
from shared.terminal import printable

GRACE_SECONDS = 3
"""The time in which a server can end what it has started, before its whole group is killed."""

# The child ends its group when its stdin closes, so that not even kill -9 of the parent strands it.
_LAUNCHER = f"""
import os, runpy, signal, threading, time, warnings
def leave(parent=os.dup(0)):
    os.read(parent, 1)
    os.killpg(0, signal.SIGTERM)
    time.sleep({GRACE_SECONDS})
    os.killpg(0, signal.SIGKILL)
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
threading.Thread(target=leave, daemon=True).start()
warnings.formatwarning = lambda message, category, *_: (
    category.__name__ + ": " + " ".join(str(message).split()) + os.linesep
)
runpy.run_module("oracle_service", run_name="__main__")
"""
_PLAIN_OUTPUT = {"TQDM_DISABLE": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}

MOST_LINES = 20
"""Show this many lines that look like warnings or errors, and as many others."""
LINE_CHARS, LAST_LINES = 1_000, 5
PIPE_BYTES = 1 << 20
POLL_SECONDS = 0.05

_ADDRESS = re.compile(SCORING_AT.format(".*", r"(http://127\.0\.0\.1:\d+)") + "$")
_ORIGIN = re.compile(ORIGIN_IS.format(r'(\{"hardened": .*\})'))
_DIGEST = re.compile(DIGEST_IS.format("(?:([0-9a-f]{64})|unknown)"))
_MISMATCH = re.compile(
    rf"^.*{VERSION_MISMATCH}.*|Trying to unpickle estimator \w+ from version \S+ when using \S+ \S+"
)
"""Matches our server's sentence, or scikit-learn's warning about a pickle that loads later."""
_ALARMING = re.compile("warn|error|exception|fail", re.IGNORECASE)
_TRACEBACK = re.compile("Traceback \\(most recent|During handling of the|The above exception was")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_REFUSAL = "Error: "

logger = logging.getLogger(__name__)


@contextmanager
def serving_model(settings: OracleSettings) -> Iterator[OracleSettings]:
    """Yield `settings` with an address that answers. A `model` is served, unless it already is."""
    if settings.model is None or settings.address:
        yield settings
        return
    options = [f"--classes={','.join(names)}"] if (names := _model_classes(settings)) else []
    if settings.threshold is not None and settings.model_decides:
        options.append(f"--threshold={settings.threshold!r}")
    if settings.independent:
        options.append("--scores=independent")
    if settings.mail == "raw":
        options.append("--mail=raw")
    if settings.one_text_at_a_time:
        options += [f"--timeout={settings.timeout!r}", f"--concurrency={settings.concurrency}"]
    with _serving(settings.model, *options) as served:
        yield settings.served_as(served)


def _model_classes(settings: OracleSettings) -> list[str]:
    """Return `--classes` under the model's own names. `--label-map` is applied to its answers."""
    return [
        label
        for name in settings.classes
        for label in [own for own, new in settings.label_map.items() if new == name] or [name]
    ]


def train_oracle(messages: Iterable[Message], model: Path, *command: str | Path) -> None:
    """Write the model file with `dancin-oracle COMMAND`, unless an earlier call has."""
    if model.exists():
        return
    data = model.with_suffix(".data.jsonl")
    write_lines(data, (json.dumps({"text": m.text, "label": m.label}) for m in messages))
    try:
        with _oracle(*command, "--data", data, "--out", model, stdout=subprocess.DEVNULL) as child:
            said = b"".join(child.stderr or ()).decode(errors="replace")
            if child.wait():
                raise OracleError(f"The oracle could not be trained: {said.strip()}")
    finally:
        data.unlink()


@contextmanager
def serving_oracle(model: Path | str, *options: str) -> Iterator[str]:
    """Yield the scoring URL, on a free loopback port."""
    with _serving(model, *options) as served:
        yield served.address


@contextmanager
def _serving(model: Path | str, *options: str) -> Iterator[ServedModel]:
    with (
        _oracle("serve", "--model", model, "--port", "0", *options) as child,
        closing(ServerWatch(child, Secrets("", str(model)))) as watch,
    ):
        served = watch.wait_for_start()
        try:
            yield served
        except OracleError:
            served.raise_if_dead()
            raise


@contextmanager
def _oracle(
    *arguments: str | Path, stdout: int = subprocess.PIPE
) -> Iterator["subprocess.Popen[bytes]"]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("DANCIN_ORACLE_")}
    child = subprocess.Popen(
        [sys.executable, "-P", "-u", "-c", _LAUNCHER, *arguments],
        env=inherited | _PLAIN_OUTPUT,
        stdin=subprocess.PIPE,
        stdout=stdout,
        stderr=subprocess.PIPE,
        start_new_session=True,  # After Ctrl-C, it has to outlive the step that is being finished.
    )
    with child:
        try:
            yield child
        finally:
            with suppress(ProcessLookupError, PermissionError):  # its group has ended
                try:
                    os.killpg(child.pid, signal.SIGTERM)
                    with suppress(subprocess.TimeoutExpired):
                        child.wait(GRACE_SECONDS)
                finally:
                    os.killpg(child.pid, signal.SIGKILL)


class ServerWatch:
    """Logs each distinct line of the server's stderr, less tracebacks, from a thread of its own.

    Once the server has started, its output may quote messages. It is then only logged, and never
    put in an error, since runs store those.
    """

    def __init__(self, child: "subprocess.Popen[bytes]", secrets: Secrets) -> None:
        self._child, self._secrets = child, secrets
        self._address = ""
        self._mismatch: str | None = None
        self._origin: ModelOrigin | None = None
        self._served: ServedModel | None = None
        self._refusal: deque[str] = deque(maxlen=MOST_LINES)
        """The lines from an `Error:` on, held back because they may explain a failed start."""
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
        raise OracleError(f"The oracle did not start. {self._death()}{self._last_words()}")

    def close(self) -> None:
        """Log what the server has written so far, and stop watching."""
        self._closing = True
        self._thread.join()

    def _watch(self) -> None:
        try:
            self._read_output()
            if self._served and self._child.returncode is not None:
                self._served.death = self._death()
                logger.error("%s%s", self._served.death, self._last_words())
        finally:
            self._settled.set()

    def _read_output(self) -> None:
        """Read until the server ends. Its children may keep the pipes open for longer."""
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
        elif starting and self._address and (origin := _ORIGIN.fullmatch(line)):
            self._origin = ModelOrigin(**json.loads(origin[1]))
        elif starting and self._address and (digest := _DIGEST.fullmatch(line)):
            for held in self._refusal:
                self._show(held)
            self._served = ServedModel(self._address, digest[1], self._mismatch, self._origin)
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

    def _death(self) -> str:
        if (status := self._child.returncode or 0) >= 0:
            return f"The model's process exited with status {status}."
        name = signal.strsignal(-status)
        hint = ", as happens when memory runs out" if -status == signal.SIGKILL else ""
        return f"The model's process was killed by signal {-status} ({name}){hint}."

    def _last_words(self) -> str:
        lines = "".join(f"\n  {self._short(line)}" for line in self._last)
        return f" Its last output:{lines}" if lines else ""

    def _short(self, line: str) -> str:
        line = self._secrets.hide(line)
        return printable(line[:LINE_CHARS]) + "..." * (len(line) > LINE_CHARS)


def _as_displayed(line: bytes) -> str:
    """Drop colours, and whatever a progress bar has written over."""
    return _COLOUR.sub("", line.rstrip().rpartition(b"\r")[2].decode(errors="replace"))
