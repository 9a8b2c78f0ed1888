"""The record of a scan or an audit, `audit.json`. Every report is rendered from it alone."""

import json
import re
import time
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from attacker.attacks import choose_attacks
from attacker.audit.plan import Plan
from attacker.audit.settings import AuditSettings, Kind
from attacker.audit.validity import Answers, OracleSigns
from attacker.audit.words import InfluentialWords, Swap
from attacker.core.goals import Classes
from attacker.core.results import Result
from attacker.core.settings import Frozen, differences
from attacker.engine.training import ACCOUNT
from attacker.generators.settings import TrainSettings
from attacker.oracle.ledger import Ledger
from attacker.oracle.probe import MAX_QUERIES
from attacker.oracle.probe import OWNER as PROBE
from attacker.store.migrations import migrate_audit
from attacker.store.run import Run, require_known_version
from shared.bridging import ModelOrigin
from shared.classes import ClassRoles
from shared.errors import InputError
from shared.outputs import write_atomically

RECORD_FILE = "audit.json"
VERSION = 3
DATE_FORMAT = "%Y-%m-%d %H:%M UTC"

_HARMLESS_CAUSE = re.compile(r"HTTP \d{3}|can't connect|timed out|The (oracle|model) has changed")
"""The phrases of an error that are known to hold no part of a message."""
_BEFORE_THE_TEST = {"audit": "oracle check and training", "scan": "oracle check"}
_RESUMED_FIELDS = (
    *("seconds", "spent", "purpose", "curves", "learned", "round"),
    *("classes", "plan", "findings", "rejections"),
)


class Trial(Frozen):
    """One attack's results on the tested messages."""

    max_queries: int
    results: list[Result] = Field(default_factory=list)

    @cached_property
    def as_json(self) -> str:
        return json.dumps(self.model_dump())


class CleanVerdict(Frozen):
    """What the oracle called an untouched message."""

    label: str
    verdict: str
    digest: str
    """The digest of the message's text, by which two runs are paired."""


class Rejection(Frozen):
    """A flip that the owner does not accept, because it changed the message's meaning."""

    original: str
    rewrite: str


class Stop(Frozen):
    """Why a run has no result."""

    status: Literal["unfinished", "oracle_unusable", "budget_exhausted"]
    reason: str
    """It may quote the oracle's own words, and through them a message."""


UNFINISHED = Stop(
    status="unfinished", reason="It is still running, or was stopped. Repeat the command to resume."
)


class Findings(Frozen):
    """What one test found. A raised budget starts another test."""

    roles: ClassRoles
    """The oracle's classes, and those of them that were taken for unwanted."""
    attacked: list[str] = Field(default_factory=list)
    """The classes in which a message of another class counts as a false positive."""
    clean: list[CleanVerdict] = Field(default_factory=list)
    refusals: dict[str, str | None] = Field(default_factory=dict)
    """The oracle's reason for each untouched message that it refused, by the text's digest."""
    refused_others: int = 0
    """How many of those messages are of the other classes."""
    trials: dict[str, Trial] = Field(default_factory=dict)
    """The results by the attack's name, which may be missing from today's table."""
    leanings: list[InfluentialWords] = Field(default_factory=list)
    swaps: list[Swap] = Field(default_factory=list)
    suite_share: float | None = None
    """If the attacks without training ran short, the share of the wanted queries that they had."""
    surveyed: int = 0
    """The queries of the surveys, from which all attacks without training have learned."""
    tried_blindly: bool = False
    """Whether the best blind recipe was tried on every message."""
    unsettled: float = 0.0
    """How much lower resistance may be, going by the searches that the budget cut short."""
    signs: OracleSigns = OracleSigns()
    rechecked: bool = True
    """False if no query was left for the latest re-check of the oracle."""
    finished: bool = False
    model_digest: str | None = None
    """The digest of the files of the `--model` that was tested. Version 2 stored none."""
    model_origin: ModelOrigin | None = None
    """How the `--model` was made, if its server said so."""
    version_mismatch: str | None = None
    """What the model's server said, if another scikit-learn saved the model."""
    retired_generator: dict[str, Any] | None = None
    """The training settings of an earlier release, if today's can't describe what it tested."""

    @property
    def rows(self) -> list[Result]:
        return [row for trial in self.trials.values() for row in trial.results]

    @property
    def false_alarms(self) -> dict[str, bool]:
        """For each clean message of another class, whether the oracle put it in an attacked one."""
        attacked = set(self.attacked)
        return {c.digest: c.verdict in attacked for c in self.clean if c.label not in attacked}


