"""The Python API: scan or audit a classifier, train a generator, and rewrite messages with it."""

import logging
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from attacker.attacks import GENERATOR, choose_attacks
from attacker.attacks.generator import trained_attack
from attacker.audit import pipeline
from attacker.audit.settings import AuditSettings, ScanSettings
from attacker.audit.summary import Summary
from attacker.core.attack import Attack
from attacker.core.generator import Generator, Progress
from attacker.core.goals import Classes, Job, Labels, choose_goals
from attacker.core.limits import Limits
from attacker.core.results import Result
from attacker.core.settings import describe_invalid, override
from attacker.engine import presets
from attacker.engine.mailing import TEXT_ALONE
from attacker.engine.runner import Runner
from attacker.engine.schedules import into_file, one_by_one
from attacker.engine.training import ACCOUNT, Hooks, train_run
from attacker.generators.settings import AttackSettings, TrainSettings
from attacker.models.devices import resolve_device
from attacker.oracle.client import open_oracle
from attacker.oracle.process import serving_model
from attacker.oracle.settings import OracleSettings
from attacker.quality.checker import QualityChecker
from attacker.store.outputs import claim_results
from attacker.store.run import Run, fingerprint
from shared.data.loading import Source, load_messages
from shared.data.objects import as_items
from shared.errors import InputError
from shared.messages import Message, came_from_mail

logger = logging.getLogger(__name__)

Data = Source
"""Whatever `load_messages` reads, or a list of `Message`s and unlabelled texts."""
OracleLike = str | OracleSettings
"""The scoring URL of a native oracle, or the settings of any other."""
Changes = Mapping[str, Any]
"""Settings by name, nested or dotted: `{"preset": "paper", "limits.max_edit_rate": 0.2}`."""


def run_scan(
    oracle: OracleLike,
    data: Data,
    run: str | Path,
    budget: int,
    *,
    progress: Progress = lambda *_: None,
    command: str | None = None,
    kept: bool = True,
    **options: Any,
) -> Summary:
    """Run the attacks that need no training, and write the reports into the folder `run`.

    `options` are those of `dancin scan`: `attacks`, `fail_above`, `level`, `min_resistance`,
    `max_false_positives`, `max_length`, `max_change`, `max_queries`, `max_test`, `dilute`, `label`,
    `target_label`, `protect` and `seed`. `command` is what the report offers to repeat the run.
    If the folder will not be `kept`, the report suggests no command that needs it.
    """
    target = oracle_settings(oracle)
    aims = {name: options.pop(name) for name in {"label", "target_label", "seed"} & options.keys()}
    training = override(TrainSettings(), aims | {"limits.protect": options.pop("protect", ())})
    options["attacks"] = _attack_names(options.get("attacks"), target)
    if options["attacks"] == ():
        raise InputError(f"A scan needs an attack. Choose from {', '.join(choose_attacks())}.")
    scan = override(ScanSettings(budget=0), options | {"budget": budget})
    messages, settings = as_messages(data, target), AuditSettings(**scan.model_dump())
    return pipeline.run_scan(
        target,
        messages,
        Path(run),
        settings,
        training,
        hooks=Hooks(progress),
        command=command,
        kept=kept,
    )


