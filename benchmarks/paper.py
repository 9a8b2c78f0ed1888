"""Rerun the paper's experiments over HTTP, and keep their raw output for `benchmarks.paper_tables`.

    python -m benchmarks.paper runs/paper --device cuda --jobs 16

Repeating the command resumes it. `--small` uses the preset's defaults, for a CPU.
"""

import json
import logging
import threading
import time
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import joblib
import typer

from attacker import api
from attacker.core.files import append_lines, whole_lines
from attacker.core.generator import State, Task
from attacker.core.limits import Limits
from attacker.core.settings import override
from attacker.engine.training import ACCOUNT, Hooks
from attacker.generators.paper.autoencoder import (
    AutoencoderJudge,
    pretrain,
    pretraining_texts,
    reconstruction_accuracy,
)
from attacker.generators.paper.generator import PaperGenerator
from attacker.generators.paper.learner import chosen_network
from attacker.generators.paper.network import Seq2Seq
from attacker.generators.paper.rewriting import Window
from attacker.generators.paper.settings import PaperSettings
from attacker.generators.settings import TrainSettings
from attacker.quality.checker import QualityChecker
from attacker.sweep.cells import spent_in
from attacker.sweep.table import first_failures
from attacker.text.edits import apply_edits
from benchmarks.harness.services import served_filter
from benchmarks.harness.task import (
    REPORTED,
    held_out_messages,
    training_messages,
    window,
)
from shared.data import load_messages
from shared.data.splits import without_duplicates
from shared.messages import Message

FULL_SIZE = {
    "embedding_size": 256,
    "hidden_size": 1024,
    "tie_embeddings": False,
    "pretrain_learning_rate": 0.0002,
    "pretrain_noise": 0,
    "pretrain_max_steps": 0,
    "validate_every": 50,
    "keep_failed": True,
}
# Ten times the epochs on a tenth of the messages, so that every cell takes as many steps.
LOW_CONFIDENCE = {"easiest_share": 0.1, "epochs": 40}
REMEDIES: dict[str, dict[str, Any]] = {
    "Curriculum": {"curriculum_epochs": 3},
    "Repetition penalty": {"repetition_weight": 1.0},
    "REGS": {"step_rewards": True},
    "Discriminator": {"discriminator_weight": 0.5},
}


@dataclass(frozen=True)
class Experiment:
    table: str
    name: str
    changes: dict[str, Any]
    seed: int = 0
    budget: int = 1_000_000

    @property
    def key(self) -> str:
        return "-".join(
            f"{self.table} {self.name} seed{self.seed}".replace(",", "").lower().split()
        )


def experiments() -> list[Experiment]:
    together = {name: value for remedy in REMEDIES.values() for name, value in remedy.items()}
    remedies = {"None": {}, "Low-confidence tenth": LOW_CONFIDENCE, **REMEDIES, "All": together}
    unvalidated = {"epochs": 4, "validation_size": 0, "validate_every": 10}
    return [
        *(Experiment("preset", "paper", {}, seed, budget=10_000) for seed in range(3)),
        *(
            Experiment(
                "lambda", f"{count} {weight}", unvalidated | {"adversarial_weight": weight} | subset
            )
            for count, subset in (("1,717", {}), ("171", LOW_CONFIDENCE))
            for weight in (0.5, 0.8, 0.9, 0.95)
        ),
        *(
            Experiment("remedies", name, {"epochs": 4} | changes, seed)
            for seed in range(3)
            for name, changes in remedies.items()
        ),
    ]


def raw_output(packed: State, device: str) -> list[str]:
    """The greedy decode of each reported message, with no quality limit."""
    network = Seq2Seq.unpack(packed, device)
    checker = QualityChecker(Limits(enabled=False), AutoencoderJudge(packed, device))
    texts = held_out_messages()[:REPORTED]
    windows = [Window(text, network.vocabulary, network.shape.window) for text in texts]
    return [*map(apply_edits, texts, PaperGenerator(network, checker, 0).rewrite(windows))]


