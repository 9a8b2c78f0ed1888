"""The append-only log from which interrupted attacks go on without paying again.

A line is one answer of the oracle (`Step`, `SurveyAnswer`) or one finished message (`Result`).
The ledger's cache would not do, since a cached answer never confirms a flip.
"""

import hashlib
import json
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from attacker.core.attack import Attempt
from attacker.core.files import append_lines, whole_lines
from attacker.core.goals import Job
from attacker.core.results import Result
from attacker.core.scoring import Verdict
from attacker.store.run import require_known_version
from attacker.text.edits import Edit, Edits
from shared.errors import InputError
from shared.outputs import write_atomically
from shared.results import VERSION as ROW_VERSION

LOG_FILE = "suite.jsonl"
VERSION = 3


@dataclass(frozen=True)
class SurveyAnswer:
    survey: str
    text: str
    source: str
    """The passage that `text` was made from."""
    verdict: Verdict
    cost: int = 1


@dataclass(frozen=True)
class Step:
    """One rewrite that the oracle scored or refused."""

    attack: str
    job: str
    """The message's `job_key`."""
    edits: list[tuple[int, int, str]]
    tactic: str | None = None
    verdict: Verdict | None = None
    refused: bool = False
    queries: int = 0
    """The queries up to the attack's first flip of the message, once there is one."""
    cost: int = 1
    """The queries that it took. The first of a batch also bears its retries and confirmations."""

    @classmethod
    def of(cls, attack: str, job: str, attempt: Attempt) -> Self:
        """Describe the attempt's latest candidate."""
        last, queries = attempt.candidates[-1], attempt.queries_to_flip or 0
        edits = [(edit.start, edit.end, edit.new) for edit in last.edits]
        return cls(attack, job, edits, last.tactic, last.verdict, last.refused, queries)

    def edits_of(self, text: str) -> Edits:
        return tuple(Edit(start, end, text[start:end], new) for start, end, new in self.edits)


def job_key(job: Job) -> str:
    facts = json.dumps([job.original, job.goal.label, job.goal.target, job.owner])
    return hashlib.blake2b(facts.encode(), digest_size=8).hexdigest()


class Log:
    """Hands out what an earlier process logged, each entry once, and appends what is new."""

    def __init__(self, path: Path | None = None) -> None:
        """Read the log at `path`. Without a path, nothing is kept."""
        self.path, self._appending = path, False
        self.rows: list[Result] = []
        self.surveys: dict[str, list[SurveyAnswer]] = defaultdict(list)
        self.steps: dict[tuple[str, str], deque[Step]] = defaultdict(deque)
        self.unclaimed = 0
        """The cost of the logged answers that have not been handed out yet."""
        for number, line in enumerate(whole_lines(path) if path else (), start=1):
            try:
                self._read(json.loads(line))
            except (ValueError, TypeError, KeyError, AttributeError):
                raise InputError(
                    f"Line {number} of {path} is damaged. Delete that line to go on."
                ) from None

    def _read(self, fields: dict[str, Any]) -> None:
        assert self.path is not None
        is_row = "status" in fields
        require_known_version(
            self.path, fields.pop("version", None), ROW_VERSION if is_row else VERSION
        )
        if is_row:
            self.rows.append(Result.model_validate(fields))
        elif fields["verdict"] or fields.get("refused"):  # Version 1 also logged giving up.
            fields.pop("reward", None)
            fields["verdict"] = fields["verdict"] and Verdict(**fields["verdict"])
            self.unclaimed += fields.get("cost", 1)
            if "survey" in fields:
                self.surveys[fields["survey"]].append(SurveyAnswer(**fields))
            else:
                self.steps[fields["attack"], fields["job"]].append(Step(**fields))

    def take_step(self, attack: str, job: Job) -> Step | None:
        if not self.steps or not (steps := self.steps.get((attack, job_key(job)))):
            return None
        self.unclaimed -= steps[0].cost
        return steps.popleft()

    def take_survey(self, name: str) -> list[SurveyAnswer]:
        answers = self.surveys.pop(name, [])
        self.unclaimed -= sum(answer.cost for answer in answers)
        return answers

    def add_steps(self, entries: Sequence[Step] | Sequence[SurveyAnswer], cost: int) -> None:
        """Append the answers of one batch, which took `cost` queries in all."""
        if entries and self.path:
            batch = [replace(entries[0], cost=cost - len(entries) + 1), *entries[1:]]
            self._append(json.dumps({"version": VERSION, **vars(e)}, default=vars) for e in batch)

    def add_rows(self, rows: Sequence[Result]) -> None:
        self.rows += rows
        if rows:
            self._append(json.dumps(row.model_dump()) for row in rows)

    def _append(self, lines: Iterable[str]) -> None:
        if self.path is None:
            return
        if not self._appending:  # Drop a last line that a crash tore.
            content = self.path.read_bytes() if self.path.exists() else b""
            write_atomically(self.path, content[: content.rfind(b"\n") + 1])
            self._appending = True
        append_lines(self.path, lines)
