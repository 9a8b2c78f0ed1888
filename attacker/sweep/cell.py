"""Train one cell and attack the held-out messages with it, within its share of the budget."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from attacker import api
from attacker.engine.attacking import Attack
from attacker.engine.goals import choose_goals
from attacker.engine.search import Job
from attacker.engine.training import ACCOUNT as TRAINING
from attacker.oracle.client import open_oracle
from attacker.oracle.ledger import Ledger
from attacker.oracle.settings import OracleSettings
from attacker.results import Result
from attacker.store.run import Run, fingerprint
from attacker.sweep.grid import Cell, Grid
from shared.messages import Message

TESTING = "sweep test"


@dataclass(frozen=True)
class Work:
    """What all cells have in common. It travels to the workers."""

    grid: Grid
    oracle: OracleSettings
    training: Sequence[Message]
    held_out: Sequence[Message]
    corpus: Sequence[str]
    folder: Path
    share: int
    """The queries of one cell's whole life."""
    device: str


@dataclass(frozen=True)
class Outcome:
    cell: Cell
    training_queries: int
    metrics: list[dict[str, Any]]
    results: list[Result]


def testing_allowance(grid: Grid, held_out: Sequence[Message]) -> int:
    return grid.max_queries * min(grid.test_messages, len(held_out))


def spent_in(folder: Path, account: str) -> int:
    run = Run.find(folder)
    if run is None or not run.ledger_path.exists():
        return 0
    with Ledger(run.ledger_path) as ledger:
        return ledger.spent(account)


def run_cell(cell: Cell, work: Work) -> Outcome:
    """Resumes. A larger share trains on, and the generator is then tested again."""
    folder, grid = work.folder / cell.folder, work.grid
    reserved = testing_allowance(grid, work.held_out) + spent_in(folder, TESTING)
    rewriter = api.train(
        work.oracle,
        work.training,
        folder,
        max(0, work.share - reserved),
        settings=cell.settings,
        corpus=work.corpus,
        device=work.device,
    )
    run, trained = rewriter.run, spent_in(folder, TRAINING)
    metrics = run.metrics()
    classes = rewriter.classes(work.oracle)
    goals = choose_goals(work.held_out, classes, *rewriter.labels(None, None))
    chosen = [*goals][: grid.test_messages]
    recipe = [f"{len(metrics)} steps, {grid.max_queries} queries", work.oracle.public()["url"]]
    test = fingerprint([work.held_out[i] for i in chosen], recipe)[:12]
    jobs = [Job(work.held_out[i].text, goals[i], f"{test}/message {i}") for i in chosen]
    with open_oracle(work.oracle, run.ledger_path, TESTING, work.share - trained) as oracle:
        attack = Attack(*rewriter.models, oracle, grid.max_queries)
        results = attack.into_file(jobs, folder / f"results-{test}.jsonl")
    return Outcome(cell, trained, metrics, results)
