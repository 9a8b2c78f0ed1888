"""The commands that train a generator, attack with it, serve it, or try a grid of its settings."""

from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import attacker
from attacker.cli.display import plain_console, progress_bar, say
from attacker.cli.options import (
    CORPUS,
    LABELS,
    LIMITS,
    WRITER,
    DataOption,
    DeviceOption,
    OptionalOracle,
    Oracle,
    RunOption,
    Training,
    TrainOptions,
    data_option,
    served,
)
from attacker.core.errors import BudgetError
from attacker.core.limits import Limits
from attacker.generators.settings import AttackSettings
from attacker.service.settings import ServeSettings
from shared.errors import InputError
from shared.options import LISTEN_FLAGS, Flags, Reading
from shared.terminal import printable


def train(
    run: RunOption,
    budget: Annotated[int, Option(min=0, help="The most queries for all of the run's training.")],
    data: DataOption,
    reading: Reading,
    training: Training,
    oracle: Oracle,
    device: DeviceOption = "auto",
) -> None:
    """Train a generator against the oracle. Repeat the command to resume it."""
    from attacker.engine.training import ACCOUNT
    from attacker.oracle.ledger import Ledger

    with served(oracle) as oracle, progress_bar() as progress:
        rewriter = attacker.train(
            oracle,
            reading.read(data, oracle.mail),
            run,
            budget,
            **training.for_training(reading),
            device=device,
            hooks=attacker.Hooks(progress),
        )
    with Ledger(rewriter.run.ledger_path) as ledger:
        say(f"Trained with {ledger.spent(ACCOUNT):,} of {budget:,} queries. The run is in {run}")


def attack(
    run: RunOption,
    out: Annotated[Path, Option(metavar="FILE", help="The results, as JSON Lines.")],
    data: DataOption,
    reading: Reading,
    settings: Annotated[AttackSettings, LABELS, Flags(...)],
    changes: Annotated[TrainOptions, LIMITS, WRITER],
    oracle: OptionalOracle,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Start --out afresh, with a new budget.")
    ] = False,
    device: DeviceOption = "auto",
) -> None:
    """Rewrite messages with a trained generator. Repeat the command to resume it."""
    from attacker.audit.rates import flip_rate

    rewriter = attacker.load(run, device=device, **changes.for_loading())
    messages = reading.read(data, oracle.mail if oracle else "text")
    with progress_bar() as progress:
        results = rewriter.attack(
            messages, oracle, out=out, overwrite=overwrite, progress=progress, **vars(settings)
        )
    counts = Counter(result.status for result in results)
    statuses = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
    say(f"{len(results):,} messages, {sum(row.queries for row in results):,} queries: {statuses}.")
    if rate := flip_rate(results):
        interval = f"95% interval {rate.low:.0%} to {rate.high:.0%}"
        say(f"Flip rate: {rate.value:.0%} of {rate.total:,} ({interval}).")
    say(f"The results are in {out}")
    if unfinished := [result for result in results if result.status == "budget_exhausted"]:
        raise BudgetError(
            f"{len(unfinished):,} messages did not have their turn: "
            f"{unfinished[-1].detail or 'the budget has ended'}. "
            "Raise the budget and repeat the command to go on."
        )


def serve(
    settings: Annotated[
        ServeSettings, LISTEN_FLAGS, Flags("budget", "queue_size", "max_seconds", "dilute")
    ],
    reading: Reading,
    training: Training,
    oracle: Oracle,
    run: Annotated[
        Path | None,
        Option(metavar="DIR", help="The folder of the generator, if any, and of the query count."),
    ] = None,
    data: Annotated[
        str | None, data_option("Messages to train on, and for padding and stuffing to draw on.")
    ] = None,
    train_budget: Annotated[
        int | None, Option(min=0, help="Train or resume the generator, up to this many queries.")
    ] = None,
    device: DeviceOption = "auto",
) -> None:
    """Serve POST /attack and a page to try it on. Only the generator needs a trained run."""
    from attacker.api import settings_for
    from attacker.service.serving import run_service
    from attacker.service.state import open_service
    from attacker.store.run import Run
    from shared.web import check_access, host_names, listen

    if train_budget is not None and data is None:
        raise InputError("--train-budget needs --data: the messages to train on.")
    if train_budget is not None and run is None:
        raise InputError("--train-budget needs --run: the folder to train in.")
    given = training.model_dump(include={"label", "target_label", "limits"}, exclude_unset=True)
    settings = settings.model_copy(update=given)
    names = host_names(settings.host, settings.allow_host)

    with served(oracle) as oracle, listen(settings.host, settings.port) as listener:
        check_access(listener, settings.api_key)
        messages = [] if data is None else reading.read(data, oracle.mail)
        trained, load, train_first = run and Run.find_trained(run), None, None
        if run and (trained or train_budget is not None):
            load = partial(attacker.load, run, device=device, **training.for_loading())
        if run and train_budget is not None:
            # Once the run is trained, new limits apply to serving and leave the run as it is.
            kept = training.model_copy(update={"limits": Limits()}) if trained else training
            # The service outlives a failure in training, so bad options are refused before it.
            settings_for(run, kept.changes(), Run.open(kept.parent) if kept.parent else None)
            options = kept.for_training(reading)
            train_first = partial(
                attacker.train, oracle, messages, run, train_budget, device=device, **options
            )
        with open_service(oracle, run, settings, messages) as service:
            run_service(listener, service, settings.api_key, load, train_first, names)


def sweep(
    grid: Annotated[Path, Argument(metavar="GRID.toml", help="The settings and seeds.")],
    run: Annotated[Path, Option(metavar="DIR", help="The sweep's folder.")],
    budget: Annotated[int, Option(min=0, help="The most queries for all cells, tests included.")],
    data: DataOption,
    reading: Reading,
    training: Annotated[TrainOptions, CORPUS],
    oracle: Oracle,
    held_out: Annotated[
        str | None, data_option("The messages to test on. Default: a fifth of --data.")
    ] = None,
    jobs: Annotated[
        int | None, Option(min=1, help="Local processes. Default: one a core, at most 4.")
    ] = None,
    dask: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    device: DeviceOption = "auto",
) -> None:
    """Train and test a grid of settings and seeds. Repeat the command to resume it."""
    from rich import box
    from rich.table import Column, Table

    from attacker.audit.rates import percent
    from attacker.sweep.grid import read_grid
    from attacker.sweep.running import run_sweep

    with served(oracle) as oracle, progress_bar() as progress:
        rows = run_sweep(
            read_grid(grid),
            oracle,
            reading.read(data, oracle.mail),
            run,
            budget,
            held_out=None if held_out is None else reading.read_held_out(held_out, oracle.mail),
            corpus=reading.read_corpus(training.corpus),
            jobs=jobs,
            dask=dask,
            device=device,
            progress=progress,
        )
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
    plain_console().print(table)
    say(f"table.csv and plot.png are in {run}")
    results = (result for row in rows for each in row.outcomes for result in each.results)
    if any(result.status == "budget_exhausted" for result in results):
        raise BudgetError("The budget ended before every held-out message had its turn.")
