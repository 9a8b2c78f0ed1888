"""The oracle under a budget: the attacker's only way to reach the classifier."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from attacker.core.scoring import Answer
from attacker.oracle.batches import Sender
from attacker.oracle.connection import Connection
from attacker.oracle.ledger import Ledger
from attacker.oracle.process import serving_model
from attacker.oracle.settings import OracleSettings

NOT_RAW = "with --mail raw each character stands for a byte, and this text has others"


@dataclass(frozen=True)
class Oracle:
    """A `Scorer` that any number of threads may share."""

    connection: Connection
    sender: Sender
    budget: int | None

    @property
    def spent(self) -> int:
        """The queries that the account has ever spent, in any process."""
        return self.connection.ledger.spent(self.connection.source.account)

    @property
    def remaining(self) -> int | None:
        if self.connection.server_budget_ended:
            return 0
        return None if self.budget is None else max(0, self.budget - self.spent)

    def spent_by(self, owner: str) -> int:
        return self.connection.ledger.spent_by(self.connection.source.account, owner)

    def score(
        self,
        texts: Sequence[str],
        *,
        fresh: bool = False,
        owners: Sequence[str] | None = None,
        cap: int | None = None,
    ) -> list[Answer]:
        """See `Scorer.score`. Equal texts share one query, booked to the first owner with room."""
        wanted: dict[str, list[str]] = {text: [] for text in texts}
        if owners is not None:
            for text, owner in zip(texts, owners, strict=True):
                wanted[text].append(owner)
        connection, answers = self.connection, {}
        for text in wanted:
            if connection.settings.mail == "raw" and max(text, default="") > "\xff":
                answers[text] = Answer(missing="error", detail=NOT_RAW)
            elif not fresh and (verdict := connection.ledger.cached(connection.source, text)):
                answers[text] = Answer(verdict, cached=True)
        if unanswered := {text: names for text, names in wanted.items() if text not in answers}:
            answers |= connection.transport.run(self.sender.ask(unanswered, self.budget, cap))
        for text, answer in answers.items():
            if answer.verdict and answer.verdict.said is not None:
                answers[text] = replace(answer, verdict=connection.reread(answer.verdict))
        return [answers[text] for text in texts]


@contextmanager
def open_oracle(
    settings: OracleSettings, ledger_path: Path, account: str, budget: int | None
) -> Iterator[Oracle]:
    """Open a client, and send nothing yet. `budget` caps all that `account` ever spends."""
    with Ledger(ledger_path) as ledger, serving_model(settings) as served:
        connection = Connection(served, ledger, account)
        with closing(connection.transport):
            yield Oracle(connection, Sender(connection), budget)
