"""Results files: reading one, and one that grows during an attack and lets it resume."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from pydantic import ValidationError

from attacker.engine.search import Job
from attacker.results import Result
from attacker.settings import describe_invalid
from attacker.store.files import append_lines, whole_lines, write_lines
from attacker.store.run import require_known_version
from shared.errors import InputError

RESULTS_FILE = "results.jsonl"
"""Its name in the run of an audit."""


class ResultsFile:
    """One row for each job so far, in the jobs' order."""

    def __init__(self, path: Path, jobs: Sequence[Job]) -> None:
        self.path = path
        self.rows = _parse(path, whole_lines(path), assumed_version=None)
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
    """From a results file, which a user may have filtered or written, or the run of an audit."""
    path = source / RESULTS_FILE if source.is_dir() else source
    content = path.read_bytes()
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not a results file: it is not UTF-8 text.") from None
    if not (results := _parse(path, text.split("\n"), assumed_version=1)):
        raise InputError(f"{path} holds no results.")
    return results


def write_results(path: Path, rows: Iterable[Result]) -> None:
    write_lines(path, _lines(rows))


def _parse(path: Path, lines: Iterable[str | bytes], assumed_version: int | None) -> list[Result]:
    """Without an `assumed_version`, a row that states none is refused."""
    results = []
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            row = json.loads(line)
            stated = row if isinstance(row, dict) else {}
            require_known_version(path, stated.get("version", assumed_version))
            results.append(Result.model_validate(row))
        except (ValueError, RecursionError) as error:
            cause = describe_invalid(error) if isinstance(error, ValidationError) else "bad JSON"
            raise InputError(f"Line {number} of {path} is not a result ({cause}).") from None
    return results


def _belongs(row: Result, job: Job) -> bool:
    return (row.original, row.label, row.target_label) == (
        job.text,
        job.goal.label,
        job.goal.target,
    )


def _lines(rows: Iterable[Result]) -> Iterable[str]:
    """In ASCII, so that no reader takes a character such as U+2028 for the end of a line."""
    return (json.dumps(row.model_dump()) for row in rows)
