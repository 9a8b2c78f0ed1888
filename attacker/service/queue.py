"""The service's bounded queue, whose workers do one short step at a time.

The generator and the other attacks have separate workers, so neither waits for the other. Between
steps a worker drops what is late or cancelled, and takes the most urgent work next.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from attacker.attacks import GENERATOR
from attacker.core.attack import Attempt, Ending
from attacker.core.errors import OracleError
from attacker.core.results import Result
from attacker.engine.runner import Runner
from attacker.service.stopwatch import Stopwatch
from shared.errors import DancinError

logger = logging.getLogger(__name__)

CHEAP = "cheap attacks"
WORKERS = {GENERATOR: 1, CHEAP: 4}
"""The threads of each lane. The generator's models are not shared between threads."""
LONG_TEXT = 2500
"""A text with more characters is attacked alone, and gives way to others after each step."""
GIVING_WAY = 3
"""After a step, a long text lets pass whatever arrives within this many times that step's time."""
OVERHEAD = 200
"""The work that any message takes, in characters of text."""
SMOOTHING = 0.2
"""The weight of the latest message in the moving average of a lane's speed."""
MOSTLY_WAITING = 0.8
"""If the workers waited for the oracle for this share of their time, a delay is the oracle's."""

OUT_OF_TIME = "the time for this message ran out"
SLOW_ORACLE = "the time for this message ran out while the service waited for the oracle"
STOPPING = "the time for this message ran out, because the service is stopping"
OWN_FAULT = "dancin failed on this message; the service's log has the cause"


class BusyError(Exception):
    """The queue has no room or no time for these messages. None of them was accepted."""

    def __init__(self, cause: str, retry_after: float = 1) -> None:
        super().__init__(cause)
        self.retry_after = math.ceil(retry_after)


@dataclass(eq=False)
class Task:
    """One attack on one message. Cancelling `result` ends the work on it."""

    runner: Runner
    attempt: Attempt
    message: object
    """An object that all the tasks of one message share."""
    deadline: float
    """A reading of `time.monotonic`."""
    due: float = field(default_factory=time.monotonic)
    """The task with the earliest is worked on next."""
    result: Future[Result] = field(default_factory=Future)
    begun: bool = False
    seconds: float = 0.0
    """Its share of the time of the steps that it was in."""
    alone: bool = False
    """Whether it was in a batch that failed, and is therefore tried once more by itself."""
    own_fault: bool = False
    """Whether it ended on an error that was not the oracle's."""
    readings: tuple[float, float] = (0.0, 0.0)
    """The queue's stopwatches for working and for waiting, when the task was accepted."""

    @property
    def lane(self) -> str:
        return GENERATOR if self.runner.attack.name == GENERATOR else CHEAP

    @property
    def size(self) -> int:
        return OVERHEAD + len(self.attempt.text)

    @property
    def is_long(self) -> bool:
        return len(self.attempt.text) > LONG_TEXT

    def finish(self, ending: Ending | None = None) -> None:
        """Answer with what has been found so far. Only the first answer counts."""
        if ending:
            self.attempt.end(ending)
        with suppress(InvalidStateError):
            try:
                self.result.set_result(self.runner.row(self.attempt))
            except DancinError as error:  # The ledger can't even say what was spent.
                self.result.set_exception(error)


