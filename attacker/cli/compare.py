"""`dancin compare`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from attacker.api import reports
from attacker.cli.display import end_with, say
from attacker.cli.options import OverwriteOption
from shared.terminal import printable


def compare(
    run_a: Annotated[Path, typer.Argument(metavar="RUN_A", help="The earlier scan or audit.")],
    run_b: Annotated[Path, typer.Argument(metavar="RUN_B", help="The later one.")],
    no_worse: Annotated[
        bool,
        typer.Option(
            "--no-worse",
            help="Exit with 1 if RUN_B is worse beyond chance, and with 5 if that can't be told.",
        ),
    ] = False,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE.md", help="Also write it for a pull request.")
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Set two runs side by side, paired where they tested the same messages."""
    comparison = reports.compare(run_a, run_b, no_worse, markdown, overwrite)
    table = Table("", box=None, pad_edge=False, padding=(0, 2, 1, 0))
    for heading in (*map(printable, comparison.names), "Change"):
        table.add_column(heading, overflow="fold")
    for row in comparison.rows:
        cells = (cell.replace(" (", "\n(").replace("; ", ";\n") for cell in row.cells)
        table.add_row(printable(row.name), *cells)
    table.add_row("Queries", *(f"{queries:,}" for queries in comparison.queries))
    Console(markup=False, highlight=False, emoji=False).print(table)
    say(comparison.sentence, *reports.check_lines(comparison.checks))
    end_with(comparison.gate)
