"""Handle Ctrl-C and SIGTERM so that a command ends soon, and loses no answer that it paid for."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, Self

LONGEST_HOLD, LONGEST_EXIT = 5, 9
"""The seconds after a signal at which a step is cut short, and at which the process is ended."""


def unwind_on_signals() -> None:
    """Make SIGTERM raise an exception as Ctrl-C does, so that files close and children stop.

    Python discards an exception that a handler raises while a finalizer runs, so such a signal is
    sent again a moment later.
    """
    terminated, report = 128 + signal.SIGTERM, sys.unraisablehook

    def resend(unraisable: "sys.UnraisableHookArgs") -> None:
        error = unraisable.exc_value
        if isinstance(error, KeyboardInterrupt):
            number = signal.SIGINT
        elif isinstance(error, SystemExit) and error.code == terminated:
            number = signal.SIGTERM
        else:
            report(unraisable)
            return
        _after(0.05, os.kill, os.getpid(), number)

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(terminated))
    sys.unraisablehook = resend


@contextmanager
def ending_within(seconds: float, on_signal: Callable[[], None] = lambda: None) -> Iterator[None]:
    """After Ctrl-C or SIGTERM, call `on_signal` at once, and end the process within `seconds`.

    Python runs a handler only when the main thread is free, so another thread learns of the signal
    through a socket. Call this from the main thread.
    """
    heard, told = socket.socketpair()
    told.setblocking(False)

    def watch() -> None:
        with heard:
            while number := heard.recv(1):
                if number[0] in (signal.SIGINT, signal.SIGTERM):
                    _after(seconds, os._exit, 128 + number[0])
                    on_signal()

    earlier = signal.set_wakeup_fd(told.fileno(), warn_on_full_buffer=False)
    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(earlier)
        told.close()


def _after(seconds: float, action: Callable[..., object], *arguments: int) -> threading.Timer:
    timer = threading.Timer(seconds, action, arguments)
    timer.daemon = True
    timer.start()
    return timer


class HeldSignal:
    """Within its `with` block, a signal waits for the block's end, but `LONGEST_HOLD` at most.

    A second signal acts at once.
    """

    def __init__(self) -> None:
        self._number: int | None = None
        self._timer: threading.Timer | None = None
        self._handlers: dict[int, Any] = {}

    @property
    def arrived(self) -> bool:
        return self._number is not None

    def release(self) -> None:
        """Let a waiting signal act now."""
        if self._timer:
            self._timer.cancel()
        number, self._number = self._number, None
        if number is not None:
            signal.raise_signal(number)

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    self._handlers[number] = signal.signal(number, self._hold)
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._restore()
        if error_type is not None:
            self._number = None
        self.release()

    def _hold(self, number: int, _: FrameType | None) -> None:
        self._number, self._timer = number, _after(LONGEST_HOLD, os.kill, os.getpid(), number)
        self._restore()

    def _restore(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
