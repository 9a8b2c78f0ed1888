"""The default generator against its ablations and its peers, on the paper's filter.

    python -m benchmarks.generator runs/generator

Results files of other methods are graded too, if they lie in the folder as `NAME.rows.jsonl`:
see the results page. `--only REGEX` measures some rows, and `--tuning` uses a slice of the training
messages in place of the held-out ones, for trying out changes.
"""

import json
import resource
import shutil
import time
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import typer

from attacker.api import Rewriter
from attacker.editor.generator import EditGenerator
from attacker.editor.workshop import Workshop
from attacker.engine.attacking import Attack
from attacker.engine.search import Job
from attacker.engine.training import leave_out
from attacker.generator import Generator
from attacker.oracle.client import open_oracle
from attacker.oracle.settings import OracleSettings
from attacker.quality.checker import QualityChecker
from attacker.results import Result
from attacker.scoring import Goal
from benchmarks.harness.baselines import GreedySearch, RandomEdits
from benchmarks.harness.bench import BUDGET, Bench, Figures, share_lattices
from benchmarks.harness.generator_tables import publish_tables
from benchmarks.harness.services import served_filter
from benchmarks.harness.task import REPORTED, held_out_messages, training_messages
from shared.data import load_messages
from shared.messages import Message

SEEDS = (0, 1, 2)
SAMPLED = 50
"""Messages for the baselines. The lesser ablations get twice as many."""
FOLLOWED = 150
"""Messages on which longer training is followed."""


@dataclass
class Experiments:
    bench: Bench
    url: str
    training: list[Message]
    test: list[Message]

    @cached_property
    def corpus(self) -> list[str]:
        excluded = [*held_out_messages(), *(message.text for message in self.test)]
        return leave_out([message.text for message in load_messages("enron")], excluded)

    def train(self, name: str, budget: int = BUDGET, **changes: Any) -> Rewriter:
        options = {"settings": changes, "corpus": self.corpus}
        return self.bench.train(name, self.url, self.training, budget, **options)

    def row(
        self, key: str, max_queries: int = 10, run: str = "", count: int = REPORTED, **training: Any
    ) -> None:
        def attack() -> Figures:
            rewriter = self.train(run or key, **training)
            return self.bench.attack(key, rewriter, self.url, self.test[:count], max_queries)

        self.bench.measure(key, attack)

    def head(self, key: str, row: str, count: int) -> None:
        """The figures of a finished row, on its first `count` messages."""
        bench = self.bench
        bench.measure(key, lambda: bench.assess(key, self.url, bench.results(row)[:count]))

    def timed_training(self) -> Figures:
        """Only right as the first thing that a process does: it includes loading the models."""
        self.corpus  # noqa: B018
        start = time.perf_counter()
        share_lattices()
        self.train("default-0")
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        return {"seconds": time.perf_counter() - start, "gigabytes": peak}

    def timed_attack(self, max_queries: int, messages: list[Message]) -> Figures:
        rewriter = self.train("default-0")
        rewriter.attack(self.training[:8], self.url)  # loads the models
        start = time.perf_counter()
        rewriter.attack(messages, self.url, max_queries=max_queries)
        return {"seconds": (time.perf_counter() - start) / len(messages)}

    def continued(self, seed: int, budget: int) -> Figures:
        name = f"continued-{seed}"
        if not (self.bench.folder / name).exists():
            shutil.copytree(
                self.train(f"default-{seed}", seed=seed).run.path, self.bench.folder / name
            )
        rewriter = self.train(name, budget, seed=seed)
        return self.bench.attack(f"{name}-{budget}", rewriter, self.url, self.test[:FOLLOWED])

    def untaught(self, key: str) -> Figures:
        """The default's models and limits, with nothing learned from the oracle."""
        generator, checker = self.train("default-0").models
        assert isinstance(generator, EditGenerator)
        shop = Workshop(generator.workshop.settings, checker, 0, "cpu")
        shop.costs = generator.workshop.costs
        if key == "greedy":
            return self._search(key, GreedySearch(shop), checker, 300, self.test[: SAMPLED // 2])
        searcher = EditGenerator(shop) if key == "untrained" else RandomEdits(shop)
        return self._search(key, searcher, checker, 10, self.test[:SAMPLED])

    def _search(
        self, key: str, generator: Generator, checker: QualityChecker, cap: int, data: list[Message]
    ) -> Figures:
        jobs = [Job(message.text, Goal("spam"), str(i)) for i, message in enumerate(data)]
        ledger, start = self.bench.folder / "baselines.sqlite", time.perf_counter()
        with open_oracle(OracleSettings(url=self.url), ledger, f"{key} {start}", None) as oracle:
            batches = list(Attack(generator, checker, oracle, cap).batches(jobs))
        seconds = (time.perf_counter() - start) / len(jobs)
        rows = [row for batch in batches for row in batch]
        return self.bench.assess(key, self.url, rows) | {"seconds": seconds}

    def imported(self, path: Path, key: str) -> Figures:
        """Rows of `original`, `rewrite` and `queries`, and optionally `seconds`."""
        rows = [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]
        assert [row["original"] for row in rows] == [each.text for each in self.test[: len(rows)]]
        results = [
            Result.model_validate({"label": "spam", "status": "unverified", **r}) for r in rows
        ]
        figures = self.bench.assess(key, self.url, results)
        if all("seconds" in row for row in rows):
            figures["seconds"] = sum(row["seconds"] for row in rows) / len(rows)
        return figures

    def run(self) -> None:
        bench = self.bench
        bench.measure("time-training", self.timed_training)
        share_lattices()
        bench.measure("time-default", partial(self.timed_attack, 10, self.test[:64]))
        bench.measure("time-alone", partial(self.timed_attack, 0, self.test[64:96]))
        for seed in SEEDS:
            self.row(f"default-{seed}", seed=seed)
            self.row(f"alone-{seed}", 0, f"default-{seed}", seed=seed)
        no_gradient: dict[str, Any] = {"editor.policy_gradient": False}
        self.row("no-gradient", **no_gradient)
        self.row("no-gradient-alone", 0, "no-gradient", **no_gradient)
        for budget in (1000, 3000):
            self.row(f"budget-{budget}", count=2 * SAMPLED, budget=budget)
        self.head(f"budget-{BUDGET}", "default-0", 2 * SAMPLED)
        gentle: dict[str, Any] = {"editor.max_strain": 1.0}
        self.row("gentle", count=2 * SAMPLED, **gentle)
        for key in ("untrained", "random", "greedy"):
            bench.measure(key, partial(self.untaught, key))
        for path in sorted(bench.folder.glob("*.rows.jsonl")):
            key = path.name.removesuffix(".rows.jsonl")
            bench.measure(key, partial(self.imported, path, key))
        for seed in SEEDS:
            self.head(f"continued-{seed}-{BUDGET}", f"default-{seed}", FOLLOWED)
            bench.measure(f"continued-{seed}-30000", partial(self.continued, seed, 30_000))


def main(folder: Path, only: str = "", tuning: bool = False) -> None:
    training, test = training_messages(), held_out_messages()[:REPORTED]
    if tuning:
        training, rest = training[:-170], dict.fromkeys(training[-170:])
        test = [text for text in rest if text not in training and len(text.split()) >= 10]
    bench = Bench(folder, only)
    with served_filter(0) as url:
        sets = ([Message(text, "spam") for text in texts] for texts in (training, test))
        Experiments(bench, url, *sets).run()
    if not tuning:
        publish_tables(bench, SEEDS)


if __name__ == "__main__":
    typer.run(main)
