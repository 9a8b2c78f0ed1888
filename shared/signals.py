"""End a command within ten seconds of Ctrl-C or SIGTERM, whatever it is waiting for."""

import multiprocessing
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType

LONGEST_EXIT = 9
"""The seconds after a signal at which the process is ended. Docker waits for 10."""
KILL = 9
"""The number of SIGKILL. Windows lacks the name, and ends a process at once for this number too."""


class Terminated(SystemExit):
    """SIGTERM raises this, as Ctrl-C raises `KeyboardInterrupt`."""


def unwind_on_signals() -> None:
    """Make SIGTERM raise an exception as Ctrl-C does, so that files close and children stop.

    Python discards an exception that a handler raises while a finalizer runs, so such a signal is
    sent again a moment later.
    """
    report = sys.unraisablehook

    def terminate(number: int, _: FrameType | None) -> None:
        raise Terminated(128 + number)

    def resend(unraisable: "sys.UnraisableHookArgs") -> None:
        if isinstance(unraisable.exc_value, KeyboardInterrupt):
            call_later(0.05, signal_self, signal.SIGINT)
        elif isinstance(unraisable.exc_value, Terminated):
            call_later(0.05, signal_self, signal.SIGTERM)
        else:
            report(unraisable)

    signal.signal(signal.SIGTERM, terminate)
    sys.unraisablehook = resend
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_reset_in_child)


def _reset_in_child() -> None:
    """Keep a signal to a forked child, such as a worker of the user's model, from its parent."""
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


@contextmanager
def ending_within(
    seconds: float = LONGEST_EXIT, on_signal: Callable[[], None] = lambda: None
) -> Iterator[None]:
    """After Ctrl-C or SIGTERM, call `on_signal` at once, and end the process within `seconds`.

    Python runs a handler only when the main thread is free, so another thread learns of the signal
    through a socket. Call this from the main thread.
    """
    reader, writer = socket.socketpair()
    writer.setblocking(False)

    def watch() -> None:
        with reader:
            while number := reader.recv(1):
                if number[0] in (signal.SIGINT, signal.SIGTERM):
                    call_later(seconds, _exit_with_workers, 128 + number[0])
                    on_signal()

    earlier = signal.set_wakeup_fd(writer.fileno(), warn_on_full_buffer=False)
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(earlier)
        writer.close()


def _exit_with_workers(exit_code: int) -> None:
    try:
        for worker in multiprocessing.active_children():
            if worker.pid:
                os.kill(worker.pid, KILL)
    finally:
        os._exit(exit_code)


def signal_self(number: int) -> None:
    """Make the main thread run its handler of a signal. Any thread may call this."""
    if hasattr(signal, "pthread_kill"):  # It also interrupts what the main thread is waiting for.
        signal.pthread_kill(threading.main_thread().ident or 0, number)
    else:  # On Windows, `os.kill` would end the process with no handler.
        signal.raise_signal(number)


def signal_group(leader: int, number: int) -> None:
    """Signal what is left of a process group. Windows has none, and ends the leader at once."""
    with suppress(ProcessLookupError, PermissionError):
        getattr(os, "killpg", os.kill)(leader, number)


def call_later(seconds: float, action: Callable[..., object], *arguments: int) -> threading.Timer:
    """Call `action` after a delay, from a thread that does not keep the process alive."""
    timer = threading.Timer(seconds, action, arguments)
    timer.daemon = True
    timer.start()
    return timer
