"""The commands that show what an oracle is like, and which queries a run has sent it."""

import csv
import io
import json
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TextIO

from typer import Option, echo

from attacker.cli.display import say
from attacker.cli.options import (
    Oracle,
    OverwriteOption,
    RunOption,
    data_option,
    oracle_arguments,
    served,
)
from attacker.oracle.secrets import public_name
from attacker.oracle.settings import OracleSettings
from shared.errors import InputError
from shared.messages import Message
from shared.options import Reading
from shared.outputs import OutputKind, claim_output, replacing

if TYPE_CHECKING:
    from attacker.oracle.connection import Exchange
    from attacker.oracle.ledger import Entry
    from attacker.oracle.probe import Diagnosis

_CHARACTERS_SHOWN = 200
_EXPORT_VERSION = 1
_COLUMNS = (
    *("version", "id", "account", "owner", "url", "sent", "seconds"),
    *("status", "text", "label", "scores", "error"),
)


def probe(
    reading: Reading,
    oracle: Oracle,
    data: Annotated[
        str | None, data_option("Labelled messages, to check the classes' names against.")
    ] = None,
    budget: Annotated[int, Option(min=1, help="The most queries to spend.")] = 30,
    as_json: Annotated[bool, Option("--json", help="Print the diagnosis as JSON.")] = False,
) -> None:
    """Spend a few queries to find the oracle's format, classes and quirks."""
    from attacker.oracle.probe import require_usable

    messages = reading.read(data, oracle.mail) if data else []
    settings, diagnosis, example = probe_oracle(oracle, messages, budget)
    options = shlex.join(oracle_arguments(settings, oracle.location))
    if as_json:
        more = {"options": options, "example": example and _example_as_json(example)}
        echo(json.dumps({"version": 1, **diagnosis.model_dump(), **more}))
    else:
        say(*(f"{name + ':':<10}{text}" for name, text in _findings(diagnosis, options, example)))
    require_usable(diagnosis)


class Probed(NamedTuple):
    settings: OracleSettings
    """These have the format and the kind of score that worked."""
    diagnosis: "Diagnosis"
    example: "Exchange | None"


def probe_oracle(oracle: OracleSettings, messages: Sequence[Message], budget: int) -> Probed:
    from attacker.oracle.client import open_oracle
    from attacker.oracle.detect import detect
    from attacker.oracle.probe import probe

    with served(oracle) as oracle, TemporaryDirectory() as folder:
        ledger = Path(folder, "ledger.sqlite")
        settings = detect(oracle, ledger, "probe", budget)
        with open_oracle(settings, ledger, "probe", budget) as scorer:
            diagnosis = probe(scorer, messages, share=1.0)
            diagnosis = diagnosis.model_copy(update={"queries": scorer.spent})
            return Probed(settings, diagnosis, scorer.connection.example)


def _example_as_json(example: "Exchange") -> dict[str, Any]:
    verdict = example.verdict
    read = {"label": verdict and verdict.label, "scores": verdict and verdict.scores}
    return {"text": example.text, "answer": example.answer, **read}


def _findings(
    diagnosis: "Diagnosis", options: str, example: "Exchange | None"
) -> Iterator[tuple[str, str]]:
    """Yield the heading and the text of each line that `probe` prints."""
    quirks = {
        f"rounded to {diagnosis.decimals} decimals": diagnosis.decimals is not None,
        "saturated": diagnosis.saturated,
        "constant": diagnosis.constant,
        "unstable": diagnosis.unstable,
    }
    more = "" if diagnosis.complete else " (there may be more)"
    yield "Format", diagnosis.format
    yield "Classes", ", ".join(diagnosis.classes) + more
    yield "Answers", diagnosis.answers
    yield "Quirks", ", ".join(quirk for quirk, found in quirks.items() if found) or "none found"
    if diagnosis.latency is not None:
        yield "Latency", f"{diagnosis.latency * 1000:,.0f} ms for one text"
    if diagnosis.labelled:
        yield "Labels", f"agrees with {diagnosis.correct} of {diagnosis.labelled} messages"
    yield "Queries", str(diagnosis.queries)
    yield "Options", options
    yield from (("Note", note) for note in diagnosis.notes)
    if diagnosis.overridden:
        yield from (("Ignored", problem) for problem in diagnosis.problems)
    if example is None:
        return
    yield "Text", example.text[:_CHARACTERS_SHOWN] + "..." * (len(example.text) > _CHARACTERS_SHOWN)
    yield "Answer", example.answer
    if verdict := example.verdict:
        labels = ", ".join(name for name in verdict.evidence if verdict.says(name))
        scores = ", ".join(f"{name} {score:.4g}" for name, score in verdict.scores.items())
    yield "Verdict", f"{labels} (scores: {scores})" if verdict else "no verdict"


def ledger(
    run: RunOption,
    out: Annotated[
        Path | None, Option(help="A .csv or .jsonl file. Default: JSON Lines on stdout.")
    ] = None,
    account: Annotated[str | None, Option(help="Only this account's queries.")] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Export the run's log of queries."""
    from attacker.oracle.ledger import Ledger
    from attacker.store.run import Run

    path = Run.open(run).ledger_path
    if not path.exists():
        raise InputError(f"The run in {run} has sent no queries.")
    if out and out.suffix.lower() not in (".csv", ".jsonl"):
        raise InputError(f"--out must end in .csv or .jsonl, and is {out}.")
    with Ledger(path) as book:
        spent, rows = book.accounts(), map(_row, book.entries(account))
        if account is not None and account not in spent:
            raise InputError(f"There is no account {account!r}. The run has: {', '.join(spent)}.")
        if out is None:
            _write_lines(sys.stdout, rows)
        else:
            claim_output(out, OutputKind("an export of a ledger", _is_export), [path], overwrite)
            with replacing(out) as file:
                text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
                (_write_csv if out.suffix.lower() == ".csv" else _write_lines)(text, rows)
                text.detach()
    for name, queries in spent.items():
        echo(f"{name}: {queries:,} queries", err=True)


def _is_export(path: Path) -> bool:
    with path.open(encoding="utf-8-sig", newline="") as file:
        first = file.readline()
    return tuple(json.loads(first if first.startswith("{") else f"[{first}]")) == _COLUMNS


def _row(entry: "Entry") -> dict[str, Any]:
    verdict = entry.verdict
    values = vars(entry) | {
        "version": _EXPORT_VERSION,
        "url": public_name(entry.url),  # Earlier releases stored it with its whole path.
        "sent": datetime.fromtimestamp(entry.sent, UTC).isoformat(timespec="milliseconds"),
        "status": "answered" if verdict else "failed" if entry.error else "unanswered",
        "label": verdict and verdict.label,
        "scores": verdict and verdict.scores,
    }
    return {column: values[column] for column in _COLUMNS}


def _write_lines(file: TextIO, rows: Iterable[dict[str, Any]]) -> None:
    """Escape to ASCII, so that every text is exact and none can drive a terminal."""
    file.writelines(json.dumps(row) + "\n" for row in rows)


def _write_csv(file: TextIO, rows: Iterable[dict[str, Any]]) -> None:
    from attacker.audit.report.spreadsheet import as_text

    file.write("\ufeff")  # This tells Excel that the file is UTF-8.
    writer = csv.writer(file, quoting=csv.QUOTE_ALL)
    writer.writerow(_COLUMNS)
    for row in rows:
        cells = (row | {"scores": row["scores"] and json.dumps(row["scores"])}).values()
        writer.writerow([as_text(cell) if isinstance(cell, str) else cell for cell in cells])
