"""The one record of an audit or a scan. Every report is rendered from it alone."""

import json
import re
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from attacker.attacks import choose_attacks
from attacker.audit.checks import OracleSigns
from attacker.audit.plan import Plan
from attacker.audit.settings import AuditSettings, Kind
from attacker.audit.words import Swap, TellingWords
from attacker.core.errors import BudgetError, OracleError
from attacker.core.goals import Classes
from attacker.core.results import Result
from attacker.core.settings import Frozen
from attacker.generators.settings import TrainSettings
from attacker.oracle.secrets import Secrets
from attacker.store.migrations import migrate_audit
from attacker.store.run import require_known_version
from shared.classes import ClassRoles
from shared.errors import DancinError, InputError
from shared.messages import Message
from shared.outputs import write_atomically

RECORD_FILE = "audit.json"
VERSION = 3
DATE_FORMAT = "%Y-%m-%d %H:%M UTC"


class Trial(Frozen):
    """One attack's results on the tested messages."""

    max_queries: int
    results: list[Result] = Field(default_factory=list)


class CleanVerdict(Frozen):
    """What the oracle called an untouched held-out message."""

    label: str
    verdict: str
    digest: str | None = None
    """Of its text, by which two runs are paired. Version 2 stored none."""


class Rejection(Frozen):
    """A flip that the owner does not accept, because it changed the message's meaning."""

    original: str
    rewrite: str


class Stop(Frozen):
    """Why an audit has no answer."""

    status: Literal["unfinished", "oracle_unusable", "budget_exhausted"]
    reason: str
    """It may quote the oracle's own words, and through them a message."""

    @classmethod
    def of(cls, error: DancinError, secrets: Secrets) -> "Stop":
        if isinstance(error, BudgetError):
            return cls(status="budget_exhausted", reason=str(error))
        status: Any = "oracle_unusable" if isinstance(error, OracleError) else "unfinished"
        return cls(status=status, reason=secrets.hide(str(error)))


UNFINISHED = Stop(
    status="unfinished", reason="It is still running, or was stopped. Repeat the command to resume."
)


_KNOWN_CAUSE = re.compile(r"HTTP \d{3}|can't connect|timed out|The (oracle|model) has changed")


def _known_cause(error: str) -> str:
    """Keep of an error only a phrase that is known to hold no part of a message."""
    cause = f": {found[0]}" if (found := _KNOWN_CAUSE.search(error)) else ""
    return f"It stopped on an error{cause}. The details are in report.html."


class Findings(Frozen):
    """What one test of one generator found. A raised budget starts another."""

    clean: list[CleanVerdict] = Field(default_factory=list)
    trials: dict[str, Trial] = Field(default_factory=dict)
    """By the attack's name, which today's table need not know."""
    leanings: list[TellingWords] = Field(default_factory=list)
    swaps: list[Swap] = Field(default_factory=list)
    test_digest: str = ""
    """Equal for two audits that tested the same messages."""
    suite_share: float | None = None
    """Of the queries that the suite could have put to good use, the share it had, if not all."""
    signs: OracleSigns = OracleSigns()
    rechecked: bool = True
    """False if no query was left for the latest re-check."""
    finished: bool = False
    roles: ClassRoles | None = None
    """Which classes were taken for unwanted. Version 2 did not store that."""
    model_digest: str | None = None
    """Of the files of the `--model` that was tested. Version 2 stored none."""
    version_mismatch: str | None = None
    """What the model's server said, if another scikit-learn saved the model."""
    refused_others: int = 0
    """Messages of the other classes that the oracle refused to score."""
    retired_generator: dict[str, Any] | None = None
    """The training settings of an earlier release, if today's can't describe what it tested."""

    @property
    def clean_by_text(self) -> dict[str, CleanVerdict]:
        """Key each clean verdict by its text's digest, or else by its place in this very test."""
        test = f"{self.test_digest} {len(self.clean)}"
        return {c.digest or f"{test} {place}": c for place, c in enumerate(self.clean)}


class Record(Frozen):
    version: int = VERSION
    kind: Kind = "audit"
    stop: Stop | None = UNFINISHED
    unconfirmed: str | None = None
    """Why the latest re-check failed, after the test had finished."""
    date: str
    seconds: float = 0.0
    """That its commands have run."""
    command: str | None
    folder: str = "RUN"
    """The run as its command named it, for the commands that the report suggests."""
    versions: dict[str, str]
    oracle: dict[str, Any]
    """The oracle's settings, without secrets."""
    settings: AuditSettings
    training: TrainSettings
    """A scan trains nothing, and uses only the labels, the seed and the protected spans."""
    training_digest: str
    held_out_digest: str
    text_alone: bool = False
    """The messages are mails, of which the oracle got only the text."""
    spent: dict[str, int] = Field(default_factory=dict)
    """Queries by purpose, over the run's whole life."""
    purpose: str = ""
    """What the test's next queries are for."""
    curves: dict[str, list[tuple[float, float]]] = Field(default_factory=dict)
    """For each training metric, its value against the queries spent."""
    round: int = 1
    classes: Classes | None = None
    plan: Plan | None = None
    findings: Findings | None = None
    """None until this round's training has ended."""
    rejections: list[Rejection] = Field(default_factory=list)

    @property
    def tested_settings(self) -> dict[str, Any]:
        """The training settings to report: those of the generator that made the findings."""
        retired = self.findings.retired_generator if self.findings else None
        return retired or self.training.used()

    @property
    def suite(self) -> list[str]:
        """The attacks that need no training: those that were named, or else today's."""
        if self.settings.attacks is not None:
            return [*self.settings.attacks]
        return choose_attacks(raw_mail=self.oracle.get("mail") == "raw")

    @property
    def roles(self) -> ClassRoles:
        """Which classes are unwanted: as the test decided, or else as it would decide today."""
        if self.findings and self.findings.roles:
            return self.findings.roles
        labels = [Message("", each.label) for each in self.findings.clean] if self.findings else []
        return (self.classes or Classes()).with_labels_of(labels).roles(self.training.label)

    def without_quotes(self) -> "Record":
        """Return a copy without the oracle's own words, in which a message may be echoed."""
        stop = self.stop
        if stop and stop != UNFINISHED and stop.status != "budget_exhausted":
            stop = stop.model_copy(update={"reason": _known_cause(stop.reason)})
        unconfirmed = self.unconfirmed and _known_cause(self.unconfirmed)
        return self.model_copy(update={"stop": stop, "unconfirmed": unconfirmed})

    @property
    def finished(self) -> bool:
        return self.findings is not None and self.findings.finished


def read_record(run: Path) -> Record:
    path = run / RECORD_FILE
    if not path.is_file():
        raise InputError(f"{run} holds no audit or scan. Make one with: dancin scan --run {run}")
    try:
        stored = json.loads(path.read_bytes())
        found = stored.get("version") if isinstance(stored, dict) else None
        require_known_version(path, found, VERSION)
        return Record.model_validate(migrate_audit(stored))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is damaged. Restore it, or audit in a new --run.") from None


def write_record(run: Path, record: Record) -> None:
    write_atomically(run / RECORD_FILE, json.dumps(record.model_dump()).encode())
