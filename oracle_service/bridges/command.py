"""`cmd:COMMAND`: a program that reads one text and prints its score."""

import logging
import os
import re
import selectors
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache
from itertools import count
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from oracle_service.bridges import confidences
from oracle_service.bridges.base import NoScore, quoted, two_classes
from oracle_service.models.base import Floats
from shared.errors import InputError
from shared.signals import KILL, signal_group

MAX_OUTPUT_BYTES = 1 << 16
POLL_SECONDS = 0.05
"""How soon the end of a program is seen if a child of its own keeps the pipes open."""

_RUNS = count()
# The reaper reads "RUN GROUP" when a run starts, and "RUN" when it ends. Its input closes when the
# server ends, even by kill -9, and it then kills the process groups that are left.
_REAPER = """
import os, signal, sys
running = {}
for run, *group in map(str.split, sys.stdin):
    running.update({run: int(group[0])}) if group else running.pop(run, None)
for group in running.values():
    try:
        os.killpg(group, signal.SIGKILL)
    except OSError:
        pass
"""
_NUMBER = re.compile(rb"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_SHELL_WORDS = {"|", "||", "&&", "<", ">", ">>", "2>&1"}

log = logging.getLogger(__name__)


class Command:
    def __init__(
        self, line: str, classes: Sequence[str], threshold: float | None, raw: bool, timeout: float
    ) -> None:
        if not hasattr(os, "killpg"):
            raise InputError(
                "cmd: needs process groups, which Windows lacks. Run dancin in WSL, or run "
                "`dancin-oracle serve` on Linux or macOS and pass its address as --oracle URL."
            )
        self.classes = two_classes(classes, "A command gives one score, so it")
        self._words, self._runner = _words(line), Runner(timeout)
        self._threshold = 0.5 if threshold is None else threshold
        self._encoding = "latin-1" if raw else "utf-8"

    def probabilities(self, texts: Sequence[str]) -> Floats:
        return confidences.from_scores(np.array(list(map(self._score, texts))), self._threshold)

    def _score(self, text: str) -> float:
        """Run the command on one text. Any exit status will do, since it may be a verdict."""
        done = self._runner.run(self._words, text.encode(self._encoding))
        if said := done.stderr.decode(errors="replace").strip():
            _log_once(said)
        printed = done.stdout.strip()
        if done.returncode < 0:
            cause = f"was killed ({signal.strsignal(-done.returncode)})"
        elif _NUMBER.fullmatch(printed) and np.isfinite(float(printed)):
            return float(printed)
        else:
            said = f"{quoted(printed)}, not one number," if printed else "nothing"
            cause = f"printed {said} and exited with {done.returncode}"
        complaint = done.stderr.strip().rpartition(b"\n")[2]
        raise NoScore(f"the command {cause}" + (f": {quoted(complaint)}" if complaint else ""))


@lru_cache(maxsize=256)
def _log_once(stderr: str) -> None:
    log.warning("%s", stderr)


def _words(line: str) -> list[str]:
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise InputError(f"Can't read the command {line!r}: {error}.") from error
    if not words:
        raise InputError("Expected cmd:COMMAND, such as 'cmd:bogofilter -TT'.")
    if shutil.which(words[0]) is None:
        raise InputError(f"Can't run {words[0]!r}: no such program, or it is not executable.")
    if found := _SHELL_WORDS.intersection(shlex.split(line, posix=False)):
        raise InputError(f"The command runs without a shell, so put its {min(found)} in a script.")
    return words


class Runner:
    """Runs a program within a time limit, and leaves nothing behind that the program started."""

    def __init__(self, timeout: float) -> None:
        self._timeout, self._reaper = timeout, _reaper().fileno()

    def run(self, words: list[str], given: bytes) -> "subprocess.CompletedProcess[bytes]":
        """Run with `given` as the input. Only the end of a long `stderr` is kept."""
        run = next(_RUNS)
        try:
            with self._start(words, given, run) as process:
                try:
                    stdout, stderr = self._collect(process)
                finally:
                    signal_group(process.pid, KILL)
        finally:
            with suppress(BrokenPipeError):
                os.write(self._reaper, b"%d\n" % run)
        return subprocess.CompletedProcess(words, process.returncode, stdout, stderr)

    def _start(self, words: list[str], given: bytes, run: int) -> "subprocess.Popen[bytes]":
        with TemporaryFile() as stdin:  # Unlike a pipe, it needs no reader.
            stdin.write(given)
            stdin.seek(0)
            try:
                return subprocess.Popen(
                    words,
                    stdin=stdin,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    start_new_session=True,
                    # The child reports itself: this process might be killed before it could.
                    preexec_fn=lambda: os.write(self._reaper, b"%d %d\n" % (run, os.getpid())),
                )
            except OSError as error:
                raise NoScore(f"the command did not start: {error.strerror}") from error

    def _collect(self, process: "subprocess.Popen[bytes]") -> tuple[bytes, bytes]:
        assert process.stdout and process.stderr
        deadline, stdout, stderr = time.monotonic() + self._timeout, bytearray(), bytearray()
        with selectors.DefaultSelector() as pipes:
            pipes.register(process.stdout, selectors.EVENT_READ, stdout)
            pipes.register(process.stderr, selectors.EVENT_READ, stderr)
            while pipes.get_map() and time.monotonic() < deadline:
                has_ended = process.poll() is not None
                ready = pipes.select(0 if has_ended else POLL_SECONDS)
                if has_ended and not ready:
                    break
                for pipe, _ in ready:
                    if chunk := os.read(pipe.fd, MAX_OUTPUT_BYTES):
                        pipe.data.extend(chunk)
                    else:
                        pipes.unregister(pipe.fileobj)
                if len(stdout) > MAX_OUTPUT_BYTES:
                    raise NoScore(f"the command printed over {MAX_OUTPUT_BYTES:,} bytes")
                del stderr[:-MAX_OUTPUT_BYTES]
        try:
            process.wait(max(0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            cause = f"the command did not end within {self._timeout:g} s; see --timeout"
            raise NoScore(cause) from None
        return bytes(stdout), bytes(stderr)


@cache
def _reaper() -> IO[bytes]:
    """Start the reaper, and return its input."""
    reaper = subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _REAPER],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert reaper.stdin
    return reaper.stdin