@dataclass(frozen=True)
class Reproduction:
    folder: Path
    url: str
    corpus: list[str]
    base: PaperSettings
    device: str
    deadline: float

    def describe_autoencoder(self) -> dict[str, Any]:
        texts, reported = training_messages(), held_out_messages()[:REPORTED]
        task, started = Task(texts, [], self.corpus, 0, self.device), time.monotonic()
        packed = pretrain(task, self.base)
        unrelated = AutoencoderJudge(packed, self.device)([*pairwise(reported)])
        return {
            "key": "autoencoder",
            "table": "autoencoder",
            "settings": self.base.model_dump(),
            "seconds": time.monotonic() - started,
            "texts": len(pretraining_texts(task, self.base.window)),
            "accuracy": reconstruction_accuracy(Seq2Seq.unpack(packed, self.device), reported),
            "unrelated_cosine": fmean(unrelated),
            "best": raw_output(packed, self.device),
        }

    def run(self, experiment: Experiment) -> dict[str, Any] | None:
        """None if the deadline came first."""
        if time.time() >= self.deadline:
            return None
        logging.disable(logging.WARNING)
        paper, stop = override(self.base, experiment.changes), threading.Event()
        started = time.monotonic()
        rewriter = api.train(
            self.url,
            [Message(text, "spam") for text in training_messages()],
            self.folder / experiment.key,
            experiment.budget,
            settings=TrainSettings(preset="paper", seed=experiment.seed, paper=paper),
            corpus=self.corpus,
            device=self.device,
            hooks=Hooks(lambda *_: stop.set() if time.time() >= self.deadline else None, stop=stop),
        )
        if stop.is_set():
            return None
        if experiment.table == "preset":
            out = self.folder / f"preset-seed{experiment.seed}.jsonl"
            rewriter.attack(held_out_messages()[:REPORTED], self.url, out=out, overwrite=True)
        state = rewriter.run.load_checkpoint().learner
        metrics: list[dict[str, Any]] = rewriter.run.metrics()
        steps = [row for row in metrics if "reward" in row]
        curve = ("epoch", "flip_rate", "edit_rate", "similarity", "entropy")
        return {
            "key": experiment.key,
            **vars(experiment),
            "seconds": time.monotonic() - started,
            "queries": spent_in(rewriter.run.path, ACCOUNT),
            "failures": first_failures(metrics),
            "best_step": max((row.get("best_step", 0) for row in metrics), default=0),
            "curve": {name: [round(row[name], 3) for row in steps] for name in curve},
            "best": raw_output(chosen_network(state, paper), self.device),
            "last": raw_output(state["last"], self.device),
        }


def main(
    folder: Path,
    device: str = "cpu",
    jobs: int = 1,
    small: bool = False,
    pretrain_epochs: int = 15,
    port: Annotated[int, typer.Option(help="Keep it when resuming: answers belong to a URL.")] = 0,
    seconds: Annotated[float, typer.Option(help="Save and stop after this long.")] = 1e9,
    only: Annotated[str, typer.Option(help="Run the experiments whose key holds this.")] = "",
) -> None:
    deadline, records = time.time() + seconds, folder / "experiments.jsonl"
    folder.mkdir(parents=True, exist_ok=True)
    done = {json.loads(line)["key"] for line in whole_lines(records)}
    todo = [each for each in experiments() if each.key not in done and only in each.key]
    enron = [*dict.fromkeys(window(message.text) for message in load_messages("enron"))]
    corpus = without_duplicates(enron, training_messages() + held_out_messages())
    size = {} if small else FULL_SIZE | {"pretrain_epochs": pretrain_epochs}
    with served_filter(port) as url:
        bench = Reproduction(folder, url, corpus, override(PaperSettings(), size), device, deadline)
        if "autoencoder" not in done:
            append_lines(records, [json.dumps(bench.describe_autoencoder())])
        parallel = joblib.Parallel(jobs, batch_size=1, return_as="generator_unordered")
        for record in parallel(joblib.delayed(bench.run)(each) for each in todo):
            if record:
                append_lines(records, [json.dumps(record)])
                print(record["key"], f"{record['seconds']:.0f} s", record["failures"], flush=True)


if __name__ == "__main__":
    typer.run(main)
