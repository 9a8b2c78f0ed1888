"""A scan or an audit from start to end: probe the oracle, plan, train, test, write the reports.

A scan is an audit without training and without the trained attack. A stage that has been done
costs no query when it is repeated, so resuming a run is simply running it again.
"""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from statistics import fmean
from typing import Any

from attacker.audit.evaluation import Evaluation, in_oracle_spelling, recheck_finished
from attacker.audit.plan import (
    Plan,
    Split,
    hold_nothing_back,
    hold_out,
    make_plan,
    require_some_budget,
)
from attacker.audit.record import (
    DATE_FORMAT,
    RECORD_FILE,
    UNFINISHED,
    Findings,
    Record,
    Recorder,
    Stop,
    read_record,
)
from attacker.audit.report.files import claim_reports, write_reports
from attacker.audit.settings import AuditSettings, Kind
from attacker.audit.summary import Summary
from attacker.core.errors import BudgetError, OracleError
from attacker.core.goals import Classes, Job, choose_goals, classes_in_turn
from attacker.core.signals import HeldSignal
from attacker.engine.mailing import reader
from attacker.engine.presets import try_writer
from attacker.engine.training import ACCOUNT, Hooks, check_oracle, train_run
from attacker.generators.settings import TrainSettings
from attacker.models.devices import resolve_device
from attacker.oracle.client import open_oracle
from attacker.oracle.ledger import Ledger
from attacker.oracle.process import serving_model
from attacker.oracle.secrets import Secrets
from attacker.oracle.settings import OracleSettings
from attacker.store.run import Run, fingerprint
from shared.errors import DancinError, InputError
from shared.messages import Message, came_from_mail

logger = logging.getLogger(__name__)

CURVE_POINTS = 80
_CURVES = ("flip_rate", "similarity", "kl", "entropy")
"""The training metrics that the report plots, beside the rewards."""


def run_audit(
    oracle: OracleSettings,
    messages: Sequence[Message],
    run: Path,
    settings: AuditSettings,
    training: TrainSettings,
    *,
    test_messages: Sequence[Message] | None = None,
    corpus: Sequence[str] = (),
    parent: Run | None = None,
    device: str = "auto",
    hooks: Hooks | None = None,
    command: str | None = None,
    kept: bool = True,
) -> Summary:
    """Audit `oracle`, or resume, and write the reports into `run`. The gate is in the summary.

    Without `test_messages`, part of `messages` is held out. If there is no result, this writes
    reports that say so, and raises `OracleError` or `BudgetError`.
    """
    device = resolve_device(device)
    split = hold_out(messages, test_messages, corpus, training.seed, reader(oracle.mail == "raw"))
    return _run(
        "audit", oracle, split, run, settings, training, hooks, command, kept, parent, device
    )


def run_scan(
    oracle: OracleSettings,
    messages: Sequence[Message],
    run: Path,
    settings: AuditSettings,
    training: TrainSettings,
    *,
    hooks: Hooks | None = None,
    command: str | None = None,
    kept: bool = True,
) -> Summary:
    """Do what `run_audit` does without training, so that every message may be tested."""
    split = hold_nothing_back(messages, reader(oracle.mail == "raw"))
    return _run("scan", oracle, split, run, settings, training, hooks, command, kept)


def _run(
    kind: Kind,
    oracle: OracleSettings,
    split: Split,
    run: Path,
    settings: AuditSettings,
    training: TrainSettings,
    hooks: Hooks | None,
    command: str | None,
    kept: bool,
    parent: Run | None = None,
    device: str = "cpu",
) -> Summary:
    """Claim the run, and see to it that its reports say how the stages ended."""
    _require_kind(run, kind)
    claim_reports(run)
    digest = fingerprint(split.training, split.corpus)
    with (
        Run.claim(run, training, data=digest, oracle=oracle.public(), parent=parent) as folder,
        Ledger(folder.ledger_path) as ledger,
    ):
        wanted = Record(
            kind=kind,
            date=datetime.now(UTC).strftime(DATE_FORMAT),
            command=command,
            folder=str(run) if kept else "",
            versions=folder.record.packages,
            oracle=oracle.public(),
            settings=settings,
            training=folder.settings,
            training_digest=digest,
            held_out_digest=fingerprint(split.test),
            text_alone=oracle.mail != "raw" and came_from_mail(split.test),
        )
        recorder = Recorder.resume(folder, ledger, wanted)
        _publish(recorder, UNFINISHED)  # So that not even kill -9 leaves an old pass standing.
        try:
            with serving_model(oracle) as served:
                _stages(recorder, served, split, hooks or Hooks(), device)
        except DancinError as error:
            _publish(recorder, _stop_for(error, oracle))
            raise
        return _publish(recorder, None)


