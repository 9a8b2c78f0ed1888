"""An audit or a scan from start to end: split the messages, open the record, test, report."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from attacker.audit.holdout import Holdout, hold_nothing_back, hold_out
from attacker.audit.record import (
    DATE_FORMAT,
    RECORD_FILE,
    UNFINISHED,
    Record,
    Stop,
    read_record,
)
from attacker.audit.recorder import Recorder
from attacker.audit.report.files import claim_reports, write_reports
from attacker.audit.settings import AuditSettings, Kind
from attacker.audit.stages import Stages, publish_stop
from attacker.audit.summary import Summary
from attacker.engine.mailing import reader
from attacker.engine.training import Hooks
from attacker.generators.settings import TrainSettings
from attacker.models.devices import resolve_device
from attacker.oracle.ledger import Ledger
from attacker.oracle.process import serving_model
from attacker.oracle.secrets import Secrets
from attacker.oracle.settings import OracleSettings
from attacker.store.run import Run, fingerprint
from shared.errors import DancinError, InputError
from shared.messages import Message, came_from_mail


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
) -> Summary:
    """Audit `oracle`, or resume, and write the reports into `run`. The gate is in the summary.

    Without `test_messages`, part of `messages` is held out. Raises `OracleError` or `BudgetError`
    if there is no answer, after writing reports that say so.
    """
    device = resolve_device(device)
    parts = hold_out(messages, test_messages, corpus, training.seed, reader(oracle.mail == "raw"))
    return _run("audit", oracle, parts, run, settings, training, hooks, command, parent, device)


def run_scan(
    oracle: OracleSettings,
    messages: Sequence[Message],
    run: Path,
    settings: AuditSettings,
    training: TrainSettings,
    *,
    hooks: Hooks | None = None,
    command: str | None = None,
) -> Summary:
    """As `run_audit`, but nothing is trained, so every message may be tested."""
    parts = hold_nothing_back(messages, reader(oracle.mail == "raw"))
    return _run("scan", oracle, parts, run, settings, training, hooks, command)


def _run(
    kind: Kind,
    oracle: OracleSettings,
    parts: Holdout,
    run: Path,
    settings: AuditSettings,
    training: TrainSettings,
    hooks: Hooks | None,
    command: str | None,
    parent: Run | None = None,
    device: str = "cpu",
) -> Summary:
    _require_kind(run, kind)
    claim_reports(run)
    digest = fingerprint(parts.training, parts.corpus)
    with (
        Run.claim(run, training, data=digest, oracle=oracle.public(), parent=parent) as folder,
        Ledger(folder.ledger_path) as ledger,
    ):
        wanted = Record(
            kind=kind,
            date=datetime.now(UTC).strftime(DATE_FORMAT),
            command=command,
            folder=str(run),
            versions=folder.record.packages,
            oracle=oracle.public(),
            settings=settings,
            training=folder.settings,
            training_digest=digest,
            held_out_digest=fingerprint(parts.test),
            text_alone=oracle.mail != "raw" and came_from_mail(parts.test),
        )
        recorder = Recorder.resume(folder, ledger, wanted)
        # First say that there is no answer, so that not even kill -9 leaves an old pass standing.
        publish_stop(recorder, UNFINISHED)
        try:
            with serving_model(oracle) as served:
                Stages(recorder, served, parts, device, hooks or Hooks()).run()
        except DancinError as error:
            publish_stop(recorder, Stop.of(error, Secrets(oracle.url, oracle.model)))
            raise
        recorder.save(stop=None, unconfirmed=None)
        return write_reports(run, recorder.record)


def _require_kind(run: Path, kind: Kind) -> None:
    if (run / RECORD_FILE).exists():
        held = read_record(run).kind
    else:
        held = "audit" if Run.find_trained(run) else kind
    if held != kind:
        what = "a scan" if held == "scan" else "an audit or a trained generator"
        raise InputError(f"The run in {run} holds {what}. Choose a new --run for this {kind}.")
