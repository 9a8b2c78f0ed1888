"""`dancin probe`: spend a few queries, and say what the oracle is like."""

import json
import shlex
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from attacker.cli.options import ColumnOptions, with_groups
from attacker.cli.oracle_options import as_arguments, with_oracle_options
from attacker.oracle.client import open_oracle
from attacker.oracle.detect import detect
from attacker.oracle.probe import Diagnosis, require_usable
from attacker.oracle.probe import probe as probe_oracle
from attacker.oracle.settings import OracleSettings
from shared.terminal import printable

ACCOUNT = "probe"


@with_oracle_options
@with_groups
def probe(
    oracle: OracleSettings,
    columns: ColumnOptions,
    data: Annotated[
        str | None, typer.Option(help="Labelled messages, to check the classes' names against.")
    ] = None,
    budget: Annotated[int, typer.Option(min=1, help="The most queries to spend.")] = 30,
    as_json: Annotated[bool, typer.Option("--json", help="Print the diagnosis as JSON.")] = False,
) -> None:
    """Spend a few queries to find the oracle's format, classes and quirks."""
    messages = columns.read(data) if data else []
    with TemporaryDirectory() as folder:
        ledger = Path(folder, "ledger.sqlite")
        settings = detect(oracle, ledger, ACCOUNT, budget)
        with open_oracle(settings, ledger, ACCOUNT, budget) as scorer:
            diagnosis = probe_oracle(scorer, messages, share=1.0)
            diagnosis = diagnosis.model_copy(update={"queries": scorer.spent})
    options = shlex.join(as_arguments(settings))
    if as_json:
        typer.echo(json.dumps({"version": 1, **diagnosis.model_dump(), "options": options}))
    else:
        for name, value in _rows(diagnosis, options):
            typer.echo(f"{name + ':':<10}{printable(value)}")
    require_usable(diagnosis)


def _rows(diagnosis: Diagnosis, options: str) -> list[tuple[str, str]]:
    quirks = {
        f"rounded to {diagnosis.decimals} decimals": diagnosis.decimals is not None,
        "saturated": diagnosis.saturated,
        "constant": diagnosis.constant,
        "unstable": diagnosis.unstable,
    }
    more = "" if diagnosis.complete else " (there may be more)"
    rows = [
        ("Format", diagnosis.format),
        ("Classes", ", ".join(diagnosis.classes) + more),
        ("Answers", diagnosis.answers),
        ("Quirks", ", ".join(quirk for quirk, found in quirks.items() if found) or "none found"),
    ]
    if diagnosis.latency is not None:
        rows.append(("Latency", f"{diagnosis.latency * 1000:,.0f} ms for one text"))
    if diagnosis.labelled:
        rows.append(("Labels", f"agrees with {diagnosis.correct} of {diagnosis.labelled} messages"))
    rows += [("Queries", str(diagnosis.queries)), ("Options", options)]
    rows += [("Note", note) for note in diagnosis.notes]
    if diagnosis.overridden:
        rows += [("Ignored", problem) for problem in diagnosis.problems]
    return rows
