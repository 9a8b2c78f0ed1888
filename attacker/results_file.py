"""A results file that grows as messages are attacked, and that an interrupted attack resumes."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from attacker.results import Result
from attacker.run import require_known_version
from attacker.search import Job
from attacker.storage import append_lines, whole_lines, write_lines
from shared.errors import InputError


class ResultsFile:
    """One row for each job so far, in the jobs' order."""

    def __init__(self, path: Path, jobs: Sequence[Job]) -> None:
        self.path = path
        self.rows = read_results(path)
        if len(self.rows) > len(jobs) or not all(map(_belongs, self.rows, jobs)):
            raise InputError(f"{path} holds results for other messages. Choose another file.")
        while self.rows and self.rows[-1].status == "budget_exhausted":
            self.rows.pop()
        write_lines(path, _lines(self.rows))

    def store(self, results: Mapping[int, Result]) -> None:
        """Replace rows, or add the next ones, by position."""
        stored = len(self.rows)
        for position, result in sorted(results.items()):
            self.rows[position : position + 1] = [result]
        if min(results) < stored:
            write_lines(self.path, _lines(self.rows))
        else:
            append_lines(self.path, _lines(self.rows[stored:]))


def read_results(path: Path) -> list[Result]:
    """The rows of a file that dancin wrote, without a last line that a crash tore."""
    rows = []
    for number, line in enumerate(whole_lines(path), start=1):
        try:
            row = json.loads(line)
            require_known_version(path, row.get("version") if isinstance(row, dict) else None)
            rows.append(Result.model_validate(row))
        except ValueError:
            raise InputError(f"Line {number} of {path} is not a result.") from None
    return rows


def _belongs(row: Result, job: Job) -> bool:
    return (row.original, row.label, row.target_label) == (
        job.text,
        job.goal.label,
        job.goal.target,
    )


def _lines(rows: Iterable[Result]) -> Iterable[str]:
    """In ASCII, so that no reader takes a character such as U+2028 for the end of a line."""
    return (json.dumps(row.model_dump()) for row in rows)
