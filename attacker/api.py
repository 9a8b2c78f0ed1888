"""Train, load, rewrite and audit, from Python or on behalf of a command."""

import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from attacker.audit import pipeline
from attacker.audit.settings import AuditSettings
from attacker.audit.summary import Summary
from attacker.devices import resolve_device
from attacker.engine import presets
from attacker.engine.attacking import Attack
from attacker.engine.goals import Classes, choose_goals
from attacker.engine.search import Job
from attacker.engine.training import ACCOUNT, Hooks, Progress, train_run
from attacker.generator import Generator
from attacker.oracle.client import open_oracle
from attacker.oracle.settings import OracleSettings
from attacker.quality.checker import QualityChecker
from attacker.quality.limits import Limits
from attacker.results import Result
from attacker.settings import TrainSettings, describe_invalid, override
from attacker.store.outputs import claim_output
from attacker.store.run import Run, fingerprint
from shared.data import load_messages
from shared.errors import InputError
from shared.messages import Message

Data = str | Path | Sequence[Message | str]
"""A file, a folder or a corpus name; or messages, among which a plain text has no label."""
OracleLike = str | OracleSettings
"""The scoring URL of a native oracle, or the settings of any other."""
Changes = Mapping[str, Any]
"""Settings by name, nested or dotted: `{"preset": "paper", "limits.max_edit_rate": 0.2}`."""


def train(
    oracle: OracleLike,
    data: Data,
    run: str | Path,
    budget: int,
    *,
    settings: TrainSettings | Changes | None = None,
    corpus: Data = (),
    parent: str | Path | None = None,
    device: str = "auto",
    hooks: Hooks | None = None,
) -> "Rewriter":
    """Train a generator in the folder `run`, or resume it, within `budget` queries in all.

    `parent` is a run whose generator is adapted to this oracle instead of starting afresh.
    """
    _require_count("budget", budget)
    target, device = oracle_settings(oracle), resolve_device(device)
    origin = None if parent is None else Run.open(parent)
    chosen = settings_for(run, settings, origin)
    messages, texts = as_messages(data), [message.text for message in as_messages(corpus)]
    digest = fingerprint(messages, texts)
    with (
        Run.claim(run, chosen, data=digest, oracle=target.public(), parent=origin) as folder,
        open_oracle(target, folder.ledger_path, ACCOUNT, budget) as scorer,
    ):
        train_run(folder, scorer, messages, budget, corpus=texts, device=device, hooks=hooks)
    return Rewriter(folder, device)


def load(run: str | Path, *, device: str = "auto", limits: Changes | None = None) -> "Rewriter":
    """Open a trained run. `limits` changes its quality limits, as in `{"max_edit_rate": 0.1}`."""
    folder = Run.open(run)
    folder.require_trained()
    return Rewriter(folder, resolve_device(device), override(folder.settings.limits, limits or {}))


def run_audit(
    oracle: OracleLike,
    data: Data,
    run: str | Path,
    budget: int,
    *,
    fail_above: float | None = None,
    max_queries: int = AuditSettings.model_fields["max_queries"].default,
    max_test: int = AuditSettings.model_fields["max_test"].default,
    test_data: Data | None = None,
    settings: TrainSettings | Changes | None = None,
    corpus: Data = (),
    parent: str | Path | None = None,
    device: str = "auto",
    hooks: Hooks | None = None,
) -> Summary:
    """Train, attack held-out messages and write the reports into `run`, as `dancin audit` does."""
    scope = {"fail_above": fail_above, "max_queries": max_queries, "max_test": max_test}
    origin = None if parent is None else Run.open(parent)
    return pipeline.run_audit(
        oracle_settings(oracle),
        as_messages(data),
        Path(run),
        override(AuditSettings(budget=0), {"budget": budget, **scope}),
        settings_for(run, settings, origin),
        test_messages=None if test_data is None else as_messages(test_data),
        corpus=[message.text for message in as_messages(corpus)],
        parent=origin,
        device=device,
        hooks=hooks,
    )


