"""`dancin serve`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from attacker.api import training as api
from attacker.api.inputs import gets_mail
from attacker.api.rewriting import load
from attacker.cli.options import (
    ColumnOptions,
    DeviceOption,
    LabelOptions,
    LimitOptions,
    TrainOptions,
    with_groups,
)
from attacker.cli.oracle_options import with_oracle_options
from attacker.core.generator import Progress
from attacker.oracle.settings import OracleSettings
from attacker.service.state import MAX_SECONDS, ServeSettings, open_service
from attacker.store.run import Run
from shared.errors import InputError
from shared.service_options import AllowHost


@with_oracle_options
@with_groups
def serve(
    oracle: OracleSettings,
    columns: ColumnOptions,
    labels: LabelOptions,
    training: TrainOptions,
    limits: LimitOptions,
    run: Annotated[
        Path | None,
        Option(metavar="DIR", help="Holds the generator, if any, and the count of queries."),
    ] = None,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8001,
    allow_host: AllowHost = None,
    budget: Annotated[int | None, Option(min=0, help="Queries for all that it serves.")] = None,
    api_key: Annotated[str | None, Option(help="The key that callers have to send.")] = None,
    queue_size: Annotated[int, Option(min=1, help="Messages that may wait at a time.")] = 256,
    max_seconds: Annotated[
        float, Option(help="The time for a message whose request sets none, waiting included.")
    ] = MAX_SECONDS,
    data: Annotated[
        str | None, Option(help="Messages to train on, and for padding and stuffing to draw on.")
    ] = None,
    train_budget: Annotated[
        int | None, Option(min=0, help="Train or resume the generator, up to this many queries.")
    ] = None,
    dilute: Annotated[
        bool | None, Option(help="Whether a message keeps its class beside honest text.")
    ] = None,
    device: DeviceOption = "auto",
) -> None:
    """Serve POST /attack and a page to try it on. Only the generator needs a trained run."""
    from attacker.service.schemas import MOST_SECONDS
    from attacker.service.serving import run_service
    from shared.web import check_access, host_names, listen

    if train_budget is not None and data is None:
        raise InputError("--train-budget needs --data: the messages to train on.")
    if train_budget is not None and run is None:
        raise InputError("--train-budget needs --run: the folder to train in.")
    if not 0 < max_seconds <= MOST_SECONDS:
        raise InputError(f"--max-seconds has to be above 0 and at most {MOST_SECONDS}.")

    def train(progress: Progress) -> None:
        assert run is not None and train_budget is not None
        # Once the run is trained, other limits apply to serving and leave the run as it is.
        api.train(
            oracle,
            messages,
            run,
            train_budget,
            settings=training.changes(labels, LimitOptions() if Run.find_trained(run) else limits),
            corpus=training.read_corpus(columns),
            parent=training.parent,
            device=device,
            hooks=api.Hooks(progress),
        )

    settings = ServeSettings(
        budget=budget,
        queue_size=queue_size,
        max_seconds=max_seconds,
        **labels.changes(),
        limits=limits.changes(),
        dilute=dilute,
    )
    names = host_names(host, allow_host)
    with listen(host, port) as listener:
        check_access(listener, api_key)
        messages = [] if data is None else columns.read(data, raw_mail=gets_mail(oracle))
        generator = None
        if run is not None and (train_budget is not None or Run.find_trained(run)):
            generator = partial(
                load, run, device=device, limits=limits.changes(), writer=training.writer_settings()
            )
        with open_service(oracle, run, settings, messages) as service:
            first = None if train_budget is None else train
            run_service(listener, service, api_key, generator, first, names)
