"""Train and serve oracles by `dancin-oracle`'s command line. Its code is never imported here."""

import json
import logging
import os
import re
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import takewhile
from pathlib import Path

from attacker.core.errors import OracleError
from attacker.core.files import write_lines
from attacker.oracle.secrets import Secrets
from attacker.oracle.settings import OracleSettings, ServedModel
from shared.bridging import DIGEST_IS, ORIGIN_IS, SCORING_AT, VERSION_MISMATCH, ModelOrigin
from shared.errors import InputError
from shared.messages import Message
from shared.signals import KILL, signal_group
from shared.terminal import printable

GRACE_SECONDS = 3
"""The time in which a server can end what it has started, before its whole group is killed."""

# The child ends its group when its stdin closes, so that not even kill -9 of the parent strands it.
_LAUNCHER = f"""
import os, runpy, signal, sys, threading, time, warnings
def leave(parent=os.dup(0)):
    os.read(parent, 1)
    kill, group = (os.killpg, 0) if hasattr(os, "killpg") else (os.kill, os.getpid())
    kill(group, signal.SIGTERM)
    time.sleep({GRACE_SECONDS})
    kill(group, {KILL})
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
threading.Thread(target=leave, daemon=True).start()
for stream in sys.stdout, sys.stderr:
    stream.reconfigure(encoding="utf-8", errors="backslashreplace")
warnings.formatwarning = lambda message, category, *_: (
    category.__name__ + ": " + " ".join(str(message).split()) + os.linesep
)
runpy.run_module("oracle_service", run_name="__main__")
"""
_PLAIN_OUTPUT = {"TQDM_DISABLE": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}

MOST_LINES = 20
"""Show this many lines that look like warnings or errors, and as many others."""
LINE_CHARS, LAST_LINES = 1_000, 5
LINE_BYTES = 1 << 20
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
_END = b"\0end of the output\n"

logger = logging.getLogger(__name__)


@contextmanager
def serving_model(settings: OracleSettings) -> Iterator[OracleSettings]:
    """Yield `settings` with an address that answers. A `model` is served, unless it already is."""
    if settings.model is None or settings.address:
        yield settings
        return
    options = [f"--classes={','.join(names)}"] if (names := settings.model_classes) else []
    if settings.model_threshold is not None:
        options.append(f"--threshold={settings.model_threshold!r}")
    if settings.independent:
        options.append("--scores=independent")
    if settings.mail == "raw":
        options.append("--mail=raw")
    if settings.one_text_at_a_time:
        options += [f"--timeout={settings.timeout!r}", f"--concurrency={settings.concurrency}"]
    with _serving(settings.model, *options) as served:
        yield settings.served_as(served)


def train_oracle(messages: Iterable[Message], model: Path, *command: str | Path) -> None:
    """Write the model file with `dancin-oracle COMMAND`, unless an earlier call has."""
    if model.exists():
        return
    data = model.with_suffix(".data.jsonl")
    write_lines(data, (json.dumps({"text": m.text, "label": m.label}) for m in messages))
    try:
        with _oracle(*command, "--data", data, "--out", model) as child:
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
    watch = ServerWatch(Secrets("", str(model)))
    with watch.serving("serve", "--model", model, "--port", "0", *options) as served:
        try:
            yield served
        except OracleError:
            served.raise_if_dead()
            raise


@contextmanager
def _oracle(
    *arguments: str | Path, stdout: int = subprocess.DEVNULL, stderr: int = subprocess.PIPE
) -> Iterator["subprocess.Popen[bytes]"]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("DANCIN_ORACLE_")}
    child = subprocess.Popen(
        [sys.executable, "-P", "-u", "-c", _LAUNCHER, *arguments],
        env=inherited | _PLAIN_OUTPUT,
        stdin=subprocess.PIPE,
        stdout=stdout,
        stderr=stderr,
        # After Ctrl-C, it has to outlive the step that is being finished. Windows takes the flag.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
    with child:
        try:
            yield child
        finally:
            try:
                signal_group(child.pid, signal.SIGTERM)
                with suppress(subprocess.TimeoutExpired):
                    child.wait(GRACE_SECONDS)
            finally:
                signal_group(child.pid, KILL)


@contextmanager
def _lines_to(take: Callable[[str], None]) -> Iterator[int]:
    """Yield a pipe whose lines go to `take`, from a thread, since Windows can't select on pipes.

    When the block ends, all lines so far have been taken, even if a process keeps the pipe open.
    """
    (reader, writer), finished = os.pipe(), threading.Event()

    def read() -> None:
        with os.fdopen(reader, "rb") as pipe:
            lines = iter(partial(pipe.readline, LINE_BYTES), b"")
            try:
                for line in filter(str.strip, map(_as_displayed, takewhile(_END.__ne__, lines))):
                    take(line)
            finally:
                finished.set()
            for _ in lines:  # A server that is being ended may still write.
                pass

    threading.Thread(target=read, name="model output", daemon=True).start()
    try:
        yield writer
    finally:
        with os.fdopen(writer, "wb") as pipe:
            pipe.write(b"\n" + _END)
        finished.wait()


class ServerWatch:
    """Runs a server, and logs each distinct line of its stderr, less tracebacks.

    Once the server has started, its output may quote messages. It is then only logged, and never
    put in an error, since runs store those.
    """

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._address = ""
        self._mismatch: str | None = None
        self._origin: ModelOrigin | None = None
        self._served: ServedModel | None = None
        self._refusal: deque[str] = deque(maxlen=MOST_LINES)
        """The lines from an `Error:` on, held back because they may explain a failed start."""
        self._last: deque[str] = deque(maxlen=LAST_LINES)
        self._shown: dict[bool, set[str]] = {True: set(), False: set()}
        self._in_traceback = False
        self._settled, self._closing = threading.Event(), threading.Event()

    @contextmanager
    def serving(self, *arguments: str | Path) -> Iterator[ServedModel]:
        """Run the server for the block. What it has written is logged before it is ended."""
        with ExitStack() as pipes:
            stdout = pipes.enter_context(_lines_to(self._last.append))
            stderr = pipes.enter_context(_lines_to(self._take))
            with _oracle(*arguments, stdout=stdout, stderr=stderr) as self._child:
                thread = threading.Thread(target=self._watch, args=[pipes.pop_all()], daemon=True)
                thread.start()
                try:
                    yield self._wait_for_start()
                finally:
                    self._closing.set()
                    thread.join()

    def _wait_for_start(self) -> ServedModel:
        self._settled.wait()
        if self._served:
            return self._served
        if self._refusal and self._child.returncode == InputError.exit_code:
            cause = "\n".join(self._refusal).removeprefix(_REFUSAL)
            raise InputError(f"The oracle did not start: {cause}")
        raise OracleError(f"The oracle did not start. {self._death()}{self._last_words()}")

    def _watch(self, pipes: ExitStack) -> None:
        try:
            with pipes:
                while self._child.poll() is None and not self._closing.wait(POLL_SECONDS):
                    pass
            if self._served and self._child.poll() is not None:
                self._served.death = self._death()
                logger.error("%s%s", self._served.death, self._last_words())
        finally:
            self._settled.set()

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
        hint = ", as happens when memory runs out" if -status == KILL else ""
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
