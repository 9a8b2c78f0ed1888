"""The one record of an audit or a scan. Every report is rendered from it alone."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from attacker.audit.checks import OracleSigns
from attacker.audit.plan import Plan
from attacker.audit.settings import AuditSettings, Kind
from attacker.audit.words import Swap, TellingWords
from attacker.core.errors import BudgetError, OracleError
from attacker.core.goals import Classes
from attacker.core.settings import Frozen
from attacker.engine.suite import AttackResult, choose_attacks
from attacker.generators.settings import TrainSettings
from attacker.store.run import require_known_version
from shared.errors import DancinError, InputError
from shared.outputs import write_atomically

RECORD_FILE = "audit.json"
VERSION = 2
DATE_FORMAT = "%Y-%m-%d %H:%M UTC"


class Trial(Frozen):
    """One attack's results on the tested messages."""

    max_queries: int
    results: list[AttackResult] = Field(default_factory=list)


class CleanVerdict(Frozen):
    """What the oracle called an untouched held-out message."""

    label: str
    verdict: str


class Rejection(Frozen):
    """A flip that the owner does not accept, because it changed the message's meaning."""

    original: str
    rewrite: str


class Stop(Frozen):
    """Why an audit has no answer."""

    status: Literal["unfinished", "oracle_unusable", "budget_exhausted"]
    reason: str

    @classmethod
    def of(cls, error: DancinError) -> "Stop":
        if isinstance(error, OracleError):
            return cls(status="oracle_unusable", reason=str(error))
        status: Any = "budget_exhausted" if isinstance(error, BudgetError) else "unfinished"
        return cls(status=status, reason=str(error))


UNFINISHED = Stop(
    status="unfinished", reason="It is still running, or was stopped. Repeat the command to resume."
)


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
    def suite(self) -> list[str]:
        """The attacks that need no training: those that were named, or else today's."""
        if self.settings.attacks is not None:
            return [*self.settings.attacks]
        return choose_attacks(raw_mail=self.oracle.get("mail") == "raw")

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
        return _from_version_1(stored) if found == 1 else Record.model_validate(stored)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is damaged. Restore it, or audit in a new --run.") from None


def _from_version_1(stored: dict[str, Any]) -> Record:
    """There, a failed re-check hid a finished test behind a `stop`."""
    training = TrainSettings.from_version_1(stored["training"])
    record = Record.model_validate(stored | {"version": VERSION, "training": training})
    if record.stop and record.finished:
        return record.model_copy(update={"stop": None, "unconfirmed": record.stop.reason})
    return record


def write_record(run: Path, record: Record) -> None:
    write_atomically(run / RECORD_FILE, json.dumps(record.model_dump()).encode())