def run_audit(
    oracle: OracleLike,
    data: Data,
    run: str | Path,
    budget: int,
    *,
    test_data: Data | None = None,
    settings: TrainSettings | Changes | None = None,
    corpus: Data = (),
    parent: str | Path | None = None,
    device: str = "auto",
    hooks: Hooks | None = None,
    command: str | None = None,
    kept: bool = True,
    **options: Any,
) -> Summary:
    """Train a generator, attack held-out messages, and write the reports into the folder `run`.

    `options` are `gate`, and those of `run_scan` from `attacks` to `dilute`. The other keywords are
    as for `train` and `run_scan`.
    """
    target, origin = oracle_settings(oracle), None if parent is None else Run.open(parent)
    options["attacks"] = _attack_names(options.get("attacks"), target, ignored=GENERATOR)
    return pipeline.run_audit(
        target,
        as_messages(data, target),
        Path(run),
        override(AuditSettings(budget=0), options | {"budget": budget}),
        settings_for(run, settings, origin),
        test_messages=None if test_data is None else as_messages(test_data, target),
        corpus=[message.text for message in as_messages(corpus)],
        parent=origin,
        device=device,
        hooks=hooks,
        command=command,
        kept=kept,
    )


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
    if budget < 0:
        raise InputError(f"budget has to be at least 0, and is {budget}.")
    target, device = oracle_settings(oracle), resolve_device(device)
    origin = None if parent is None else Run.open(parent)
    chosen = settings_for(run, settings, origin)
    messages, texts = as_messages(data, target), [each.text for each in as_messages(corpus)]
    _warn_of_text_alone(messages, target)
    digest = fingerprint(messages, texts)
    with (
        Run.claim(run, chosen, data=digest, oracle=target.public(), parent=origin) as folder,
        open_oracle(target, folder.ledger_path, ACCOUNT, budget) as scorer,
    ):
        train_run(folder, scorer, messages, budget, corpus=texts, device=device, hooks=hooks)
    return Rewriter(folder, device)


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
    def models(self) -> tuple[Generator, QualityChecker]:
        return presets.load_generator(self.run, self.device, self.limits)

    @cached_property
    def generator(self) -> Attack:
        """The attack of the generator alone."""
        return trained_attack(*self.models, phrases=False)

    @cached_property
    def with_phrases(self) -> Attack:
        """The default attack, in which `phrases` has a turn where the generator fails."""
        return trained_attack(*self.models, phrases=True)

    def rewrite(self, text: str, oracle: OracleLike | None = None, **options: Any) -> Result:
        """Attack one text. `options` are as for `attack`."""
        return self.attack([text], oracle, **options)[0]

    def attack(
        self,
        data: Data,
        oracle: OracleLike | None = None,
        *,
        out: str | Path | None = None,
        overwrite: bool = False,
        progress: Progress = lambda *_: None,
        **options: Any,
    ) -> list[Result]:
        """Return a result for each message of the attacked classes, in order.

        `options` are `max_queries`, `budget`, `label`, `target_label` and `phrases`, which is false
        for the generator alone. With `max_queries=0`, no oracle is needed. With `out`, the results
        are written as they come, the same call resumes, and `budget` covers that file. Without it,
        `budget` covers this call.
        """
        settings = override(AttackSettings(), options)
        budget, max_queries = settings.budget, settings.max_queries
        if max_queries and oracle is None:
            raise InputError("Name the oracle with --oracle, or pass --max-queries 0.")
        named = None if oracle is None else oracle_settings(oracle)
        target, messages = named if max_queries else None, as_messages(data, named)
        _warn_of_text_alone(messages, target)
        labels = self.labels(settings.label, settings.target_label)
        jobs = [
            Job.of(messages[i].text, goal, f"message {i}", messages[i].id, _gets_mail(named))
            for i, goal in choose_goals(messages, self.classes(target), *labels).items()
        ]
        if out is None:
            account = f"python:{uuid.uuid4().hex[:12]}"
            with self.runner(target, account, budget, max_queries, settings.phrases) as runner:
                return one_by_one(runner, jobs, progress)
        recipe = {
            "max_queries": max_queries,
            "phrases": settings.phrases,
            "limits": self.limits.model_dump(),
            "target_label": jobs[0].goal.target,
            "messages": fingerprint(Message(job.original, job.goal.label) for job in jobs)[:16],
            "training_step": self.run.load_checkpoint().step,
        }
        with (
            serving_model(target) if target else nullcontext() as target,
            claim_results(self.run, Path(out), recipe | _identity(target), overwrite) as account,
        ):
            progress("Loading the generator", 0, 0)
            with self.runner(target, account, budget, max_queries, settings.phrases) as runner:
                return into_file(runner, jobs, Path(out), progress)

    def labels(self, label: Labels, target_label: str | None) -> tuple[Labels, str | None]:
        """Return the label and the target. Without a `label`, the run's own apply."""
        if label is None:
            return self.run.settings.label, target_label or self.run.settings.target_label
        return label, target_label

    def classes(self, oracle: OracleSettings | None) -> Classes:
        """Return the oracle's classes. Another oracle than in training may have more."""
        known = self.run.record.classes or Classes()
        if oracle is None:
            return known
        if oracle.classes:
            return Classes(names=oracle.classes, complete=True)
        return self.run.classes_of(oracle.public()) or Classes(names=known.names)

    @contextmanager
    def runner(
        self,
        oracle: OracleSettings | None,
        account: str,
        budget: int | None,
        max_queries: int,
        phrases: bool = False,
    ) -> Iterator[Runner]:
        """Open a runner of the generator, whose queries go to `account` in the run's ledger."""
        if oracle is None:
            yield Runner(self.generator, None, 0)
            return
        with open_oracle(oracle, self.run.ledger_path, account, budget) as scorer:
            yield Runner(self.with_phrases if phrases else self.generator, scorer, max_queries)


