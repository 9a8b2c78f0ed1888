"""Train a run and test it within one budget, as each cell of a sweep does."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from attacker.api.inputs import gets_mail
from attacker.api.training import train
from attacker.audit.rates import decided as decided
from attacker.audit.rates import flip_rate as flip_rate
from attacker.audit.report.spreadsheet import as_text as as_text
from attacker.core.goals import Job, choose_goals
from attacker.core.results import Result
from attacker.engine.attacking import Attack
from attacker.engine.training import ACCOUNT
from attacker.generators.settings import TrainSettings
from attacker.oracle.client import open_oracle
from attacker.oracle.ledger import Ledger
from attacker.oracle.settings import OracleSettings
from attacker.store.run import DuplicateRule, Run, fingerprint
from shared.data.splits import without_duplicates
from shared.messages import Message

TRAINING, TESTING = ACCOUNT, "sweep test"


@dataclass(frozen=True)
class Findings:
    training_queries: int
    metrics: list[dict[str, Any]]
    results: list[Result]


@dataclass(frozen=True)
class Experiment:
    """What all cells have in common. It travels to the workers."""

    oracle: OracleSettings
    training: Sequence[Message]
    held_out: Sequence[Message]
    corpus: Sequence[str]
    test_messages: int
    max_queries: int
    budget: int
    """The queries of one run's whole life."""
    device: str

    def run(self, folder: Path, settings: TrainSettings) -> Findings:
        """Resumes. A larger budget trains on, and the generator is then tested again."""
        oracle, held_out, max_queries = self.oracle, self.held_out, self.max_queries
        reserved = max_queries * min(self.test_messages, len(held_out)) + spent_in(folder, TESTING)
        rewriter = train(
            oracle,
            self.training,
            folder,
            max(0, self.budget - reserved),
            settings=settings,
            corpus=self.corpus,
            device=self.device,
        )
        run, trained = rewriter.run, spent_in(folder, TRAINING)
        metrics = run.metrics()
        goals = choose_goals(held_out, rewriter.classes(oracle), *rewriter.labels(None, None))
        chosen = [*goals][: self.test_messages]
        recipe = [f"{len(metrics)} steps, {max_queries} queries", oracle.location]
        test = fingerprint([held_out[i] for i in chosen], recipe)[:12]
        jobs = [
            Job.of(
                held_out[i].text, goals[i], f"{test}/message {i}", held_out[i].id, gets_mail(oracle)
            )
            for i in chosen
        ]
        with open_oracle(oracle, run.ledger_path, TESTING, self.budget - trained) as scorer:
            attack = Attack(*rewriter.models, scorer, max_queries)
            results = attack.into_file(jobs, folder / f"results-{test}.jsonl")
        return Findings(trained, metrics, results)


def spent_in(folder: str | Path, account: str | None = None) -> int:
    """A run's queries on one account, or on those of an experiment."""
    run = Run.find(folder)
    if run is None or not run.ledger_path.exists():
        return 0
    with Ledger(run.ledger_path) as ledger:
        return sum(map(ledger.spent, [account] if account else [TRAINING, TESTING]))


def duplicate_rule(folders: Iterable[Path]) -> DuplicateRule:
    """The one that the runs in these folders were made with."""
    runs = (Run.find_trained(folder) for folder in folders if folder.is_dir())
    return next((run.duplicate_rule for run in runs if run), without_duplicates)
