"""The suite's answers on disk, from which an interrupted run goes on without asking again.

The ledger's cache would not do, since a cached answer never confirms a flip.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from attacker.core.files import append_lines, whole_lines
from attacker.core.generator import Candidate
from attacker.core.goals import Job
from attacker.core.scoring import Verdict
from attacker.store.run import require_known_version
from attacker.text.edits import Edit, Edits
from shared.errors import InputError
from shared.outputs import write_atomically

LOG_FILE = "suite.jsonl"
VERSION = 2
"""Version 2 added refused rewrites."""


@dataclass(frozen=True)
class SurveyAnswer:
    survey: str
    text: str
    source: str
    verdict: Verdict


@dataclass(frozen=True)
class Step:
    """One rewrite that was scored or refused. Otherwise, the attack gave the message up."""

    attack: str
    job: str
    """See `job_key`."""
    edits: list[tuple[int, int, str]]
    tactic: str | None = None
    verdict: Verdict | None = None
    reward: float | None = None
    queries: int = 0
    """Those up to the attack's first flip of the message, once there is one."""
    refused: bool = False

    @classmethod
    def of(cls, attack: str, job: str, candidate: Candidate, reward: float, queries: int) -> "Step":
        edits = [(edit.start, edit.end, edit.new) for edit in candidate.edits]
        verdict, refused = candidate.verdict, candidate.refused
        return cls(attack, job, edits, candidate.tactic, verdict, reward, queries, refused)

    def edits_of(self, text: str) -> Edits:
        return tuple(Edit(start, end, text[start:end], new) for start, end, new in self.edits)


def job_key(job: Job) -> str:
    facts = json.dumps([job.original, job.goal.label, job.goal.target, job.owner])
    return hashlib.blake2b(facts.encode(), digest_size=8).hexdigest()


class SuiteLog:
    def __init__(self, folder: Path) -> None:
        self.path = folder / LOG_FILE

    def read(self) -> Iterator[SurveyAnswer | Step]:
        for number, line in enumerate(whole_lines(self.path), start=1):
            try:
                fields: dict[str, Any] = json.loads(line)
                require_known_version(self.path, fields.pop("version", None), VERSION)
                fields["verdict"] = fields["verdict"] and Verdict(**fields["verdict"])
                yield SurveyAnswer(**fields) if "survey" in fields else Step(**fields)
            except (ValueError, TypeError, KeyError, AttributeError):
                raise InputError(
                    f"Line {number} of {self.path} is damaged. Delete that line to go on."
                ) from None

    def prepare(self) -> None:
        """Make the folder, and drop a last line that a crash tore."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if self.path.exists() and not (content := self.path.read_bytes()).endswith(b"\n"):
            write_atomically(self.path, content[: content.rfind(b"\n") + 1])

    def append(self, entries: Iterable[SurveyAnswer | Step]) -> None:
        lines = [json.dumps({"version": VERSION, **vars(e)}, default=vars) for e in entries]
        if lines:
            append_lines(self.path, lines)
