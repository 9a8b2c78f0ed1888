"""A finished run as a comparison reads it, and what several runs have in common."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Self

from attacker.audit.rates import Tally, decided
from attacker.audit.record import Findings, Record, read_record
from attacker.audit.resistance import Level, least_changes, tally_at
from attacker.core.limits import Grade
from attacker.core.results import Result
from shared.errors import InputError

SAME_MESSAGES = 0.9
"""The share of their messages that paired runs have in common. A retry can cost a scan one."""


@dataclass(frozen=True)
class Compared:
    name: str
    record: Record
    findings: Findings
    rows: Sequence[Result]
    """The rows that count. Rejected flips do, since only some runs may have been reviewed."""
    tried_blindly: bool

    @classmethod
    def read(cls, run: Path) -> Self:
        return cls.of(str(run), read_record(run))

    @classmethod
    def of(cls, name: str, record: Record) -> Self:
        if record.stop or (findings := record.findings) is None:
            reason = record.stop.reason if record.stop else ""
            raise InputError(f"The {record.kind} in {name} has no result to compare. {reason}")
        return cls(name, record, findings, findings.rows, findings.tried_blindly)

    def with_attacks(self, attacks: Collection[str]) -> Self:
        """Count only these attacks. If the best blind recipe may be another's, none is known."""
        trials = self.findings.trials
        others = (row for name in trials if name not in attacks for row in trials[name].results)
        rows = [
            row.model_copy(update={"attack": name})
            for name in attacks
            for row in trials[name].results
        ]
        blindly = self.tried_blindly and not any(row.flipped_blindly for row in others)
        return replace(self, rows=rows, tried_blindly=blindly)

    def with_messages(self, texts: Collection[str]) -> Self:
        return replace(self, rows=[row for row in self.rows if row.original in texts])

    @cached_property
    def changes(self) -> dict[str, float]:
        return least_changes(self.rows)

    @property
    def labels(self) -> set[str]:
        return {row.label for row in self.findings.rows}

    @property
    def queries(self) -> int:
        return sum(self.record.spent.values())

    def through(self, level: Level = "any", label: str | None = None) -> dict[str, bool]:
        if level == "blind" and not self.tried_blindly:
            return {}
        return dict(tally_at(level, [r for r in self.rows if label in (None, r.label)]).counted())

    def flips(self, attack: str, grade: Grade | None = None) -> dict[str, bool]:
        rows = decided(self.results(attack))
        return {r.original: r.status == "flipped" and grade in (None, r.grade) for r in rows}

    def results(self, attack: str) -> list[Result]:
        trials = self.findings.trials
        return trials[attack].results if attack in trials else []

    def misclassified(self) -> dict[str, bool]:
        worst = Tally.of_all(self.findings.rows).worst_rows
        return {row.original: row.misclassified for row in worst}

    def right(self) -> dict[str, bool]:
        return {each.digest: each.verdict == each.label for each in self.findings.clean}

    def false_alarms(self) -> dict[str, bool]:
        return self.findings.false_alarms


def on_shared_attacks(runs: Sequence[Compared]) -> list[Compared]:
    """Count only the attacks that all the runs made. If there is none, each keeps its own."""
    trials = [run.findings.trials for run in runs]
    shared = [name for name in trials[0] if all(name in each for each in trials)]
    return [run.with_attacks(shared or run.findings.trials) for run in runs]


def paired(*runs: Compared) -> bool:
    """Whether every two of the runs tested nearly the same messages."""
    tested = [{row.original for row in run.findings.rows} for run in runs]
    return all(len(a & b) >= SAME_MESSAGES * len(a | b) for a, b in combinations(tested, 2))
