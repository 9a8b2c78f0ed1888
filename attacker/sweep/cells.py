"""Train one cell's run and test it, within the cell's share of the budget."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from attacker.api import train
from attacker.core.goals import Job, choose_goals
from attacker.core.results import Result
from attacker.engine.schedules import into_file
from attacker.engine.training import ACCOUNT as TRAINING
from attacker.oracle.ledger import Ledger
from attacker.oracle.settings import OracleSettings
from attacker.store.run import Run, fingerprint
from attacker.sweep.grid import Cell, Grid
from shared.messages import Message

TESTING = "sweep test"


@dataclass(frozen=True)
class Outcome:
    cell: Cell
    training_queries: int
    metrics: list[dict[str, Any]]
    results: list[Result]


@dataclass(frozen=True)
class Experiment:
    """What all cells have in common. It is sent to the workers."""

    grid: Grid
    oracle: OracleSettings
    training: Sequence[Message]
    held_out: Sequence[Message]
    corpus: Sequence[str]
    budget: int
    """The queries of one cell's whole life."""
    device: str

    def run(self, cell: Cell, folder: Path) -> Outcome:
        """Run or resume a cell. A larger budget trains on, and then tests again."""
        oracle, held_out, max_queries = self.oracle, self.held_out, self.grid.max_queries
        count = min(self.grid.test_messages, len(held_out))
        budget = max(0, self.budget - max_queries * count - spent_in(folder, TESTING))
        rewriter = train(
            oracle,
            self.training,
            folder,
            budget,
            settings=cell.settings,
            corpus=self.corpus,
            device=self.device,
        )
        trained, metrics = spent_in(folder, TRAINING), rewriter.run.metrics()
        goals = choose_goals(held_out, rewriter.classes(oracle), *rewriter.labels(None, None))
        chosen = {i: held_out[i] for i in [*goals][:count]}
        recipe = [f"{len(metrics)} steps, {max_queries} queries", oracle.location]
        test = fingerprint(chosen.values(), recipe)[:12]
        jobs = [
            Job.of(message.text, goals[i], f"{test}/message {i}", message.id, oracle.mail == "raw")
            for i, message in chosen.items()
        ]
        with rewriter.runner(oracle, TESTING, self.budget - trained, max_queries) as runner:
            results = into_file(runner, jobs, folder / f"results-{test}.jsonl")
        return Outcome(cell, trained, metrics, results)


def spent_in(folder: str | Path, account: str | None = None) -> int:
    """Count a run's queries on one account, or else on both accounts of a cell."""
    run = Run.find(folder)
    if run is None or not run.ledger_path.exists():
        return 0
    with Ledger(run.ledger_path) as ledger:
        return sum(map(ledger.spent, [account] if account else [TRAINING, TESTING]))