def settings_for(
    run: str | Path, settings: TrainSettings | Changes | None, parent: Run | None = None
) -> TrainSettings:
    """Apply changes to the settings of the run that is resumed or adapted, or to the defaults."""
    source = Run.find_trained(run) or parent
    if not isinstance(settings, TrainSettings):
        settings = override(source.settings if source else TrainSettings(), settings or {})
    settings = settings.resolved()
    if parent is not None:
        parent.require_trained()
        if parent.settings.preset != settings.preset:
            raise InputError(
                f"The run in {parent.path} has the {parent.settings.preset} preset, so a run with "
                f"the {settings.preset} preset can't start from it."
            )
    return settings


def oracle_settings(oracle: OracleLike) -> OracleSettings:
    try:
        return OracleSettings(url=oracle) if isinstance(oracle, str) else oracle
    except ValidationError as error:
        raise InputError(f"Bad oracle {describe_invalid(error)}") from None


def as_messages(data: Data, oracle: OracleSettings | None = None) -> list[Message]:
    """Read `data`. Files and tables give whole mails if that is what `oracle` gets."""
    try:
        return read_data(data, _gets_mail(oracle))
    except InputError as error:
        if isinstance(data, str | os.PathLike) or " --" not in str(error):
            raise
        raise InputError(
            f"{error} From Python, such options are arguments of shared.data.load_messages: pass "
            "load_messages(data, text_column=..., label_column=...) as the data."
        ) from None


def read_data(data: Data, raw_mail: bool, **options: Any) -> list[Message]:
    """Do what `load_messages` does with `options`, but take a list of messages as it is."""
    if not isinstance(data, str | os.PathLike) and (items := as_items(data)) is not None:
        if not options and all(isinstance(item, str | Message) for item in items):
            return [Message(item) if isinstance(item, str) else item for item in items]
        data = data if isinstance(data, tuple) else items
    return load_messages(data, raw_mail=raw_mail, **options)


def _attack_names(
    attacks: str | Sequence[str] | None, oracle: OracleSettings, ignored: str | None = None
) -> tuple[str, ...] | None:
    """Check names that come in a list or between commas. None stands for every attack."""
    if attacks is None:
        return None
    names = attacks.split(",") if isinstance(attacks, str) else attacks
    wanted = [name for name in names if name.strip().lower() != ignored]
    return tuple(choose_attacks(wanted, raw_mail=_gets_mail(oracle)))


def _gets_mail(oracle: OracleSettings | None) -> bool:
    return oracle is not None and oracle.mail == "raw"


def _warn_of_text_alone(messages: Sequence[Message], oracle: OracleSettings | None) -> None:
    if oracle is not None and not _gets_mail(oracle) and came_from_mail(messages):
        logger.warning("%s", TEXT_ALONE)


def _identity(oracle: OracleSettings | None) -> dict[str, str | None]:
    """Return what tells this oracle from another, without any secret."""
    if oracle is None:
        return {"oracle": None}
    digest = fingerprint([], [oracle.location, str(oracle.served and oracle.served.digest)])
    return {"oracle": oracle.name, "the oracle's digest": digest[:16]}
