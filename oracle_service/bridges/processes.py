"""Running a program within a time limit, so that nothing that it starts is left behind."""

import os
import selectors
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache
from itertools import count
from tempfile import TemporaryFile
from typing import IO

from oracle_service.bridges.base import NoScore

MAX_OUTPUT_BYTES = 1 << 16
POLL_SECONDS = 0.05
"""How soon the end of a program is seen if a child of its own keeps the pipes open."""

_RUNS = count()
# A line "RUN GROUP" starts a run, and "RUN" ends it. The input closes even after kill -9.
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


class Runner:
    def __init__(self, timeout: float) -> None:
        self._timeout, self._reaper = timeout, _reaper().fileno()

    def run(self, words: list[str], given: bytes) -> "subprocess.CompletedProcess[bytes]":
        """`stderr` holds only the end of what was written there."""
        run = next(_RUNS)
        try:
            with self._start(words, given, run) as process:
                try:
                    stdout, stderr = self._collect(process)
                finally:
                    with suppress(ProcessLookupError, PermissionError):  # The group has ended.
                        os.killpg(process.pid, signal.SIGKILL)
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
    """The input of a process that kills the programs still running when this one ends."""
    reaper = subprocess.Popen(
        [sys.executable, "-I", "-S", "-c", _REAPER],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert reaper.stdin
    return reaper.stdin