class Rewriter:
    """A trained run. Its models are loaded on first use, and then kept."""

    def __init__(self, run: Run, device: str, limits: Limits | None = None) -> None:
        self.run, self.device, self.limits = run, device, limits or run.settings.limits

    @cached_property
    def models(self) -> tuple[Generator, QualityChecker]:
        return presets.load_generator(self.run, self.device, self.limits)

    def rewrite(
        self,
        text: str,
        oracle: OracleLike | None = None,
        *,
        max_queries: int = 10,
        label: str | None = None,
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
        label: str | None = None,
        target_label: str | None = None,
        out: str | Path | None = None,
        overwrite: bool = False,
        progress: Progress = lambda *_: None,
    ) -> list[Result]:
        """One result for each message of the attacked class, in order.

        With `out`, they are written as they come, the same call resumes, and `budget` covers that
        file. Without it, `budget` covers this call.
        """
        _require_count("max_queries", max_queries)
        _require_count("budget", budget or 0)
        if max_queries and oracle is None:
            raise InputError("Name the oracle with --oracle, or pass --max-queries 0.")
        target = oracle_settings(oracle) if max_queries and oracle is not None else None
        messages = as_messages(data)
        goals = choose_goals(messages, self.classes(target), *self.labels(label, target_label))
        jobs = [Job(messages[i].text, goal, f"message {i}") for i, goal in goals.items()]
        if out is None:
            with self._open(target, f"python:{uuid.uuid4().hex[:12]}", budget, max_queries) as it:
                return [result for batch in it.batches(jobs) for result in batch]
        recipe = {
            "oracle": target and target.public()["url"],
            "max_queries": max_queries,
            "limits": self.limits.model_dump(),
            "target_label": jobs[0].goal.target,
            "messages": fingerprint(Message(job.text, job.goal.label) for job in jobs)[:16],
            "training_step": self.run.load_checkpoint().step,
        }
        out = Path(out).resolve()  # Writing replaces the file, and should leave a link to it alone.
        with claim_output(self.run, out, recipe, overwrite) as account:
            progress("Loading the generator", 0, 0)
            with self._open(target, account, budget, max_queries) as attack:
                return attack.into_file(jobs, out, progress)

    def labels(self, label: str | None, target_label: str | None) -> tuple[str | None, str | None]:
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
    def _open(
        self, oracle: OracleSettings | None, account: str, budget: int | None, max_queries: int
    ) -> Iterator[Attack]:
        if oracle is None:
            yield Attack(*self.models, None, 0)
            return
        with open_oracle(oracle, self.run.ledger_path, account, budget) as scorer:
            yield Attack(*self.models, scorer, max_queries)


def settings_for(
    run: str | Path, settings: TrainSettings | Changes | None, parent: Run | None = None
) -> TrainSettings:
    """Changes apply to the settings of the run that is resumed or adapted, else to the defaults."""
    if not isinstance(settings, TrainSettings):
        source = Run.find_trained(run) or parent
        settings = override(source.settings if source else TrainSettings(), settings or {})
    if parent is not None:
        parent.require_trained()
        if parent.settings.preset != settings.preset:
            raise InputError(
                f"The run in {parent.path} has the {parent.settings.preset} preset, so a run with "
                f"the {settings.preset} preset can't start from it."
            )
    return settings


def as_messages(data: Data) -> list[Message]:
    if isinstance(data, str | Path):
        return load_messages(data)
    messages = [Message(item) if isinstance(item, str) else item for item in data]
    for position, message in enumerate(messages):
        if not isinstance(message, Message):
            raise InputError(f"Item {position} is neither a text nor a Message: {message!r:.60}")
    return messages


def oracle_settings(oracle: OracleLike) -> OracleSettings:
    try:
        return OracleSettings(url=oracle) if isinstance(oracle, str) else oracle
    except ValidationError as error:
        raise InputError(f"Bad oracle {describe_invalid(error)}") from None


def _require_count(name: str, value: int) -> None:
    if value < 0:
        raise InputError(f"{name} has to be at least 0, and is {value}.")
