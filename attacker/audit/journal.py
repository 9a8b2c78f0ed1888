"""Keep an audit's record up to date, so that a repeated command goes on where it stopped."""

from dataclasses import dataclass
from typing import Any

from attacker.audit.record import RECORD_FILE, Findings, Record, read_record, write_record
from attacker.engine.training import ACCOUNT
from attacker.oracle.ledger import Ledger
from attacker.scoring import Verdict
from attacker.settings import differences
from attacker.store.run import Run
from shared.errors import InputError

TRAINING = "oracle check and training"
_PROGRESS = ("spent", "purpose", "curves", "round", "plan", "findings")


@dataclass
class Journal:
    run: Run
    ledger: Ledger
    record: Record

    @classmethod
    def resume(cls, run: Run, ledger: Ledger, wanted: Record) -> "Journal":
        """`wanted`, with the progress of the audit that the run already holds."""
        if not (run.path / RECORD_FILE).exists():
            return cls(run, ledger, wanted)
        stored = read_record(run.path)
        changes = differences(_fixed(stored), _fixed(wanted))
        if changes and stored.findings is not None:
            raise InputError(
                f"The audit in {run.path} was set up differently: {'; '.join(changes)}. "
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

    @property
    def findings(self) -> Findings:
        assert self.record.findings is not None
        return self.record.findings

    def found(self, **findings: Any) -> None:
        self.save(findings=self.findings.model_copy(update=findings))

    def save(self, **changes: Any) -> None:
        """Queries since the last save, in this process or a crashed one, go to its purpose."""
        spent = self.record.spent | {TRAINING: self.ledger.spent(ACCOUNT)}
        if unbooked := self.spent - sum(spent.values()):
            spent[self.record.purpose] = spent.get(self.record.purpose, 0) + unbooked
        self.record = self.record.model_copy(update={"spent": spent, **changes})
        write_record(self.run.path, self.record)


def _fixed(record: Record) -> dict[str, Any]:
    """What may not change once testing has begun."""
    return {
        "--max-queries": record.settings.max_queries,
        "--max-test": record.settings.max_test,
        "the held-out messages' digest": record.held_out_digest[:12],
    }
