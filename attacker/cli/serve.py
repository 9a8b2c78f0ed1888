"""`dancin serve`."""

from functools import partial
from typing import Annotated

from typer import Option

from attacker import api
from attacker.cli.options import (
    ColumnOptions,
    DeviceOption,
    LabelOptions,
    LimitOptions,
    RunOption,
    TrainOptions,
    with_groups,
)
from attacker.cli.oracle_options import with_oracle_options
from attacker.engine.training import Hooks, Progress
from attacker.oracle.settings import OracleSettings
from attacker.store.run import Run
from shared.errors import InputError


@with_oracle_options
@with_groups
def serve(
    oracle: OracleSettings,
    run: RunOption,
    columns: ColumnOptions,
    labels: LabelOptions,
    training: TrainOptions,
    limits: LimitOptions,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8001,
    budget: Annotated[int | None, Option(min=0, help="Queries for all that it serves.")] = None,
    api_key: Annotated[str | None, Option(help="The key that callers have to send.")] = None,
    queue_size: Annotated[int, Option(min=1, help="Messages that may wait at a time.")] = 256,
    data: Annotated[str | None, Option(help="Train on these messages first.")] = None,
    train_budget: Annotated[int | None, Option(min=0, help="Queries for that training.")] = None,
    device: DeviceOption = "auto",
) -> None:
    """Serve POST /attack and a page to try it on. With --train-budget, train or resume first."""
    from attacker.service.serving import ServeSettings, run_service
    from shared.web import listen

    if train_budget is not None and data is None:
        raise InputError("--train-budget needs --data: the messages to train on.")

    def train(progress: Progress) -> None:
        assert data is not None and train_budget is not None
        progress("Reading the messages", 0, 0)
        # Once the run is trained, other limits apply to serving and leave the run as it is.
        api.train(
            oracle,
            columns.read(data),
            run,
            train_budget,
            settings=training.changes(labels, LimitOptions() if Run.find_trained(run) else limits),
            corpus=training.read_corpus(columns),
            parent=training.parent,
            device=device,
            hooks=Hooks(progress),
        )

    with listen(host, port) as listener:
        run_service(
            listener,
            ServeSettings(oracle, budget, api_key, queue_size, labels.label, labels.target_label),
            partial(api.load, run, device=device, limits=limits.changes()),
            None if train_budget is None else train,
        )
