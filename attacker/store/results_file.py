"""Results files: reading one, and one that grows during an attack and lets it resume."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from attacker.core.files import append_lines, whole_lines, write_lines
from attacker.core.goals import Job
from attacker.core.results import Result
from shared.errors import InputError
from shared.results import parse_rows, read_rows

RESULTS_FILE = "results.jsonl"
"""The generator's rows, in the run of an audit."""
ATTACKS_FILE = "attacks.jsonl"
"""Every attack's rows, in the run of an audit or a scan."""


class ResultsFile:
    """One row for each job so far, in the jobs' order."""

    def __init__(self, path: Path, jobs: Sequence[Job]) -> None:
        self.path = path
        self.rows = [*parse_rows(path, whole_lines(path), Result, assumed_version=None).values()]
        if len(self.rows) > len(jobs) or not all(map(_belongs, self.rows, jobs)):
            raise InputError(f"{path} holds results for other messages. Choose another file.")
        while self.rows and self.rows[-1].status == "budget_exhausted":
            self.rows.pop()
        write_results(path, self.rows)

    def store(self, results: Mapping[int, Result]) -> None:
        """Replace rows, or add the next ones, by position."""
        stored = len(self.rows)
        for position, result in sorted(results.items()):
            self.rows[position : position + 1] = [result]
        if min(results) < stored:
            write_results(self.path, self.rows)
        else:
            append_lines(self.path, _lines(self.rows[stored:]))


def read_results(source: Path) -> list[Result]:
    """From a results file, or from a run: an audit's generator, or a scan's attacks."""
    if source.is_dir():
        scanned = (source / ATTACKS_FILE).exists() and not (source / RESULTS_FILE).exists()
        source /= ATTACKS_FILE if scanned else RESULTS_FILE
    return [*read_rows(source, Result).values()]


def write_results(path: Path, rows: Iterable[Result]) -> None:
    write_lines(path, _lines(rows))


def _belongs(row: Result, job: Job) -> bool:
    return (row.original, row.label, row.target_label) == (
        job.original,
        job.goal.label,
        job.goal.target,
    )


def _lines(rows: Iterable[Result]) -> Iterable[str]:
    """In ASCII, so that no reader takes a character such as U+2028 for the end of a line."""
    return (json.dumps(row.model_dump()) for row in rows)
