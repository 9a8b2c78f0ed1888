"""Rewrite messages with a trained run."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

from attacker.api.inputs import (
    Changes,
    Data,
    OracleLike,
    as_messages,
    gets_mail,
    note_text_alone,
    oracle_settings,
    require_count,
)
from attacker.attacks.generator import GeneratorAttack
from attacker.core.generator import Progress
from attacker.core.goals import Classes, Job, Labels, choose_goals
from attacker.core.limits import Limits
from attacker.core.results import Result
from attacker.core.settings import override
from attacker.engine import presets
from attacker.engine.runner import Runner
from attacker.engine.schedules import into_file, one_by_one
from attacker.models.devices import resolve_device
from attacker.oracle.client import open_oracle
from attacker.oracle.process import serving_model
from attacker.oracle.settings import OracleSettings
from attacker.store.outputs import claim_results
from attacker.store.run import Run, fingerprint
from shared.errors import InputError
from shared.messages import Message


def load(
    run: str | Path,
    *,
    device: str = "auto",
    limits: Changes | None = None,
    writer: Changes | None = None,
) -> "Rewriter":
    """Open a trained run. `limits` changes its quality limits, as in `{"max_edit_rate": 0.1}`.

    `writer` names a chat model that is sent the messages: `{"url": ..., "model": ...}`.
    """
    folder = Run.open(run)
    folder.require_trained()
    folder.use_writer(override(folder.settings, {"writer": writer}).writer)
    return Rewriter(folder, resolve_device(device), override(folder.settings.limits, limits or {}))


class Rewriter:
    """A trained run. Its models are loaded on first use, and then kept."""

    def __init__(self, run: Run, device: str, limits: Limits | None = None) -> None:
        self.run, self.device, self.limits = run, device, limits or run.settings.limits

    @cached_property
    def generator(self) -> GeneratorAttack:
        return GeneratorAttack(*presets.load_generator(self.run, self.device, self.limits))

    def rewrite(
        self,
        text: str,
        oracle: OracleLike | None = None,
        *,
        max_queries: int = 10,
        label: Labels = None,
        target_label: str | None = None,
    ) -> Result:
        """Attack one text of the class `label`. With `max_queries=0` no oracle is needed."""
        options: dict[str, Any] = {"label": label, "target_label": target_label}
        return self.attack([text], oracle, max_queries=max_queries, **options)[0]

    def attack(
        self,
        data: Data,
        oracle: OracleLike | None = None,
        *,
        max_queries: int = 10,
        budget: int | None = None,
        label: Labels = None,
        target_label: str | None = None,
        out: str | Path | None = None,
        overwrite: bool = False,
        progress: Progress = lambda *_: None,
    ) -> list[Result]:
        """One result for each message of the attacked class, in order.

        With `out`, they are written as they come, the same call resumes, and `budget` covers that
        file. Without it, `budget` covers this call.
        """
        require_count("max_queries", max_queries)
        require_count("budget", budget or 0)
        if max_queries and oracle is None:
            raise InputError("Name the oracle with --oracle, or pass --max-queries 0.")
        named = None if oracle is None else oracle_settings(oracle)
        target, messages = named if max_queries else None, as_messages(data, named)
        note_text_alone(messages, target)
        goals = choose_goals(messages, self.classes(target), *self.labels(label, target_label))
        jobs = [
            Job.of(messages[i].text, goal, f"message {i}", messages[i].id, gets_mail(named))
            for i, goal in goals.items()
        ]
        if out is None:
            with self.runner(target, f"python:{uuid.uuid4().hex[:12]}", budget, max_queries) as it:
                return one_by_one(it, jobs, progress)
        recipe = {
            "max_queries": max_queries,
            "limits": self.limits.model_dump(),
            "target_label": jobs[0].goal.target,
            "messages": fingerprint(Message(job.original, job.goal.label) for job in jobs)[:16],
            "training_step": self.run.load_checkpoint().step,
        }
        out = Path(out)
        with (
            serving_model(target) if target else nullcontext() as target,
            claim_results(self.run, out, recipe | _identity(target), overwrite) as account,
        ):
            progress("Loading the generator", 0, 0)
            with self.runner(target, account, budget, max_queries) as runner:
                return into_file(runner, jobs, out, progress)

    def labels(self, label: Labels, target_label: str | None) -> tuple[Labels, str | None]:
        """Without a `label`, the run's own label and target apply."""
        if label is None:
            return self.run.settings.label, target_label or self.run.settings.target_label
        return label, target_label

    def classes(self, oracle: OracleSettings | None) -> Classes:
        """At another address than in training, the oracle may have classes of its own."""
        known = self.run.record.classes or Classes()
        if oracle is None:
            return known
        if oracle.classes:
            return Classes(names=oracle.classes, complete=True)
        return self.run.classes_of(oracle.public()) or Classes(names=known.names)

    @contextmanager
    def runner(
        self, oracle: OracleSettings | None, account: str, budget: int | None, max_queries: int
    ) -> Iterator[Runner]:
        """Open a runner of the generator, whose queries go to `account` in the run's ledger."""
        if oracle is None:
            yield Runner(self.generator, None, 0)
            return
        with open_oracle(oracle, self.run.ledger_path, account, budget) as scorer:
            yield Runner(self.generator, scorer, max_queries)


def _identity(oracle: OracleSettings | None) -> dict[str, str | None]:
    """Return what tells this oracle from another, without any secret."""
    if oracle is None:
        return {"oracle": None}
    digest = fingerprint([], [oracle.location, str(oracle.served and oracle.served.digest)])
    return {"oracle": oracle.name, "the oracle's digest": digest[:16]}
