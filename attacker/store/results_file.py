"""Read and write files of results, which hold one JSON object a line."""

import json
from collections.abc import Iterable
from pathlib import Path

from attacker.core.files import write_lines
from attacker.core.results import Result
from shared.results import read_rows

RESULTS_FILE = "results.jsonl"
"""The generator's rows, in the run of an audit."""
ATTACKS_FILE = "attacks.jsonl"
"""Every attack's rows, in the run of an audit or a scan."""


def read_results(source: Path) -> list[Result]:
    """Read a results file, or a run's: the generator's rows of an audit, or all of a scan."""
    if source.is_dir():
        scanned = (source / ATTACKS_FILE).exists() and not (source / RESULTS_FILE).exists()
        source /= ATTACKS_FILE if scanned else RESULTS_FILE
    return [*read_rows(source, Result).values()]


def write_results(path: Path, rows: Iterable[Result]) -> None:
    """Write ASCII, so that no reader takes a character such as U+2028 for the end of a line."""
    write_lines(path, (json.dumps(row.model_dump()) for row in rows))
