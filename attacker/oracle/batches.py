"""Send texts in batches until each has an answer, and stop when the oracle gives none.

All of this runs on the transport's event loop, whichever thread asks, so it needs no locks.
"""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from attacker.core.errors import OracleError
from attacker.core.scoring import Answer, Verdict
from attacker.oracle.connection import Connection
from attacker.oracle.faults import Fault, Kind
from attacker.oracle.retries import MAX_FAILURES, TRANSIENT, Breaker, Channel
from attacker.oracle.transport import Reply

STRAY_REFUSALS, ANSWERS_PER_TEXT = 2, 8
"""Every text of a refused batch is paid for again. So after more than a few refusals, a batch
holds one text for each this many answers since the last refusal."""


@dataclass(eq=False)
class _Item:
    """One text on its way to an answer."""

    text: str
    owners: Sequence[str]
    query: int = 0
    """The ledger's id of the latest try."""
    tries: int = 0
    alone: bool = False
    """The text may have spoilt a batch. Sending each suspect alone costs less than halving."""
    answer: Answer | None = None
    """The final answer, or the last error while the text waits for another try."""


@dataclass
class _Call:
    """The texts that one caller still waits for, and the caller's limits."""

    queue: deque[_Item]
    budget: int | None
    cap: int | None
    control: _Item | None = None
    """A text that was scored before. An oracle that refuses this one too is broken."""