class TaskQueue:
    def __init__(
        self, begin: Callable[[Sequence[Task]], None], capacity: int, batch_size: int
    ) -> None:
        """`begin` scores the untouched messages of a batch, which is each task's first step."""
        self._begin, self.capacity, self._batch_size = begin, capacity, batch_size
        self._change = threading.Condition()
        self._tasks: list[Task] = []
        self._busy: set[Task] = set()
        self._pace: dict[str, float] = {}
        """The seconds that a lane has lately taken for each character."""
        self._working, self.waiting = Stopwatch(), Stopwatch()
        """The runners' oracle runs `waiting`."""
        self._closed = False
        self._workers = [
            threading.Thread(target=self._work, args=[lane], name=lane, daemon=True)
            for lane, count in WORKERS.items()
            for _ in range(count)
        ]
        for worker in self._workers:
            worker.start()

    @property
    def queued(self) -> int:
        """The number of messages that wait or are being attacked."""
        with self._change:
            return len({task.message for task in self._tasks})

    def submit(self, tasks: Sequence[Task]) -> None:
        """Accept all of these tasks, or raise `BusyError`."""
        with self._change:
            if self.queued + len({task.message for task in tasks}) > self.capacity:
                raise BusyError(f"The queue holds {self.capacity} messages and has no room.")
            for task in tasks:
                task.readings = self._working.seconds, self.waiting.seconds
                wait, allowed = self._expected_wait(task), task.deadline - task.due
                if wait > allowed:
                    raise BusyError(
                        f"The messages ahead would take about {wait:.0f} s, and this one has "
                        f"{allowed:.0f} s. Try again later, or raise max_seconds.",
                        retry_after=wait - allowed,
                    )
            self._tasks += tasks
            self._change.notify_all()
        for task in tasks:
            task.result.add_done_callback(partial(self._forget, task))

    def expire(self, task: Task) -> None:
        """Answer a task whose deadline has come, and say whether the oracle used up its time."""
        worked = self._working.seconds - task.readings[0]
        waited = self.waiting.seconds - task.readings[1]
        task.finish(
            Ending("held", SLOW_ORACLE if waited > MOSTLY_WAITING * worked else OUT_OF_TIME)
        )

    def stop(self) -> None:
        """Answer every task now, with what has been found."""
        for task in [*self._tasks]:
            task.finish(Ending("held", STOPPING))

    def close(self, patience: float = 1.0) -> None:
        """End the workers. One that is still in a step after `patience` seconds is left behind."""
        self.stop()
        with self._change:
            self._closed = True
            self._change.notify_all()
        end = time.monotonic() + patience
        for worker in self._workers:
            worker.join(max(0.0, end - time.monotonic()))

    def _expected_wait(self, task: Task) -> float:
        """Estimate the seconds until the task would be done, or 0 if nothing is ahead of it."""
        ahead = sum(
            other.size
            for other in self._tasks
            if other.lane == task.lane and (task.is_long or not other.is_long)
        )
        return ahead and (ahead + task.size) * self._pace.get(task.lane, 0) / WORKERS[task.lane]

    def _forget(self, task: Task, _: object) -> None:
        task.attempt.end(Ending("held"))
        with self._change:
            self._tasks.remove(task)
            if task.seconds:
                pace = task.seconds / task.size
                earlier = self._pace.get(task.lane, pace)
                self._pace[task.lane] = earlier + SMOOTHING * (pace - earlier)

    def _work(self, lane: str) -> None:
        while batch := self._next_batch(lane):
            started = time.monotonic()
            for task in batch:
                if task.deadline <= started:
                    self.expire(task)
            with self._working.running():
                self._step([task for task in batch if not task.attempt.ending])
            now = time.monotonic()
            for task in batch:
                task.seconds += (now - started) / len(batch)
                if task.is_long:
                    task.due = now + GIVING_WAY * (now - started)
                if task.attempt.ending:
                    task.finish()
            with self._change:
                self._busy.difference_update(batch)

    def _next_batch(self, lane: str) -> list[Task]:
        """Wait for the most urgent task, and take with it those that can share its step."""
        with self._change:
            while not self._closed:
                free = [
                    task for task in self._tasks if task.lane == lane and task not in self._busy
                ]
                if not free:
                    self._change.wait()
                    continue
                first, *others = sorted(free, key=lambda task: task.due)
                batch = [first, *(task for task in others if _can_share(first, task))]
                self._busy.update(batch := batch[: self._batch_size])
                return batch
            return []

    def _step(self, batch: Sequence[Task]) -> None:
        try:
            if new := [task for task in batch if not task.begun]:
                self._begin(new)
                for task in new:
                    task.begun = True
            if batch:
                batch[0].runner.advance([task.attempt for task in batch])
        except Exception as error:
            if self._closed:  # The oracle's connection may have been closed under this step.
                return
            if len(batch) > 1 and not isinstance(error, OracleError):
                logger.warning("A batch failed (%r), so its messages are tried one by one.", error)
                for task in batch:
                    task.alone, task.attempt.state = True, None
                return
            if not (known := isinstance(error, DancinError)):
                logger.exception("The attack %s failed on a message.", batch[0].runner.attack.name)
            for task in batch:
                task.own_fault = not isinstance(error, OracleError)
                task.attempt.end(Ending("error", str(error) if known else OWN_FAULT))


def _can_share(one: Task, other: Task) -> bool:
    if one.alone or other.alone or one.is_long or other.is_long:
        return False
    return one.runner is other.runner
