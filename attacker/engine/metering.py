"""Show a learner the same budget at each step, whether or not training was interrupted."""

from collections.abc import Sequence

from attacker.core.errors import OracleError
from attacker.core.scoring import Answer, Scorer


class Meter:
    """Counts what each step costs by booking its queries to owners named after the step.

    A step that is repeated after a crash gets its answers from the cache, but finds the first
    try's queries booked to it. So `remaining` falls as it did then, schedules that depend on it
    run the same course, and the last steps are replayed although the ledger is already spent.
    """

    def __init__(self, oracle: Scorer, budget: int, spent: int) -> None:
        self._oracle, self._budget, self._earlier = oracle, budget, spent
        self._step, self._calls = "", 0
        self._costs: dict[str, int] = {}
        self._ended = self._answered = False
        self._error: str | None = None

    def begin(self, step: str) -> None:
        self._earlier, self._step, self._calls, self._costs = self.spent, step, 0, {}

    @property
    def spent(self) -> int:
        return self._earlier + sum(self._costs.values())

    @property
    def remaining(self) -> int:
        return 0 if self._ended else max(0, self._budget - self.spent)

    def score(
        self,
        texts: Sequence[str],
        *,
        fresh: bool = False,
        owners: Sequence[str] | None = None,
        cap: int | None = None,
    ) -> list[Answer]:
        self._calls += 1
        names = [f"call {self._calls}"] * len(texts) if owners is None else owners
        booked = [f"{self._step}/{name}" for name in names]
        answers = self._oracle.score(texts, fresh=fresh, owners=booked, cap=cap)
        self._costs |= {name: self.spent_by(name) for name in set(names)}
        self._ended |= any(answer.missing == "budget" for answer in answers)
        self._answered |= any(answer.verdict for answer in answers)
        self._error = next((a.detail for a in answers if a.missing == "error"), self._error)
        return answers

    def require_answers(self) -> None:
        """Raise if all queries failed, which may be too few for the client's breaker to trip."""
        if self._error and not self._answered:
            raise OracleError(f"The oracle gives no usable answers: {self._error}")

    def spent_by(self, owner: str) -> int:
        return self._oracle.spent_by(f"{self._step}/{owner}")
