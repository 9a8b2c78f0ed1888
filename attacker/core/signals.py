"""Hold back Ctrl-C and SIGTERM during a step, so that no answer that was paid for is lost."""

import signal
import threading
from types import FrameType
from typing import Any, Self

from shared.signals import call_later, signal_self

LONGEST_HOLD = 5
"""The seconds after a signal at which a step is cut short."""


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
        self._number, self._timer = number, call_later(LONGEST_HOLD, signal_self, number)
        self._restore()

    def _restore(self) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)
