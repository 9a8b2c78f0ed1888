"""One call to the oracle: its texts go out in waves of batches until each has an answer."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from attacker.core.errors import OracleError
from attacker.core.scoring import Answer, Verdict
from attacker.oracle.connection import Connection
from attacker.oracle.faults import Fault, Kind
from attacker.oracle.transport import Reply


@dataclass(eq=False)
class _Item:
    text: str
    owners: Sequence[str]
    sends: int = 0
    alone: bool = False
    """It may have spoilt a batch. Sending each suspect alone costs fewer queries than halving."""
    error: str | None = None


@dataclass(frozen=True)
class _Request:
    items: list[_Item]
    queries: list[int]
    reply: Future[Reply]


class Call:
    def __init__(self, connection: Connection, budget: int | None, cap: int | None) -> None:
        self._connection, self._budget, self._cap = connection, budget, cap
        self._queue: deque[_Item] = deque()
        self._answers: dict[str, Answer] = {}
        self._control: _Item | None = None
        """A text that the oracle has scored before. If it refuses that too, it is broken."""

    def run(self, owners: dict[str, list[str]]) -> dict[str, Answer]:
        """An answer for each text in `owners`."""
        self._queue.extend(_Item(text, names) for text, names in owners.items())
        while self._queue:
            wave: list[_Request] = []
            try:
                self._launch(wave)
            finally:
                self._land(wave)
        return self._answers

    def _launch(self, wave: list[_Request]) -> None:
        """Only the first request waits for its turn, so that no answer lies around unstored."""
        connection = self._connection
        while self._queue and len(wave) < connection.health.width:
            if ended := self._budget_ended():
                if not wave:  # else a refund may yet make room
                    while self._queue:
                        self._refuse(self._queue.popleft(), Answer(missing="budget", detail=ended))
                return
            size = self._batch_size()
            turn = connection.take_turn(size, wait=not wave)
            if turn is None:
                return
            with turn:
                # Another thread may have met a failure while this one waited.
                size = 0 if connection.server_budget_ended else min(size, self._batch_size())
                items, queries = self._book([self._queue.popleft() for _ in range(size)])
                if items:
                    reply = connection.send([item.text for item in items], turn)
                    wave.append(_Request(items, queries, reply))

    def _budget_ended(self) -> str | None:
        connection = self._connection
        if self._budget is not None and (
            connection.ledger.spent(connection.source.account) >= self._budget
        ):
            return f"the budget of {self._budget:,} queries is spent"
        return connection.server_budget_ended

    def _batch_size(self) -> int:
        """After a failure one text goes first, so that an outage costs a query a try."""
        limits, size, chars = self._connection.limits, 0, 0
        if self._connection.health.doubtful:
            return 1
        for item in self._queue:
            chars += len(item.text)
            if item.alone or size >= limits.safe_texts or chars > limits.chars:
                break
            size += 1
        return max(size, 1)

    def _book(self, items: list[_Item]) -> tuple[list[_Item], list[int]]:
        connection, booked, queries = self._connection, [], []
        wanted = [(item.text, item.owners) for item in items]
        outcomes = connection.ledger.book(connection.source, wanted, self._budget, self._cap)
        for item, outcome in zip(items, outcomes, strict=True):
            if isinstance(outcome, int):
                booked.append(item)
                queries.append(outcome)
            elif outcome == "cap":
                self._refuse(item, Answer(missing="cap"))
            else:
                self._queue.append(item)
        return booked, queries

    def _refuse(self, item: _Item, answer: Answer) -> None:
        """A text that failed and can't be repeated is an error: it must not read as held."""
        failed = Answer(missing="error", detail=item.error)
        self._answers[item.text] = failed if item.error else answer

    def _land(self, wave: list[_Request]) -> None:
        """Store every reply, even after one that ends the call."""
        stop = None
        for request in wave:
            try:
                self._receive(request)
            except OracleError as error:
                stop = stop or error
        if stop:
            raise stop

    def _receive(self, request: _Request) -> None:
        connection, reply = self._connection, request.reply.result()
        outcome = connection.settle(request.queries, request.items[0].text, reply)
        if isinstance(outcome, Fault):
            self._recover(request.items, outcome, reply)
            return
        for item, result in zip(request.items, outcome, strict=True):
            self._answers[item.text] = (
                Answer(missing="error", detail=result)
                if isinstance(result, str)
                else Answer(result)
            )
        if any(isinstance(result, Verdict) for result in outcome):
            connection.note_success([item.text for item in request.items])
        else:
            connection.note_failure(Fault(Kind.GARBLED, str(outcome[0])), reply)

    def _recover(self, items: list[_Item], fault: Fault, reply: Reply) -> None:
        connection, kind = self._connection, fault.kind
        texts, shared = [item.text for item in items], len(items) > 1
        if kind is Kind.BUDGET:
            connection.server_budget_ended = str(fault)
            self._answers |= dict.fromkeys(texts, Answer(missing="budget", detail=str(fault)))
            return
        if kind is Kind.UNSENT:
            connection.note_failure(fault, reply)
            self._queue.extendleft(reversed(items))
            return
        isolate = kind in (Kind.REJECTED, Kind.CRASHED)
        if kind is Kind.TOO_LARGE or (kind is Kind.SLOW and shared):
            isolate = not connection.note_size(texts, fault)
        refusal = kind is Kind.REJECTED or (kind is Kind.TOO_LARGE and not shared)
        healthy = refusal and self._is_healthy(items[0], fault)
        if healthy and not shared:
            self._answers[texts[0]] = Answer(missing="error", detail=str(fault), refused=True)
            return
        if kind is not Kind.TOO_LARGE and not healthy:
            connection.note_failure(fault, reply)
        # Splitting ends by itself, as does a cold start, so neither uses up a retry.
        split = shared and kind in (Kind.TOO_LARGE, Kind.REJECTED)
        repeat = split or kind in (Kind.BUSY, Kind.SLOW, Kind.CRASHED)
        free = split or (connection.health.waiting and kind is not Kind.TOO_LARGE)
        if split and not connection.health.has_answered:
            # One answer shows that it is healthy, and its limit may be on short texts or long.
            items = sorted(items, key=lambda item: len(item.text))
            items = [*dict.fromkeys([items[0], items[len(items) // 2], items[-1], *items])]
        again = []
        for item in items:
            item.sends += not free
            item.alone, item.error = item.alone or isolate, str(fault)
            if repeat and max(item.sends, 1) <= connection.settings.retries:
                item.error = None if healthy else item.error  # Its batch was refused, not it.
                again.append(item)
            else:
                self._answers[item.text] = Answer(missing="error", detail=item.error)
        if kind is Kind.BUSY and not connection.health.doubtful:
            self._queue.extendleft(reversed(again))  # the turn after the server's wait is theirs
        else:
            self._queue.extend(again)  # so that the texts share the cost of further failures

    def _is_healthy(self, item: _Item, fault: Fault) -> bool:
        """Whether a refusal is about the text. After many, a text that was scored goes again."""
        connection = self._connection
        if item is self._control:
            raise OracleError(f"No usable answer from {connection.settings.name}: {fault}")
        if (scored := connection.ledger.answered_text(connection.source)) is None:
            return False
        if connection.note_refusal() and self._control not in self._queue:
            self._control = _Item(scored, (), alone=True)
            self._queue.appendleft(self._control)
        return True
