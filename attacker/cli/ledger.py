"""`dancin ledger`: every query that a run has sent, as JSON Lines or CSV."""

import csv
import json
import sys
from collections.abc import Iterable
from contextlib import nullcontext
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, TextIO

import typer

from attacker.cli.options import RunOption
from attacker.oracle.ledger import VERSION, Entry, Ledger
from attacker.report.spreadsheet import as_text
from attacker.store.run import Run
from shared.errors import InputError

COLUMNS = (
    *("version", "id", "account", "owner", "url", "sent", "seconds"),
    *("status", "text", "label", "scores", "error"),
)


def ledger(
    run: RunOption,
    out: Annotated[
        Path | None, typer.Option(help="A .csv or .jsonl file. Default: JSON Lines on stdout.")
    ] = None,
    account: Annotated[str | None, typer.Option(help="Only this account's queries.")] = None,
) -> None:
    """Export the run's log of queries."""
    path = Run.open(run).ledger_path
    if not path.exists():
        raise InputError(f"The run in {run} has sent no queries.")
    if out and out.suffix.lower() not in (".csv", ".jsonl"):
        raise InputError(f"--out must end in .csv or .jsonl, and is {out}.")
    with Ledger(path) as book:
        spent = book.accounts()
        if account is not None and account not in spent:
            raise InputError(f"There is no account {account!r}. The run has: {', '.join(spent)}.")
        with _create(out) if out else nullcontext(sys.stdout) as file:
            write = _write_csv if out and out.suffix.lower() == ".csv" else _write_lines
            write(file, map(_row, book.entries(account)))
    for name, queries in spent.items():
        typer.echo(f"{name}: {queries:,} queries", err=True)


def _create(path: Path) -> TextIO:
    try:
        return path.open("x", encoding="utf-8", errors="backslashreplace", newline="")
    except FileExistsError:
        raise InputError(f"{path} exists. Remove it, or choose another --out.") from None


def _row(entry: Entry) -> dict[str, Any]:
    verdict = entry.verdict
    values = vars(entry) | {
        "version": VERSION,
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
