"""`dancin ledger`: every query that a run has sent, as JSON Lines or CSV."""

from pathlib import Path
from typing import Annotated

import typer

from attacker.api.oracles import export_ledger
from attacker.cli.options import OverwriteOption, RunOption


def ledger(
    run: RunOption,
    out: Annotated[
        Path | None, typer.Option(help="A .csv or .jsonl file. Default: JSON Lines on stdout.")
    ] = None,
    account: Annotated[str | None, typer.Option(help="Only this account's queries.")] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Export the run's log of queries."""
    for name, queries in export_ledger(run, out, account, overwrite).items():
        typer.echo(f"{name}: {queries:,} queries", err=True)
