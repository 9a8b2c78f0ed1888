"""Look at an oracle before attacking it, and at the queries that it was sent."""

import csv
import io
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TextIO

from attacker.api.inputs import OracleLike, oracle_settings
from attacker.audit.report.spreadsheet import as_text
from attacker.oracle.client import open_oracle
from attacker.oracle.connection import Exchange as Exchange
from attacker.oracle.detect import detect
from attacker.oracle.ledger import Entry, Ledger
from attacker.oracle.probe import Diagnosis as Diagnosis
from attacker.oracle.probe import probe
from attacker.oracle.probe import require_usable as require_usable
from attacker.oracle.process import serving_model
from attacker.oracle.secrets import public_name
from attacker.oracle.settings import OracleSettings
from attacker.store.run import Run
from shared.errors import InputError
from shared.messages import Message
from shared.outputs import OutputKind, claim_output, replacing

PROBE_ACCOUNT = "probe"
EXPORT_VERSION = 1
COLUMNS = (
    *("version", "id", "account", "owner", "url", "sent", "seconds"),
    *("status", "text", "label", "scores", "error"),
)


@dataclass(frozen=True)
class Probed:
    settings: OracleSettings
    """With the format and the kind of score that worked."""
    diagnosis: Diagnosis
    example: Exchange | None


def serving(oracle: OracleLike) -> AbstractContextManager[OracleSettings]:
    """The oracle's settings. A `model` is started once, for all that is done with them inside."""
    return serving_model(oracle_settings(oracle))


def probe_oracle(oracle: OracleLike, messages: Sequence[Message], budget: int) -> Probed:
    """Find the oracle's format, classes and quirks, with at most `budget` queries."""
    with serving(oracle) as given, TemporaryDirectory() as folder:
        ledger = Path(folder, "ledger.sqlite")
        settings = detect(given, ledger, PROBE_ACCOUNT, budget)
        with open_oracle(settings, ledger, PROBE_ACCOUNT, budget) as scorer:
            diagnosis = probe(scorer, messages, share=1.0)
            diagnosis = diagnosis.model_copy(update={"queries": scorer.spent})
            return Probed(settings, diagnosis, scorer.connection.example)


def export_ledger(
    run: Path, out: Path | None, account: str | None, overwrite: bool = False
) -> dict[str, int]:
    """Write a run's queries to a file, or to stdout. Returns what each account has spent."""
    path = Run.open(run).ledger_path
    if not path.exists():
        raise InputError(f"The run in {run} has sent no queries.")
    if out and out.suffix.lower() not in (".csv", ".jsonl"):
        raise InputError(f"--out must end in .csv or .jsonl, and is {out}.")
    if out:
        claim_output(out, OutputKind("an export of a ledger", _is_export), [path], overwrite)
    with Ledger(path) as book:
        spent = book.accounts()
        if account is not None and account not in spent:
            raise InputError(f"There is no account {account!r}. The run has: {', '.join(spent)}.")
        with _create(out) if out else nullcontext(sys.stdout) as file:
            write = _write_csv if out and out.suffix.lower() == ".csv" else _write_lines
            write(file, map(_row, book.entries(account)))
    return spent


@contextmanager
def _create(path: Path) -> Iterator[TextIO]:
    with replacing(path) as file:
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        yield text
        text.detach()


def _is_export(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", newline="") as file:
        first = file.readline()
    return tuple(json.loads(first if first.startswith("{") else f"[{first}]")) == COLUMNS


def _row(entry: Entry) -> dict[str, Any]:
    verdict = entry.verdict
    values = vars(entry) | {
        "version": EXPORT_VERSION,
        "url": public_name(entry.url),  # Earlier releases stored it with its whole path.
        "sent": datetime.fromtimestamp(entry.sent, UTC).isoformat(timespec="milliseconds"),
        "status": "answered" if verdict else "failed" if entry.error else "unanswered",
        "label": verdict and verdict.label,
        "scores": verdict and verdict.scores,
    }
    return {column: values[column] for column in COLUMNS}


def _write_lines(file: TextIO, rows: Iterable[dict[str, Any]]) -> None:
    """Escaped to ASCII, so that every text is exact and none can drive a terminal."""
    file.writelines(json.dumps(row) + "\n" for row in rows)


def _write_csv(file: TextIO, rows: Iterable[dict[str, Any]]) -> None:
    file.write("\ufeff")  # tells Excel that this is UTF-8
    writer = csv.writer(file, quoting=csv.QUOTE_ALL)
    writer.writerow(COLUMNS)
    for row in rows:
        cells = (row | {"scores": row["scores"] and json.dumps(row["scores"])}).values()
        writer.writerow([as_text(cell) if isinstance(cell, str) else cell for cell in cells])