class Record(Frozen):
    version: int = VERSION
    kind: Kind = "audit"
    stop: Stop | None = UNFINISHED
    unconfirmed: str | None = None
    """Why the latest re-check failed, after the test had finished."""
    date: str
    seconds: float = 0.0
    """How long the run's commands have taken in all."""
    command: str | None
    folder: str = "RUN"
    """Where the run is now, for the commands that the report suggests. Empty if it is not kept."""
    versions: dict[str, str]
    oracle: dict[str, Any]
    """The oracle's settings, without secrets."""
    settings: AuditSettings
    training: TrainSettings
    """A scan trains nothing, and uses only the labels, the seed and the protected spans."""
    training_digest: str
    held_out_digest: str
    text_alone: bool = False
    """Whether the messages are mails, of which the oracle got only the text."""
    spent: dict[str, int] = Field(default_factory=dict)
    """The queries by purpose, over the run's whole life."""
    purpose: str = ""
    """What the test's next queries are for."""
    curves: dict[str, list[tuple[float, float]]] = Field(default_factory=dict)
    """For each training metric, its value against the queries spent."""
    learned: list[tuple[str, str, str]] = Field(default_factory=list)
    """A few held-out sentences, each with its best rewrite before and after policy gradient."""
    round: int = 1
    """Which test this is. A raised budget or a discarded test starts the next."""
    classes: Classes | None = None
    plan: Plan | None = None
    findings: Findings | None = None
    """None until this round's training has ended."""
    rejections: list[Rejection] = Field(default_factory=list)

    @property
    def finished(self) -> bool:
        return self.findings is not None and self.findings.finished

    @property
    def trials(self) -> dict[str, Trial]:
        return self.findings.trials if self.findings else {}

    @property
    def suite(self) -> list[str]:
        """The attacks that need no training: those that were named, or else today's."""
        if self.settings.attacks is not None:
            return [*self.settings.attacks]
        return choose_attacks(raw_mail=self.oracle.get("mail") == "raw")

    @property
    def tested_settings(self) -> dict[str, Any]:
        """The training settings of the generator that made the findings."""
        retired = self.findings.retired_generator if self.findings else None
        return retired or self.training.used()

    def without_quotes(self) -> Self:
        """Return a copy without the oracle's own words, in which a message may be echoed."""
        stop = self.stop
        if stop and stop != UNFINISHED and stop.status != "budget_exhausted":
            stop = Stop(status=stop.status, reason=_harmless_part(stop.reason))
        unconfirmed = self.unconfirmed and _harmless_part(self.unconfirmed)
        return self.model_copy(update={"stop": stop, "unconfirmed": unconfirmed})


def _harmless_part(error: str) -> str:
    cause = f": {found[0]}" if (found := _HARMLESS_CAUSE.search(error)) else ""
    return f"It stopped on an error{cause}. The details are in report.html."


def read_record(run: Path) -> Record:
    path = run / RECORD_FILE
    if not path.is_file():
        raise InputError(f"{run} holds no audit or scan. Make one with: dancin scan --run {run}")
    try:
        stored = json.loads(path.read_bytes())
        found = stored.get("version") if isinstance(stored, dict) else None
        require_known_version(path, found, VERSION)
        return Record.model_validate(migrate_audit(stored) | {"folder": str(run)})
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is damaged. Restore it, or audit in a new --run.") from None


def write_record(run: Path, record: Record) -> None:
    """Write the record. Its trials are nearly all of it, so each is turned into JSON only once."""
    fields = record.model_dump(exclude={"findings": {"trials"}})
    findings, text = fields.pop("findings"), json.dumps(fields)[:-1]
    if record.findings is None:
        text += ', "findings": null}'
    else:
        trials = (f"{json.dumps(name)}: {t.as_json}" for name, t in record.findings.trials.items())
        text += f', "findings": {json.dumps(findings)[:-1]}, "trials": {{{", ".join(trials)}}}}}}}'
    write_atomically(run / RECORD_FILE, text.encode())