def _stages(
    recorder: Recorder, oracle: OracleSettings, split: Split, hooks: Hooks, device: str
) -> None:
    run, label = recorder.run, recorder.record.training.label
    model_digest = _require_same_model(recorder, oracle)
    if not recorder.record.finished:
        try_writer(run)
    classes = _probe(recorder, oracle, split.training, hooks)

    roles = classes.with_labels_of(split.test).roles(label)
    goals = choose_goals(split.test, classes, label, recorder.record.training.target_label)
    others = in_oracle_spelling((m for i, m in enumerate(split.test) if i not in goals), classes)
    plan = _plan(recorder, len(goals), len(others), len(classes.names))

    if recorder.record.findings is None:
        if recorder.record.kind == "audit":
            cap = recorder.cap(ACCOUNT, keep=plan.reserve)
            with open_oracle(oracle, run.ledger_path, ACCOUNT, cap) as client:
                train_run(
                    run,
                    client,
                    split.training,
                    cap,
                    corpus=split.corpus,
                    device=device,
                    hooks=hooks,
                )
                if client.remaining == 0 and client.spent < cap:
                    raise BudgetError("The oracle's own budget ended during training.")
        origin = oracle.served.origin if oracle.served else None
        findings = Findings(roles=roles, model_digest=model_digest, model_origin=origin)
        recorder.save(findings=findings, **_learning(run))

    account = recorder.account
    with open_oracle(oracle, run.ledger_path, account, recorder.cap(account)) as client:
        if recorder.findings.finished:
            recheck_finished(recorder, client, hooks.progress)
            logger.info("This %s was finished. Raise --budget to go on.", recorder.record.kind)
            return
        bounds = recorder.record.settings.model_dump(
            include={"max_length", "max_change"}, exclude_none=True
        )
        jobs = [
            Job.of(split.test[i].text, goal, str(n), split.test[i].id, oracle.mail == "raw")
            for n, (i, goal) in enumerate(classes_in_turn(goals)[: plan.attacked])
        ]
        jobs = [replace(job, **bounds) for job in jobs]
        Evaluation(recorder, client, split, classes, jobs, others, hooks.progress).run(plan, device)


def _require_kind(run: Path, kind: Kind) -> None:
    if (run / RECORD_FILE).exists():
        held = read_record(run).kind
    else:
        held = "audit" if Run.find_trained(run) else kind
    if held != kind:
        what = "a scan" if held == "scan" else "an audit or a trained generator"
        raise InputError(f"The run in {run} holds {what}. Choose a new --run for this {kind}.")


def _require_same_model(recorder: Recorder, oracle: OracleSettings) -> str | None:
    """Return the digest of the model's files, or raise if the stored test was of other files."""
    recorder.update(oracle=oracle.public())
    findings, digest = recorder.record.findings, oracle.served.digest if oracle.served else None
    if findings and findings.model_digest not in (None, digest):
        raise OracleError(
            "The model has changed: its files are not those that this run tested. "
            "Give each model a new --run."
        )
    return digest


def _probe(
    recorder: Recorder, oracle: OracleSettings, messages: Sequence[Message], hooks: Hooks
) -> Classes:
    """Check that the oracle is usable, and return its classes."""
    run, record = recorder.run, recorder.record
    if record.findings and (known := record.classes or run.record.classes):
        return known
    require_some_budget(record.settings, record.kind)
    hooks.progress("Probing the oracle", 0, 0)
    cap = recorder.cap(ACCOUNT)
    with open_oracle(oracle, run.ledger_path, ACCOUNT, cap) as client, HeldSignal():
        classes = check_oracle(run, client, messages)
    recorder.update(classes=classes)
    return classes


def _plan(recorder: Recorder, attackable: int, others: int, classes: int) -> Plan:
    """Return the stored plan or a new one. A raised budget starts a new round, if it covers one."""
    record, plan, budget = recorder.record, recorder.record.plan, recorder.record.settings.budget
    facts = record.kind, record.settings, record.suite, recorder.spent, attackable, others, classes
    trains = record.kind == "audit"
    if plan is None or (record.findings is None and plan.budget != budget):
        plan = make_plan(*facts)
        recorder.save(plan=plan)
    elif budget > plan.budget and (trains or record.finished):
        try:
            plan = make_plan(*facts, earlier=plan)
        except BudgetError as error:
            logger.warning("No further %s. %s", "training" if trains else "test", error)
        else:
            recorder.next_round(plan)
            _publish(recorder, UNFINISHED)
    return plan


def _stop_for(error: DancinError, oracle: OracleSettings) -> Stop:
    if isinstance(error, BudgetError):
        return Stop(status="budget_exhausted", reason=str(error))
    reason = Secrets(oracle.url, oracle.model).hide(str(error))
    unusable = isinstance(error, OracleError)
    return Stop(status="oracle_unusable" if unusable else "unfinished", reason=reason)


def _publish(recorder: Recorder, stop: Stop | None) -> Summary:
    """Save the record and write the reports. A `stop` allows no pass, but hides no result.

    While the command is running, they are only a notice, and the full report comes at its end.
    """
    with HeldSignal():
        if recorder.record.finished:
            recorder.save(stop=None, unconfirmed=stop and stop.reason)
        else:
            recorder.save(stop=stop, unconfirmed=None, **_learning(recorder.run))
        return write_reports(recorder.run.path, recorder.record, examples=stop != UNFINISHED)


def _learning(run: Run) -> dict[str, Any]:
    """Return the record's `learned` and `curves`. Many steps are averaged with their neighbours."""
    learned: list[tuple[str, ...]] = []
    series: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for row in run.metrics():
        if "originals" in row:
            columns: list[Any] = [row[name] for name in ("originals", "before", "after")]
            learned = [*zip(*columns, strict=True)]
        for name, value in row.items():
            if (name.startswith("reward") or name in _CURVES) and isinstance(value, int | float):
                series[name].append((float(str(row["queries"])), value))
    curves = {}
    for name in sorted(series, key=lambda name: (name in _CURVES, name)):
        points = series[name]
        size = -(-len(points) // CURVE_POINTS)
        groups = [points[start : start + size] for start in range(0, len(points), size)]
        curves[name] = [(group[-1][0], fmean(y for _, y in group)) for group in groups]
    return {"learned": learned, "curves": curves}
