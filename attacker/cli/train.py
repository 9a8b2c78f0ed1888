"""`dancin train`."""

from typing import Annotated

import typer

from attacker.api import training as api
from attacker.api.inputs import gets_mail
from attacker.cli.display import progress_bar
from attacker.cli.options import (
    ColumnOptions,
    DataOption,
    DeviceOption,
    LabelOptions,
    LimitOptions,
    RunOption,
    TrainOptions,
    with_groups,
)
from attacker.cli.oracle_options import with_oracle_options
from attacker.engine.training import ACCOUNT
from attacker.oracle.settings import OracleSettings
from attacker.sweep.cells import spent_in
from shared.terminal import printable


@with_oracle_options
@with_groups
def train(
    oracle: OracleSettings,
    data: DataOption,
    run: RunOption,
    budget: Annotated[int, typer.Option(min=0, help="Queries for all of the run's training.")],
    columns: ColumnOptions,
    labels: LabelOptions,
    training: TrainOptions,
    limits: LimitOptions,
    device: DeviceOption = "auto",
) -> None:
    """Train a generator against the oracle. Repeat the command to resume it."""
    with progress_bar() as progress:
        api.train(
            oracle,
            columns.read(data, raw_mail=gets_mail(oracle)),
            run,
            budget,
            settings=training.changes(labels, limits),
            corpus=training.read_corpus(columns),
            parent=training.parent,
            device=device,
            hooks=api.Hooks(progress),
        )
    spent = spent_in(run, ACCOUNT)
    typer.echo(f"Trained with {spent:,} of {budget:,} queries. The run is in {printable(str(run))}")
