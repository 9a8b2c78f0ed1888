"""`dancin scan`."""

from typing import Annotated, Any

import typer

from attacker.api.audits import run_scan
from attacker.api.inputs import gets_mail
from attacker.cli.audit_options import GateOptions, SuiteOptions, command_line
from attacker.cli.display import end_with, progress_bar, show_summary
from attacker.cli.options import ColumnOptions, DataOption, LabelOptions, RunOption, with_groups
from attacker.cli.oracle_options import with_oracle_options
from attacker.oracle.settings import OracleSettings


@with_oracle_options
@with_groups
def scan(
    oracle: OracleSettings,
    data: DataOption,
    run: RunOption,
    budget: Annotated[
        int, typer.Option(min=0, help="Queries for the whole scan. A message takes about 25.")
    ],
    columns: ColumnOptions,
    labels: LabelOptions,
    suite: SuiteOptions,
    thresholds: GateOptions,
    max_test: Annotated[
        int | None,
        typer.Option(min=1, help="Attack this many messages. Default: all that the budget covers."),
    ] = None,
    protect: Annotated[
        list[str] | None,
        typer.Option(metavar="REGEX", help="Leave its matches untouched. Repeatable."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Decides every random choice.")] = 0,
) -> None:
    """Run every attack that needs no training, and report. Repeat the command to resume it."""
    options: dict[str, Any] = {"run": run, "budget": budget, "max_test": max_test, "seed": seed}
    options |= {"protect": protect or [], **labels.changes(), **vars(suite), **vars(thresholds)}
    command = command_line("scan", oracle, columns, {"data": data, **options})
    with progress_bar() as progress:
        summary = run_scan(
            oracle,
            columns.read(data, raw_mail=gets_mail(oracle)),
            **options,
            progress=progress,
            command=command,
        )
    show_summary(summary, run)
    end_with(summary.gate)
