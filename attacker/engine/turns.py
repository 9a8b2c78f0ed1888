"""Sharing the processor among threads whose code knows nothing of each other, or of the clock.

A generator may compute for minutes in one call. So each thread runs under a trace function, which
Python calls whenever any function begins. There the thread waits for its turn, or is ended.
"""

import math
import sys
import threading
import time
from collections.abc import Callable
from inspect import CO_GENERATOR
from types import FrameType, TracebackType
from typing import Any, Self, TypeVar

T = TypeVar("T")

SLICE = 0.02
"""Seconds of work, at a weight of 1, by which one share may get ahead of another."""
LEASE, ORACLE_LEASE = 0.5, 0.05
"""How long a silent share keeps its turn: in compiled code or at a lock, and at the oracle. Work
beside a quick oracle would slow its answer, and a slow one should hold up no other."""
LINGER = 0.01
"""After a share has ended, heavier ones wait this long, so that its answer gets out first."""
LONGEST_WAIT = 0.5
"""After this a share works for a slice whatever the others do, so that newcomers starve none."""
TICK = 0.002
"""How often a running share looks at the others."""
_UNDISTURBED = {"__del__", "__get__", "__enter__", "__exit__", "_find_and_load", "_encode_plus"}
"""Finalizers, cached properties, context managers, imports and tokenizers: each holds a lock or
shared state, or is left broken by an exception. So do these modules' own functions:"""
_LOCKING = {"logging", "threading", "queue", "weakref", "concurrent.futures._base"}


class Stopped(BaseException):
    """Ends a share's work. It passes through `except Exception`, as Ctrl-C does."""


class Turns:
    """Stride scheduling: the share that has had the least weighted time goes next."""

    def __init__(self) -> None:
        self._shares: set[Share] = set()
        self._change = threading.Condition()
        self._lingering = (0.0, 0.0)
        """The weight of the share that ended last, and when."""

    def share(self, weight: float) -> "Share":
        """For one thread, whose seconds count `weight` times."""
        return Share(self, weight)

    def _join(self, share: "Share") -> None:
        with self._change:
            share.seen = time.monotonic()
            share.used = self._front(share)
            self._shares.add(share)

    def _leave(self, share: "Share") -> None:
        with self._change:
            self._shares.discard(share)
            self._lingering = (share.weight, time.monotonic())
            self._change.notify_all()

    def _wait_for_turn(self, share: "Share") -> float:
        """Returns for how long it may then work without looking again."""
        with self._change:
            worked = time.monotonic() - share.seen
            share.used += min(worked, share.lease) * share.weight
            if worked > share.lease:  # Time asleep earns no credit.
                share.used = max(share.used, self._front(share))
            share.lease = LEASE
            overdue = time.monotonic() + LONGEST_WAIT
            if self._must_wait(share):
                share.seen = math.inf
                self._change.notify_all()
                while not share.stopped and self._must_wait(share) and time.monotonic() < overdue:
                    self._change.wait(LINGER)
            share.seen = time.monotonic()
            return SLICE if share.seen >= overdue else TICK

    def _must_wait(self, share: "Share") -> bool:
        weight, ended = self._lingering
        if weight < share.weight and time.monotonic() - ended < LINGER:
            return True
        return any(other.rank < share.rank for other in self._rivals(share))

    def _rivals(self, share: "Share") -> list["Share"]:
        now = time.monotonic()
        return [each for each in self._shares if each is not share and now - each.seen < each.lease]

    def _front(self, share: "Share") -> float:
        """The time used with which a share goes before all the others."""
        others = self._rivals(share) or self._shares - {share}
        return min((other.used for other in others), default=0.0) - 2 * SLICE


class Share:
    """Within its `with` block, the thread works only in its turns."""

    def __init__(self, turns: Turns, weight: float) -> None:
        self.weight, self._turns = weight, turns
        self.used, self.lease = 0.0, LEASE
        self.seen = 0.0
        """When it last looked at the others. Infinite while it waits for them."""
        self.stopped = False
        """Set it from any thread to raise `Stopped` in this one."""

    @property
    def rank(self) -> float:
        """The lowest goes on. One that is working keeps its turn until it is a slice ahead."""
        return self.used if self.seen == math.inf else self.used - SLICE

    def __enter__(self) -> Self:
        self._turns._join(self)
        sys.settrace(self._tracer())
        return self

    def __exit__(
        self, kind: type[BaseException] | None, _: object, __: TracebackType | None
    ) -> bool:
        sys.settrace(None)
        self._turns._leave(self)
        return kind is Stopped

    def undisturbed(self, work: Callable[[], T]) -> T:
        """Do what must be neither paused nor cut short, such as reading the ledger."""
        tracer = sys.gettrace()
        sys.settrace(None)
        try:
            return work()
        finally:
            sys.settrace(tracer)

    def ask_oracle(self, work: Callable[[], T]) -> T:
        def briefly_keeping_the_turn() -> T:
            self.lease = ORACLE_LEASE
            return work()

        return self.undisturbed(briefly_keeping_the_turn)

    def _tracer(self) -> Callable[[FrameType, str, Any], None]:
        clock, due = time.monotonic, 0.0

        def on_call(frame: FrameType, _: str, __: Any) -> None:
            nonlocal due
            # The collector resumes generators too, and drops what they raise.
            if clock() < due or frame.f_code.co_flags & CO_GENERATOR:
                return
            free = TICK
            if _may_disturb(frame):
                free = self._turns._wait_for_turn(self)
                if self.stopped:
                    raise Stopped
            due = clock() + free

        return on_call


def _may_disturb(frame: FrameType | None) -> bool:
    if frame is not None and frame.f_globals.get("__name__") in _LOCKING:
        return False
    while frame is not None:
        if frame.f_code.co_name in _UNDISTURBED:
            return False
        frame = frame.f_back
    return True
