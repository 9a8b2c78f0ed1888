"""`dancin sweep`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table

from attacker.api.inputs import gets_mail
from attacker.api.reports import percent
from attacker.cli.display import progress_bar
from attacker.cli.options import ColumnOptions, DataOption, DeviceOption, TrainOptions, with_groups
from attacker.cli.oracle_options import with_oracle_options
from attacker.core.errors import BudgetError
from attacker.oracle.settings import OracleSettings
from attacker.sweep.grid import read_grid
from shared.terminal import printable

if TYPE_CHECKING:
    from attacker.sweep.table import Row


@with_oracle_options
@with_groups
def sweep(
    oracle: OracleSettings,
    grid: Annotated[Path, typer.Argument(metavar="GRID.toml", help="The settings and seeds.")],
    data: DataOption,
    run: Annotated[Path, typer.Option(metavar="DIR", help="The sweep's folder.")],
    budget: Annotated[int, typer.Option(min=0, help="Queries for all cells, testing included.")],
    columns: ColumnOptions,
    held_out: Annotated[
        str | None,
        typer.Option(metavar="DATA", help="The messages to test on. Default: a fifth of --data."),
    ] = None,
    corpus: Annotated[
        str | None, typer.Option(metavar="DATA", help="Unlabelled text from the same domain.")
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Local processes. Default: one a core, at most 4.")
    ] = None,
    dask: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    device: DeviceOption = "auto",
) -> None:
    """Train and test a grid of settings and seeds. Repeat the command to resume it."""
    from attacker.sweep.running import run_sweep

    with progress_bar() as progress:
        rows = run_sweep(
            read_grid(grid),
            oracle,
            columns.read(data, raw_mail=gets_mail(oracle)),
            run,
            budget,
            held_out=None
            if held_out is None
            else columns.read_held_out(held_out, raw_mail=gets_mail(oracle)),
            corpus=[message.text for message in TrainOptions(corpus).read_corpus(columns)],
            jobs=jobs,
            dask=dask,
            device=device,
            progress=progress,
        )
    Console(markup=False, highlight=False, emoji=False).print(_table(rows))
    typer.echo(f"table.csv and plot.png are in {printable(str(run))}")
    results = (result for row in rows for each in row.outcomes for result in each.results)
    if any(result.status == "budget_exhausted" for result in results):
        raise BudgetError("The budget ended before every held-out message had its turn.")


def _table(rows: Sequence["Row"]) -> Table:
    headers = ("Settings", "Flipped", "Range of seeds", "Training queries", "Failures")
    table = Table(*(Column(header, overflow="fold") for header in headers), box=box.SIMPLE_HEAD)
    for row in rows:
        figures, rates = row.figures(), row.flip_rates
        table.add_row(
            printable(row.name),
            f"{percent(figures['flip_rate'])} of {figures['tested']:,}" if rates else "not tested",
            f"{percent(min(rates))} to {percent(max(rates))}" if rates[1:] else "",
            f"{figures['training_queries']:,.0f}",
            figures["failures"],
        )
    return table
