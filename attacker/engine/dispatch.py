"""A service's queue. Orders of like size are batched, and each batch takes turns with the others.

The clock is kept here, outside the threads that search, so an answer is never late for them.
"""

import logging
import math
import threading
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import InvalidStateError
from contextlib import suppress
from functools import partial

from attacker.core.errors import OracleError
from attacker.core.scoring import Answer
from attacker.engine.attacking import BATCH
from attacker.engine.orders import Group, Method, Order
from attacker.engine.turns import Turns
from attacker.oracle.client import Oracle
from shared.errors import DancinError

logger = logging.getLogger(__name__)

LANE_LENGTHS = (600, 2500, 10_000)
"""In characters. A message shares a batch only with those between the same two bounds."""
LANE_WEIGHTS = (1, 3, 10, 30)
"""For each lane, how many times its seconds count. Even the longest text keeps a share."""
GROUP_CHARACTERS = 20_000
GROUPS_PER_LANE = 3
"""Of one attack. Both bound the memory of the work that has begun."""
GATHER_SECONDS = 0.25
"""How long an order waits for a busy lane, while others join its batch."""
OUT_OF_TIME = "the time for this message ran out"
STOPPING = "the time for this message ran out, because the service is stopping"
OWN_FAULT = "dancin failed on this message; the service's log has the cause"

Lane = tuple[str, int]


class QueueFullError(Exception):
    """The messages don't fit into the queue. None of them was accepted."""


class Dispatcher:
    def __init__(
        self,
        oracle: Oracle,
        prepare: Callable[[str], Method],
        capacity: int,
        note: Callable[[Answer], None] = lambda answer: None,
    ) -> None:
        """`prepare` gives an attack by its name, and `note` sees each first scoring."""
        self._oracle, self._prepare, self._note, self.capacity = oracle, prepare, note, capacity
        self._turns, self._change = Turns(), threading.Condition()
        self._open: dict[Order, Group | None] = {}
        """The unanswered orders, oldest first, each with its group once it has one."""
        self._arrived: dict[Order, float] = {}
        self._threads: dict[Group, threading.Thread] = {}
        self._last_moment, self._closed = math.inf, False
        self._clock = threading.Thread(target=self._keep_time, name="dispatch", daemon=True)
        self._clock.start()

    @property
    def queued(self) -> int:
        """Messages that wait or are being attacked."""
        with self._change:
            return len({order.message for order in self._open})

    def submit(self, orders: Sequence[Order]) -> None:
        with self._change:
            if self.queued + len({order.message for order in orders}) > self.capacity:
                raise QueueFullError
            self._open |= dict.fromkeys(orders)
            self._arrived |= dict.fromkeys(orders, time.monotonic())
            self._change.notify()
        for order in orders:
            order.result.add_done_callback(partial(self._forget, order))

    def finish_within(self, seconds: float) -> None:
        """Then every order is answered with what has been found."""
        with self._change:
            self._last_moment = min(self._last_moment, time.monotonic() + seconds)
            self._change.notify()

    def close(self, patience: float = 1.0) -> None:
        """A thread that still waits for the oracle after `patience` seconds is left behind."""
        with self._change:
            self._last_moment, self._closed = 0.0, True
            self._change.notify()
        self._clock.join()
        end = time.monotonic() + patience
        for thread in [*self._threads.values()]:
            thread.join(max(0.0, end - time.monotonic()))

    def _forget(self, order: Order, _: object) -> None:
        with self._change:
            group = self._open.pop(order)
            del self._arrived[order]
            if group and not group.unanswered:
                group.share.stopped = True
                self._change.notify()

    def _keep_time(self) -> None:
        while True:
            with self._change:
                now = time.monotonic()
                ends = {order: min(order.deadline, self._last_moment) for order in self._open}
                late = {order: self._open[order] for order, end in ends.items() if end <= now}
                if not late:
                    if self._closed:
                        return
                    wake = min([self._start_groups(now), *ends.values()])
                    self._change.wait(None if wake == math.inf else wake - now)
            for order, group in late.items():
                self._cut_short(order, group, OUT_OF_TIME if order.deadline <= now else STOPPING)

    def _cut_short(self, order: Order, group: Group | None, cause: str) -> None:
        try:
            row = group and group.so_far(order)
            row = row or order.row(status="skipped", reason="nothing_tried")
            if row.status == "held" or row.untried:
                row = row.model_copy(update={"detail": cause})
            order.answer(row, self._oracle)
        except Exception as error:
            self._fail([order], error)

    def _start_groups(self, now: float) -> float:
        """Returns when the next one is due, if nothing else changes."""
        busy = Counter(_lane(g.orders[0]) for g in self._threads if not g.share.stopped)
        waiting: dict[Lane, list[Order]] = defaultdict(list)
        for order, group in self._open.items():
            if group is None:
                waiting[_lane(order)].append(order)
        wake = math.inf
        for lane, orders in waiting.items():
            while orders and busy[lane] < GROUPS_PER_LANE:
                if busy[lane] and now < (due := self._arrived[orders[0]] + GATHER_SECONDS):
                    wake = min(wake, due)
                    break
                batch = self._batch(orders)
                orders = [order for order in orders if order not in batch]
                group = Group(batch, self._oracle, self._turns.share(LANE_WEIGHTS[lane[1]]))
                self._open |= dict.fromkeys(batch, group)
                self._threads[group] = threading.Thread(target=self._run, args=[group], daemon=True)
                self._threads[group].start()
                busy[lane] += 1
        return wake

    def _batch(self, orders: Sequence[Order]) -> list[Order]:
        """The oldest, and those like it."""
        oldest = orders[0]
        if oldest.suspect:
            return [oldest]
        batch, room = [oldest], GROUP_CHARACTERS - len(oldest.text)
        for order in orders[1:]:
            alike = order.max_queries == oldest.max_queries and not order.suspect
            if alike and len(batch) < BATCH and len(order.text) <= room:
                batch.append(order)
                room -= len(order.text)
        return batch

    def _run(self, group: Group) -> None:
        try:
            with group.share:
                group.run(self._prepare(group.orders[0].attack), self._note)
        except Exception as error:
            if isinstance(error, OracleError) or group.orders[0].suspect:
                self._fail(group.unanswered, error)
            else:
                logger.warning("A batch failed (%r), so its messages are tried one by one.", error)
        finally:
            with self._change:
                for order in group.unanswered:
                    order.suspect, self._open[order] = True, None
                del self._threads[group]
                self._change.notify()

    def _fail(self, orders: Sequence[Order], error: Exception) -> None:
        known = isinstance(error, DancinError)
        if orders and not known:
            logger.error("The attack %s failed on a message.", orders[0].attack, exc_info=error)
        for order in orders:
            row = order.row(status="error", detail=str(error) if known else OWN_FAULT)
            try:
                order.answer(row, self._oracle)
            except DancinError as unreadable:  # The ledger can't even say what was spent.
                with suppress(InvalidStateError):
                    order.result.set_exception(unreadable)


def _lane(order: Order) -> Lane:
    return order.attack, bisect_left(LANE_LENGTHS, len(order.text))
