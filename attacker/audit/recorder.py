"""Keep a run's record up to date, so that a repeated command goes on where it stopped."""

import time
from dataclasses import dataclass, field
from typing import Any

from attacker.audit.record import RECORD_FILE, Findings, Record, read_record, write_record
from attacker.core.scoring import Verdict
from attacker.core.settings import differences
from attacker.engine.training import ACCOUNT
from attacker.oracle.ledger import Ledger
from attacker.oracle.probe import MAX_QUERIES
from attacker.oracle.probe import OWNER as PROBE
from attacker.store.run import Run
from shared.errors import InputError

_BEFORE_THE_TEST = {"audit": "oracle check and training", "scan": "oracle check"}
_PROGRESS = (
    *("seconds", "spent", "purpose", "curves", "round"),
    *("classes", "plan", "findings", "rejections"),
)


@dataclass
class Recorder:
    run: Run
    ledger: Ledger
    record: Record
    saved_at: float = field(default_factory=time.monotonic)

    @classmethod
    def resume(cls, run: Run, ledger: Ledger, wanted: Record) -> "Recorder":
        """`wanted`, with the progress of the audit that the run already holds."""
        if not (run.path / RECORD_FILE).exists():
            return cls(run, ledger, wanted)
        stored = read_record(run.path)
        changes = differences(_fixed(stored), _fixed(wanted))
        if changes and stored.findings is not None:
            raise InputError(
                f"The {stored.kind} in {run.path} was set up differently: {'; '.join(changes)}. "
                "Repeat its command to resume it, or choose a new --run."
            )
        progress = {name: getattr(stored, name) for name in _PROGRESS}
        if changes or stored.training_digest != wanted.training_digest:
            progress["plan"] = None
        return cls(run, ledger, wanted.model_copy(update=progress))

    @property
    def account(self) -> str:
        """Each round's test has its own, and so never takes a score from an earlier one."""
        return f"audit:{self.record.round}"

    @property
    def spent(self) -> int:
        tests = (self.ledger.spent(f"audit:{n + 1}") for n in range(self.record.round))
        return self.ledger.spent(ACCOUNT) + sum(tests)

    def cap(self, account: str, keep: int = 0) -> int:
        """What `account` may spend in all, if `keep` queries of the budget are to be left."""
        elsewhere = self.spent - self.ledger.spent(account)
        return max(0, self.record.settings.budget - keep - elsewhere)

    def answers(self) -> list[tuple[str, Verdict]]:
        """This round's, oldest first, even if the oracle has moved to another address."""
        return [(e.text, e.verdict) for e in self.ledger.entries(self.account) if e.verdict]

    def probed(self) -> list[tuple[str, Verdict]]:
        """The answers to the latest probe, which spoke of other classes too, and repeated some."""
        asked = [e for e in self.ledger.entries(ACCOUNT) if e.owner == PROBE and e.verdict]
        latest = asked[-MAX_QUERIES:]
        return [(e.text, e.verdict) for e in latest if e.url == asked[-1].url and e.verdict]

    @property
    def findings(self) -> Findings:
        assert self.record.findings is not None
        return self.record.findings

    def found(self, **findings: Any) -> None:
        self.save(findings=self.findings.model_copy(update=findings))

    def save(self, **changes: Any) -> None:
        """Queries since the last save, in this process or a crashed one, go to its purpose."""
        spent = self.record.spent | {_BEFORE_THE_TEST[self.record.kind]: self.ledger.spent(ACCOUNT)}
        if unbooked := self.spent - sum(spent.values()):
            spent[self.record.purpose] = spent.get(self.record.purpose, 0) + unbooked
        since, self.saved_at = self.saved_at, time.monotonic()
        seconds = round(self.record.seconds + self.saved_at - since, 3)
        self.record = self.record.model_copy(update={"spent": spent, "seconds": seconds, **changes})
        write_record(self.run.path, self.record)


def _fixed(record: Record) -> dict[str, Any]:
    """What may not change once testing has begun."""
    training = record.training
    return {
        "--attacks": record.settings.attacks,
        "--dilute": record.settings.dilute,
        "--label": training.label,
        "--target-label": training.target_label,
        "--seed": training.seed,
        "--protect": training.limits.protect,
        "--max-queries": record.settings.max_queries,
        "--max-test": record.settings.max_test,
        "the tested messages' digest": record.held_out_digest[:12],
    }
