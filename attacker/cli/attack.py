"""`dancin attack`."""

from pathlib import Path
from typing import Annotated

import typer

from attacker.api.inputs import gets_mail
from attacker.api.rewriting import load
from attacker.cli.display import describe_results, progress_bar
from attacker.cli.options import (
    ColumnOptions,
    DataOption,
    DeviceOption,
    LabelOptions,
    LimitOptions,
    MaxQueriesOption,
    RunOption,
    WriterOptions,
    with_groups,
)
from attacker.cli.oracle_options import with_oracle_options
from attacker.core.errors import BudgetError
from attacker.oracle.settings import OracleSettings
from shared.terminal import printable


@with_oracle_options
@with_groups
def attack(
    oracle: OracleSettings | None,
    data: DataOption,
    run: RunOption,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The results, as JSON Lines.")],
    columns: ColumnOptions,
    labels: LabelOptions,
    limits: LimitOptions,
    chat: WriterOptions,
    max_queries: MaxQueriesOption = 10,
    budget: Annotated[int | None, typer.Option(min=0, help="Queries for this --out.")] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Start --out afresh, with a new budget.")
    ] = False,
    device: DeviceOption = "auto",
) -> None:
    """Rewrite messages with a trained generator. Repeat the command to resume it."""
    rewriter = load(run, device=device, limits=limits.changes(), writer=chat.writer_settings())
    with progress_bar() as progress:
        results = rewriter.attack(
            columns.read(data, raw_mail=gets_mail(oracle)),
            oracle,
            max_queries=max_queries,
            budget=budget,
            out=out,
            overwrite=overwrite,
            progress=progress,
            **labels.changes(),
        )
    typer.echo(f"{describe_results(results)}\nThe results are in {printable(str(out))}")
    if unfinished := [result for result in results if result.status == "budget_exhausted"]:
        raise BudgetError(
            f"{len(unfinished):,} messages did not have their turn: "
            f"{unfinished[-1].detail or 'the budget has ended'}. "
            "Raise the budget and repeat the command to go on."
        )