class BatchLimits:
    """Learns how many texts, and how many characters, the server takes in a request."""

    def __init__(self, texts: int) -> None:
        self._texts = self._ceiling = texts
        self._chars = math.inf
        self._most_texts = self._most_chars = 0
        self._refusals = self._since_refusal = 0

    def take(self, queue: deque[_Item], one_text: bool) -> list[_Item]:
        """Take the next batch from the front of `queue`."""
        most = 1 if one_text or queue[0].alone else self._texts
        if self._refusals > STRAY_REFUSALS:
            most = min(most, math.ceil(self._since_refusal / ANSWERS_PER_TEXT))
        batch = [queue.popleft()]
        chars = len(batch[0].text)
        while queue and len(batch) < most and not queue[0].alone:
            chars += len(queue[0].text)
            if chars > self._chars:
                break
            batch.append(queue.popleft())
        return batch

    def note_answered(self, batch: list[_Item]) -> None:
        self._since_refusal += len(batch)
        self._most_texts = max(self._most_texts, len(batch))
        self._most_chars = max(self._most_chars, sum(len(item.text) for item in batch))

    def note_refused(self) -> None:
        self._refusals, self._since_refusal = self._refusals + 1, 0

    def shrink(self, batch: list[_Item], stated_limit: int | None) -> bool:
        """Learn from a batch that was too large. Return whether it had too many texts."""
        if stated_limit is not None and 0 < stated_limit < len(batch):
            self._texts = self._ceiling = min(self._ceiling, stated_limit)
            return True
        if len(batch) > max(self._most_texts, 1):
            self._texts = min(self._texts, max(self._most_texts, (len(batch) + 1) // 2))
            return True
        # As many texts have passed before, so their length is to blame.
        if len(batch) == 1:
            self._texts = self._ceiling
        chars = sum(len(item.text) for item in batch)
        self._chars = min(self._chars, max(self._most_chars, chars // 2))
        return False


class Sender:
    """Asks the oracle in waves of requests: wait for a turn, book, send, store, try again."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._settings = settings = connection.settings.for_sending()
        size = min(settings.batch_size, max(1, int(settings.rate or settings.batch_size)))
        self._limits = BatchLimits(size if connection.format.batched else 1)
        self.breaker = Breaker(settings)
        self._channel = Channel("oracle", settings, connection.transport, self.breaker)
        self._pacer = self._channel.pacer
        self.retried: Sequence[Kind] = TRANSIENT
        """The failures after which a text is sent again."""

    async def ask(
        self, owners: Mapping[str, Sequence[str]], budget: int | None, cap: int | None
    ) -> dict[str, Answer]:
        """Return an answer for each text in `owners`. Raise `OracleError` if the oracle is dead."""
        items = [_Item(text, names) for text, names in owners.items()]
        call, ended = _Call(deque(items), budget, cap), None
        try:
            while call.queue and not (ended := self._budget_ended(budget)):
                await self._pacer.wait()
                if not self._connection.server_budget_ended:  # Another call may have met its end.
                    await self._send_wave(call)
        except Fault as fault:
            raise OracleError(f"No usable answer from {self._settings.name}: {fault}") from None
        # A text that failed and can't be repeated keeps its error, so it never reads as held.
        unsent = Answer(missing="budget", detail=ended)
        return {item.text: item.answer or unsent for item in items}

    def _budget_ended(self, budget: int | None) -> str | None:
        connection = self._connection
        if budget is not None and connection.ledger.spent(connection.source.account) >= budget:
            return f"the budget of {budget:,} queries is spent"
        return connection.server_budget_ended

    async def _send_wave(self, call: _Call) -> None:
        """Send the requests that may go at once. Read the replies in order, so that runs repeat."""
        connection, batches = self._connection, list[list[_Item]]()
        while call.queue and len(batches) < min(self.breaker.width, self._pacer.free_slots):
            if batches and not self._pacer.is_ready():
                break
            batches.append(self._limits.take(call.queue, self.breaker.one_text))
            self._pacer.count(len(batches[-1]))
        batches = self._book(call, batches)
        bodies = [connection.format.body([item.text for item in batch]) for batch in batches]
        requests = [self._channel.post(body) for body in bodies]
        stop = None
        for batch, request in zip(batches, requests, strict=True):
            try:
                self._receive(call, batch, await request)
            except (Fault, OracleError) as error:
                stop = stop or error  # The other replies are paid for, so store them first.
        if stop:
            raise stop

    def _book(self, call: _Call, batches: list[list[_Item]]) -> list[list[_Item]]:
        """Write the queries to the ledger, and return the batches less what a limit ruled out."""
        connection, booked = self._connection, set()
        items = [item for batch in batches for item in batch]
        wanted = [(item.text, item.owners) for item in items]
        outcomes = connection.ledger.book(connection.source, wanted, call.budget, call.cap)
        for item, outcome in zip(items, outcomes, strict=True):
            if outcome == "cap":
                item.answer = item.answer or Answer(missing="cap")
            elif outcome == "budget":
                call.queue.append(item)  # A refund may yet make room.
            else:
                item.query = outcome
                booked.add(item)
        kept = ([item for item in batch if item in booked] for batch in batches)
        return [batch for batch in kept if batch]

    def _receive(self, call: _Call, batch: list[_Item], reply: Reply) -> None:
        queries, texts = [item.query for item in batch], [item.text for item in batch]
        outcome = self._connection.settle(queries, texts, reply)
        if isinstance(outcome, Fault):
            self._recover(call, batch, outcome, reply)
            return
        for item, result in zip(batch, outcome, strict=True):
            item.answer = Answer(result) if isinstance(result, Verdict) else _error(result)
        if any(isinstance(result, Verdict) for result in outcome):
            self.breaker.succeed()
            self._limits.note_answered(batch)
        else:
            self._back_off(Fault(Kind.GARBLED, str(outcome[0])), reply)

    def _recover(self, call: _Call, batch: list[_Item], fault: Fault, reply: Reply) -> None:
        """Decide what becomes of each text of a request that brought no answers."""
        kind, several = fault.kind, len(batch) > 1
        if kind is Kind.BUDGET:
            self._connection.server_budget_ended = str(fault)
            for item in batch:
                item.answer = Answer(missing="budget", detail=str(fault))
            return
        if kind is Kind.UNSENT:
            self._back_off(fault, reply)
            call.queue.extendleft(reversed(batch))
            return
        blames_text = kind in (Kind.REJECTED, Kind.CRASHED)
        if kind is Kind.TOO_LARGE or (kind is Kind.SLOW and several):
            blames_text = not self._limits.shrink(batch, fault.limit)
        refused = kind in (Kind.REJECTED, Kind.TOO_LARGE)
        healthy = refused and blames_text and self._excuse_refusal(call, batch[0], fault)
        if healthy and not several:
            batch[0].answer = Answer(missing="error", detail=str(fault), refused=True)
            return
        only_too_many = kind is Kind.TOO_LARGE and not blames_text
        if not healthy and not only_too_many:
            self._back_off(fault, reply)

        split = refused and several
        if split and not self.breaker.has_answered:
            # One answer shows that the oracle is healthy. It may refuse short texts or long ones.
            batch = sorted(batch, key=lambda item: len(item.text))
            batch = list(dict.fromkeys([batch[0], batch[len(batch) // 2], batch[-1], *batch]))
        again = []
        for item in batch:
            # Splitting ends by itself, as does a cold start, so neither uses up a retry.
            item.tries += not (split or self.breaker.cold_start)
            item.alone, item.answer = item.alone or blames_text, _error(str(fault))
            if (split or kind in self.retried) and max(item.tries, 1) <= self._settings.retries:
                item.answer = None if healthy else item.answer  # Only its batch was refused.
                again.append(item)
        if kind is Kind.BUSY and not self.breaker.one_text:
            call.queue.extendleft(reversed(again))  # They go first after the server's wait.
        else:
            call.queue.extend(again)  # The other texts share the cost of further failures.

    def _excuse_refusal(self, call: _Call, item: _Item, fault: Fault) -> bool:
        """Whether the text is to blame for a refusal. After many in a row, send a control text."""
        connection = self._connection
        if item is call.control:
            raise fault
        if (scored := connection.ledger.answered_text(connection.source)) is None:
            return False
        self._limits.note_refused()
        self.breaker.refusals += 1
        if self.breaker.refusals >= MAX_FAILURES and call.control not in call.queue:
            call.control = _Item(scored, (), alone=True)
            call.queue.appendleft(call.control)
        return True

    def _back_off(self, fault: Fault, reply: Reply) -> None:
        if served := self._settings.served:
            served.raise_if_dead()
        self._channel.back_off(fault, reply)


def _error(cause: str) -> Answer:
    return Answer(missing="error", detail=cause)
