"""A bounded queue of messages, attacked in batches by the one thread that owns the models."""

import logging
import threading
import uuid
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace

from attacker.engine.attacking import BATCH, Attack
from attacker.engine.goals import Classes
from attacker.engine.search import Job
from attacker.errors import OracleError
from attacker.results import Result, Status
from attacker.scoring import Answer, Goal
from attacker.service.schemas import AttackRequest
from shared.errors import InputError

logger = logging.getLogger(__name__)


class QueueFullError(Exception):
    """The messages don't fit into the queue. None of them was accepted."""


class AttackFailedError(Exception):
    """A fault of our own, whose cause is in the log."""


@dataclass(eq=False)
class _Order:
    text: str
    max_queries: int
    label: str | None
    """None until the oracle has said what it takes the text for."""
    target: str | None
    owner: str = field(default_factory=lambda: uuid.uuid4().hex)
    result: Future[Result] = field(default_factory=Future)

    def job(self) -> Job:
        return Job(self.text, Goal(self.label or "", self.target), self.owner)


class Worker:
    """`submit` may be called from any thread, and `work` from one."""

    def __init__(
        self, attack: Attack, classes: Classes, usual: tuple[str | None, str | None], capacity: int
    ) -> None:
        """`usual` holds the label and the target of a request that names no label."""
        classes.goal(*usual)  # An unknown class is refused now, not at each request.
        assert attack.oracle is not None
        self._attack, self._oracle = replace(attack, fresh=True), attack.oracle
        self._classes, self._usual, self.capacity = classes, usual, capacity
        self._orders: list[_Order] = []
        self._arrival = threading.Condition()

    @property
    def queued(self) -> int:
        return len(self._orders)

    def submit(self, requests: Sequence[AttackRequest]) -> list[Future[Result]]:
        orders = [self._order(request) for request in requests]
        with self._arrival:
            if len(self._orders) + len(orders) > self.capacity:
                raise QueueFullError
            self._orders += orders
            self._arrival.notify()
        return [order.result for order in orders]

    def _order(self, request: AttackRequest) -> _Order:
        label, target = request.label, request.target_label
        if label is None:
            label, target = self._usual[0], target or self._usual[1]
        if goal := self._classes.goal(label, target):
            return _Order(request.text, request.max_queries, goal.label, goal.target)
        if not request.max_queries:
            raise InputError("With max_queries 0 the oracle is not asked, so give the label.")
        target = None if target is None else self._classes.require(target)
        return _Order(request.text, request.max_queries, None, target)

    def work(self, wait: float) -> None:
        """Attack the oldest message and those like it, or return after `wait` idle seconds."""
        with self._arrival:
            if not self._arrival.wait_for(lambda: self._orders, wait):
                return
            cap = self._orders[0].max_queries
            batch = [order for order in self._orders if order.max_queries == cap][:BATCH]
        wanted = [order for order in batch if order.result.set_running_or_notify_cancel()]
        results: dict[_Order, Result] = {}
        try:
            self._attack_all(wanted, cap, results)
        except OracleError as error:
            failure = Answer(missing="error", detail=str(error))
            results = {order: self._unattacked(order, failure) for order in wanted} | results
        except Exception:  # The other requests deserve a service that is still there.
            logger.exception("Attacking a batch of %d messages failed.", len(wanted))
        with self._arrival:
            self._orders = [order for order in self._orders if order not in batch]
        for order in wanted:
            if order in results:
                order.result.set_result(results[order])
            else:
                order.result.set_exception(AttackFailedError())

    def _attack_all(self, orders: list[_Order], cap: int, results: dict[_Order, Result]) -> None:
        unlabelled = [order for order in orders if order.label is None and order.text.strip()]
        texts, owners = [order.text for order in unlabelled], [order.owner for order in unlabelled]
        answers = self._oracle.score(texts, fresh=True, owners=owners, cap=cap) if texts else []
        for order, answer in zip(unlabelled, answers, strict=True):
            if answer.verdict is None or answer.verdict.label == order.target:
                results[order] = self._unattacked(order, answer)
            else:
                order.label = answer.verdict.label
        pending = [order for order in orders if order not in results]
        scored = dict(zip(owners, answers, strict=True))
        attack = replace(self._attack, max_queries=cap)
        waiting = iter(pending)
        for batch in attack.batches([order.job() for order in pending], scored):
            results.update({next(waiting): result for result in batch})

    def _unattacked(self, order: _Order, answer: Answer) -> Result:
        verdict = answer.verdict
        failure: Status = "budget_exhausted" if answer.missing == "budget" else "error"
        return Result(
            original=order.text,
            label=verdict.label if verdict else order.label or "",
            target_label=order.target,
            status="skipped" if verdict else failure,
            detail="it is already of the target class" if verdict else answer.detail,
            scores_before=verdict.scores if verdict else None,
            queries=self._oracle.spent_by(order.owner),
        )
