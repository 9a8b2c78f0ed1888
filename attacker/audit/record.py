"""The one record of an audit. Every report is rendered from it alone."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from attacker.audit.leanings import Leaning, Swap
from attacker.audit.plan import Plan
from attacker.audit.settings import AuditSettings
from attacker.errors import BudgetError, OracleError
from attacker.frozen import Frozen
from attacker.results import Result
from attacker.settings import TrainSettings
from attacker.store.files import write_atomically
from attacker.store.run import require_known_version
from shared.errors import DancinError, InputError

RECORD_FILE = "audit.json"

Method = Literal["generator", "padding", "typos"]


class Trial(Frozen):
    """One method's attack on the held-out messages."""

    max_queries: int
    results: list[Result] = Field(default_factory=list)


class CleanVerdict(Frozen):
    """What the oracle called an untouched held-out message."""

    label: str
    verdict: str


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
    trials: dict[Method, Trial] = Field(default_factory=dict)
    leanings: list[Leaning] = Field(default_factory=list)
    swaps: list[Swap] = Field(default_factory=list)
    test_digest: str = ""
    """Equal for two audits that tested the same messages."""
    finished: bool = False


class Record(Frozen):
    version: Literal[1] = 1
    stop: Stop | None = UNFINISHED
    date: str
    command: str | None
    versions: dict[str, str]
    oracle: dict[str, Any]
    """The oracle's settings, without secrets."""
    settings: AuditSettings
    training: TrainSettings
    training_digest: str
    held_out_digest: str
    spent: dict[str, int] = Field(default_factory=dict)
    """Queries by purpose, over the run's whole life."""
    purpose: str = ""
    """What the test's next queries are for."""
    curves: dict[str, list[tuple[float, float]]] = Field(default_factory=dict)
    """For each training metric, its value against the queries spent."""
    round: int = 1
    plan: Plan | None = None
    findings: Findings | None = None
    """None until this round's training has ended."""


def read_record(run: Path) -> Record:
    path = run / RECORD_FILE
    if not path.is_file():
        raise InputError(f"{run} holds no audit. Make one with: dancin audit --run {run} ...")
    try:
        stored = json.loads(path.read_bytes())
        require_known_version(path, stored.get("version") if isinstance(stored, dict) else None)
        return Record.model_validate(stored)
    except ValueError:
        raise InputError(f"{path} is damaged. Restore it, or audit in a new --run.") from None


def write_record(run: Path, record: Record) -> None:
    write_atomically(run / RECORD_FILE, json.dumps(record.model_dump()).encode())
