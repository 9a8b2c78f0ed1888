"""What a service is asked to do, and a group of such orders that is searched as one batch."""

import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from attacker.core.generator import Attempt, Checker, Generator
from attacker.core.goals import Classes, Job, Respelled
from attacker.core.results import Result
from attacker.core.scoring import Answer, Goal
from attacker.engine.search import Search
from attacker.engine.turns import Share, Stopped
from attacker.oracle.client import Oracle
from attacker.text.edits import merge_edits


@dataclass(frozen=True)
class Method:
    """An attack, ready for one group of messages."""

    generator: Generator
    checker: Checker
    shrinks: bool = False
    obstacle: Callable[[str, Goal], str | None] = lambda text, goal: None


@dataclass(eq=False)
class Order:
    """One attack on one message. Cancelling `result` ends the work on it."""

    text: str
    attack: str
    max_queries: int
    label: str | None
    """None until the oracle has said what it takes the text for."""
    target: str | None
    deadline: float
    """A reading of `time.monotonic`."""
    message: object
    """The same for all the attacks on one message."""
    owner: str = field(default_factory=lambda: uuid.uuid4().hex)
    result: Future[Result] = field(default_factory=Future)
    first: Answer | None = None
    """The oracle's answer on `text`, once it is paid for."""
    suspect: bool = False
    """Its group failed, so it is tried once more, alone."""

    def row(self, **fields: Any) -> Result:
        verdict = self.first and self.first.verdict
        return Result(
            original=self.text,
            label=self.label or "",
            target_label=self.target,
            scores_before=verdict.scores if verdict else None,
            **fields,
        )

    def answer(self, row: Result, oracle: Oracle) -> None:
        """The first answer counts."""
        known = {"attack": self.attack, "queries": oracle.spent_by(self.owner)}
        with suppress(InvalidStateError):
            self.result.set_result(row.model_copy(update=known))


class Group:
    """Orders of one attack and one cap. It is also the `Scorer` of their search, which sends
    nothing for an order that has its answer."""

    def __init__(self, orders: Sequence[Order], oracle: Oracle, share: Share) -> None:
        self.orders, self.share, self._oracle = orders, share, oracle
        self._cap = orders[0].max_queries
        self._by_owner = {order.owner: order for order in orders}
        self._searching: tuple[Search, dict[Order, Attempt]] | None = None

    @property
    def unanswered(self) -> list[Order]:
        return [order for order in self.orders if not order.result.done()]

    def run(self, method: Method, note: Callable[[Answer], None]) -> None:
        """Answer each order as soon as it has ended. `note` sees each first scoring."""
        self._score_originals(note)
        orders = self.unanswered
        raw = self._oracle.connection.settings.mail == "raw"
        jobs = [Job.of(o.text, Goal(o.label or "", o.target), o.owner, None, raw) for o in orders]
        firsts = {order.owner: order.first or Answer() for order in orders}
        scorer = Respelled(self, {job.owner: job.goal for job in jobs}, firsts)
        # A second try finds the first one's answers in the cache.
        options: dict[str, Any] = {"fresh": not self.orders[0].suspect, "shrink": method.shrinks}
        search = Search(jobs, method.generator, method.checker, scorer, self._cap, **options)
        attempts = dict(zip(orders, search.attempts, strict=True))
        self._searching = search, attempts
        if self._cap:
            search.begin(scorer.score([job.original for job in jobs], owners=[*firsts]))
        else:
            search.run()
        while True:
            if ended := [o for o in self.unanswered if not search.is_open(attempts[o])]:
                rows = dict(zip(orders, search.results(), strict=True))
                for order in ended:
                    self._answer(order, _finished(rows[order], method, attempts[order]))
            if not (going := [attempts[order] for order in self.unanswered]):
                return
            search.advance(going)

    def so_far(self, order: Order) -> Result | None:
        """What the search has found by now. Any thread may ask."""
        if self._searching is None or order not in self._searching[1]:
            return None
        search, attempts = self._searching
        row = search.results()[search.attempts.index(attempts[order])]
        return row.model_copy(update={"edits": merge_edits(row.edits)})

    def _score_originals(self, note: Callable[[Answer], None]) -> None:
        due = [o for o in self.orders if self._cap and o.first is None and o.text.strip()]
        answers = self.score([o.text for o in due], fresh=True, owners=[o.owner for o in due])
        for order, answer in zip(due, answers, strict=True):
            order.first = answer
            note(answer)
            if order.label is not None:
                continue
            if (verdict := answer.verdict) is None:
                status = "budget_exhausted" if answer.missing == "budget" else "error"
                self._answer(order, order.row(status=status, detail=answer.detail))
                continue
            seen = Classes(names=tuple(verdict.evidence))
            usual = seen.goal(None, order.target)
            order.label = usual.label if usual else verdict.label
            if order.target is not None and order.label == seen.spell(order.target):
                detail = "it is already of the target class"
                self._answer(
                    order, order.row(status="skipped", reason="misclassified", detail=detail)
                )

    def _answer(self, order: Order, row: Result) -> None:
        self.share.undisturbed(partial(order.answer, row, self._oracle))

    @property
    def remaining(self) -> int | None:
        return self.share.undisturbed(lambda: self._oracle.remaining)

    def spent_by(self, owner: str) -> int:
        """Left to `Order.answer`, which asks the ledger once."""
        return 0

    def score(
        self,
        texts: Sequence[str],
        *,
        fresh: bool = False,
        owners: Sequence[str] | None = None,
        cap: int | None = None,
    ) -> list[Answer]:
        """The cap is the orders' own, since their first scoring is booked to them too."""
        assert owners is not None
        asked, answers = dict(zip(owners, texts, strict=True)), dict[str, Answer]()
        # Under a rate limit a call takes long, and a client may leave meanwhile.
        rate = self._oracle.connection.settings.rate
        size = max(1, int(rate) if rate else len(asked))
        for start in range(0, len(asked), size):
            if self.share.stopped:
                raise Stopped
            live = [o for o in owners[start : start + size] if not self._by_owner[o].result.done()]
            options: dict[str, Any] = {"fresh": fresh, "owners": live, "cap": self._cap}
            call = partial(self._oracle.score, [asked[owner] for owner in live], **options)
            answers |= zip(live, self.share.ask_oracle(call), strict=True)
        return [answers.get(owner, Answer(missing="cap")) for owner in owners]


def _finished(row: Result, method: Method, attempt: Attempt) -> Result:
    obstacle = method.obstacle(attempt.text, attempt.goal) if row.untried else None
    edits = merge_edits(row.edits) if method.shrinks else row.edits
    return row.model_copy(update={"edits": edits, "detail": obstacle or row.detail})
