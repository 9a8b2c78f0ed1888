"""`dancin probe`: spend a few queries, and say what the oracle is like."""

import json
import shlex
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from attacker.cli.options import Columns, with_groups
from attacker.cli.oracle_options import as_arguments, with_oracle_options
from attacker.oracle.client import open_oracle
from attacker.oracle.detect import detect
from attacker.oracle.probe import Findings, require_usable
from attacker.oracle.probe import probe as probe_oracle
from attacker.oracle.settings import OracleSettings
from shared.terminal import printable

ACCOUNT = "probe"


@with_oracle_options
@with_groups
def probe(
    oracle: OracleSettings,
    columns: Columns,
    data: Annotated[
        str | None, typer.Option(help="Labelled messages, to check the classes' names against.")
    ] = None,
    budget: Annotated[int, typer.Option(min=1, help="The most queries to spend.")] = 30,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
) -> None:
    """Spend a few queries to find the oracle's format, classes and quirks."""
    messages = columns.read(data) if data else []
    with TemporaryDirectory() as folder:
        ledger = Path(folder, "ledger.sqlite")
        settings = detect(oracle, ledger, ACCOUNT, budget)
        with open_oracle(settings, ledger, ACCOUNT, budget) as scorer:
            findings = probe_oracle(scorer, messages, share=1.0)
            findings = findings.model_copy(update={"queries": scorer.spent})
    options = shlex.join(as_arguments(settings))
    if as_json:
        typer.echo(json.dumps({"version": 1, **findings.model_dump(), "options": options}))
    else:
        for name, value in _rows(findings, options):
            typer.echo(f"{name + ':':<10}{printable(value)}")
    require_usable(findings)


def _rows(findings: Findings, options: str) -> list[tuple[str, str]]:
    quirks = {
        f"rounded to {findings.decimals} decimals": findings.decimals is not None,
        "saturated": findings.saturated,
        "constant": findings.constant,
        "unstable": findings.unstable,
    }
    more = "" if findings.complete else " (there may be more)"
    rows = [
        ("Format", findings.format),
        ("Classes", ", ".join(findings.classes) + more),
        ("Answers", findings.answers),
        ("Quirks", ", ".join(quirk for quirk, found in quirks.items() if found) or "none found"),
    ]
    if findings.latency is not None:
        rows.append(("Latency", f"{findings.latency * 1000:,.0f} ms for one text"))
    if findings.labelled:
        rows.append(("Labels", f"agrees with {findings.correct} of {findings.labelled} messages"))
    rows += [("Queries", str(findings.queries)), ("Options", options)]
    rows += [("Note", note) for note in findings.notes]
    if findings.overridden:
        rows += [("Ignored", problem) for problem in findings.problems]
    return rows