@dataclass
class Recorder:
    """Keeps a run's record in step with its ledger, so that a repeated command can resume.

    The record has to be saved before queries are spent on a new purpose. Whatever is changed
    between two saves can be worked out again from the ledger and the log, with no query.
    """

    run: Run
    ledger: Ledger
    record: Record
    updated_at: float = field(default_factory=time.monotonic)

    @classmethod
    def resume(cls, run: Run, ledger: Ledger, wanted: Record) -> Self:
        """Start from `wanted`, with whatever progress the run already holds."""
        if not (run.path / RECORD_FILE).exists():
            return cls(run, ledger, wanted)
        stored = read_record(run.path)
        changes = differences(_fixed_settings(stored), _fixed_settings(wanted))
        if changes and stored.findings is not None:
            raise InputError(
                f"The {stored.kind} in {run.path} was set up differently: {'; '.join(changes)}. "
                "Repeat its command to resume it, or choose a new --run."
            )
        progress = {name: getattr(stored, name) for name in _RESUMED_FIELDS}
        if changes or stored.training_digest != wanted.training_digest:
            progress["plan"] = None
        return cls(run, ledger, wanted.model_copy(update=progress))

    @property
    def findings(self) -> Findings:
        assert self.record.findings is not None
        return self.record.findings

    def update(self, **changes: Any) -> None:
        """Change the record in memory, and book new queries, even a crashed process's."""
        spent = self.record.spent | {_BEFORE_THE_TEST[self.record.kind]: self.ledger.spent(ACCOUNT)}
        if unbooked := self.spent - sum(spent.values()):
            spent[self.record.purpose] = spent.get(self.record.purpose, 0) + unbooked
        since, self.updated_at = self.updated_at, time.monotonic()
        seconds = round(self.record.seconds + self.updated_at - since, 3)
        self.record = self.record.model_copy(update={"spent": spent, "seconds": seconds, **changes})

    def update_findings(self, **changes: Any) -> None:
        self.update(findings=self.findings.model_copy(update=changes))

    def save(self, **changes: Any) -> None:
        self.update(**changes)
        write_record(self.run.path, self.record)

    def next_round(self, plan: Plan | None) -> None:
        """Drop the current test. The next one starts with an empty cache."""
        self.save(round=self.record.round + 1, plan=plan, findings=None, stop=UNFINISHED)

    @property
    def account(self) -> str:
        """The ledger account of this round's test."""
        return f"audit:{self.record.round}"

    @property
    def spent(self) -> int:
        tests = (self.ledger.spent(f"audit:{n + 1}") for n in range(self.record.round))
        return self.ledger.spent(ACCOUNT) + sum(tests)

    def cap(self, account: str, keep: int = 0) -> int:
        """Return what `account` may spend in all, if `keep` queries of the budget are to stay."""
        elsewhere = self.spent - self.ledger.spent(account)
        return max(0, self.record.settings.budget - keep - elsewhere)

    def answers(self) -> Answers:
        """Return this round's answers, oldest first, even if the oracle's address has changed."""
        return [(e.text, e.verdict) for e in self.ledger.entries(self.account) if e.verdict]

    def probe_answers(self) -> Answers:
        """Return the answers to the latest probe, which cover every class and repeat some texts."""
        asked = [e for e in self.ledger.entries(ACCOUNT) if e.owner == PROBE and e.verdict]
        latest = asked[-MAX_QUERIES:]
        return [(e.text, e.verdict) for e in latest if e.url == asked[-1].url and e.verdict]


def _fixed_settings(record: Record) -> dict[str, Any]:
    """Return what may not change once testing has begun."""
    return {
        "--attacks": record.settings.attacks,
        "--dilute": record.settings.dilute,
        "--label": record.training.label,
        "--target-label": record.training.target_label,
        "--seed": record.training.seed,
        "--protect": record.training.limits.protect,
        "--max-queries": record.settings.max_queries,
        "--max-test": record.settings.max_test,
        "--max-length": record.settings.max_length,
        "--max-change": record.settings.max_change,
        "the tested messages' digest": record.held_out_digest[:12],
    }
