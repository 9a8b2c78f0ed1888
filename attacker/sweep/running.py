"""Divide the budget, run the cells through joblib, and write the table and the plot."""

import logging
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import joblib

from attacker.core.files import exclusively
from attacker.core.generator import Progress
from attacker.oracle.settings import OracleSettings
from attacker.store.run import Run
from attacker.sweep.cells import Experiment, Outcome, spent_in
from attacker.sweep.grid import Cell, Grid
from attacker.sweep.plot import SWEEP_PLOT, render_plot
from attacker.sweep.table import SWEEP_TABLE, Row, render_csv, tabulate
from shared.data import split_messages
from shared.data.splits import without_duplicates
from shared.errors import InputError
from shared.messages import Message
from shared.outputs import claim_output, write_atomically

logger = logging.getLogger(__name__)

MIN_TRAINING_QUERIES = 100
DEFAULT_JOBS = 4
CONNECT_SECONDS = 10


def run_sweep(
    grid: Grid,
    oracle: OracleSettings,
    messages: Sequence[Message],
    folder: Path,
    budget: int,
    *,
    held_out: Sequence[Message] | None = None,
    corpus: Sequence[str] = (),
    jobs: int | None = None,
    dask: str | None = None,
    device: str = "auto",
    progress: Progress = lambda *_: None,
) -> list[Row]:
    """Run or resume the sweep in `folder`. `budget` covers its whole life, testing included."""
    cells, folder = grid.cells(), folder.resolve()
    runs = (Run.find_trained(path) for path in (folder / "cells").glob("*/"))
    leave_out = next((run.duplicate_rule for run in runs if run), without_duplicates)
    messages, held_out = _split(messages, held_out, leave_out)
    if any(not path.name.startswith(".") for path in folder.glob("*")) and not (
        (folder / "cells").is_dir()
    ):
        raise InputError(f"{folder} holds other files and no sweep. Name a new or empty folder.")
    claim_output(folder / "table.csv", SWEEP_TABLE, [], None)
    claim_output(folder / "plot.png", SWEEP_PLOT, [], None)
    (folder / "cells").mkdir(parents=True, exist_ok=True)
    with exclusively(folder / ".lock", f"Another process is already sweeping in {folder}."):
        least = grid.max_queries * min(grid.test_messages, len(held_out)) + MIN_TRAINING_QUERIES
        share = _share(cells, folder / "cells", budget, least)
        corpus = leave_out(corpus, [message.text for message in held_out])
        outcomes: dict[Cell, Outcome] = {}
        jobs = min(len(cells), jobs or min(DEFAULT_JOBS, joblib.cpu_count()))
        with _workers(jobs, dask) as count:
            oracle = _divided(oracle, min(count, len(cells)))
            work = Experiment(grid, oracle, messages, held_out, corpus, share, device)
            parallel = joblib.Parallel(batch_size=1, return_as="generator_unordered")
            progress("Training the first cells", 0, 0)
            calls = (
                joblib.delayed(work.run)(cell, folder / "cells" / cell.folder) for cell in cells
            )
            for outcome in parallel(calls):
                outcomes[outcome.cell] = outcome
                progress("Cells", len(outcomes), len(cells))
        rows = tabulate([outcomes[cell] for cell in cells])
        write_atomically(folder / "table.csv", render_csv(rows).encode())
        write_atomically(folder / "plot.png", render_plot(rows))
    return rows


def _split(
    messages: Sequence[Message],
    held_out: Sequence[Message] | None,
    leave_out: Callable[[Sequence[str], Sequence[str]], list[str]],
) -> tuple[Sequence[Message], Sequence[Message]]:
    """Split alike for every seed, so that all cells face one test and share one autoencoder."""
    if held_out is None:
        messages, held_out = split_messages(messages, (0.8, 0.2), seed=0)
        random.Random(0).shuffle(held_out)
    else:
        apart = set(leave_out([m.text for m in messages], [m.text for m in held_out]))
        if overlap := sum(m.text not in apart for m in messages if m.text.strip()):
            logger.warning(
                "Left %d messages out of training: they duplicate held-out ones.", overlap
            )
        messages = [message for message in messages if message.text in apart]
    if not messages or not held_out:
        raise InputError("There are too few distinct messages to both train and test on.")
    return messages, held_out


def _share(cells: Sequence[Cell], folder: Path, budget: int, least: int) -> int:
    """Divide the budget equally, after taking off what removed cells have spent."""
    spent = {path.name: spent_in(path) for path in folder.iterdir() if path.is_dir()}
    least = max(least, *(spent.pop(cell.folder, 0) for cell in cells))
    dropped = sum(spent.values())
    if budget < (needed := least * len(cells) + dropped):
        raise InputError(
            f"A budget of {budget:,} is too small: each of the {len(cells)} cells needs {least:,} "
            f"queries. Raise --budget to at least {needed:,}, or shrink the grid or its test."
        )
    return (budget - dropped) // len(cells)


def _divided(oracle: OracleSettings, workers: int) -> OracleSettings:
    """Divide the limits on rate and concurrency, which hold for the whole sweep, among workers."""
    rate = oracle.rate and oracle.rate / workers
    concurrency = max(1, oracle.concurrency // workers)
    return oracle.model_copy(update={"rate": rate, "concurrency": concurrency})


@contextmanager
def _workers(jobs: int, dask: str | None) -> Iterator[int]:
    """Point joblib at local processes or a Dask cluster, and yield how many cells run at once."""
    if dask is None:
        with joblib.parallel_config("loky", n_jobs=jobs):
            yield jobs
        return
    from distributed import Client

    try:
        client = Client(dask, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {dask}: {error}") from None
    with client:
        if not (threads := sum(client.nthreads().values())):
            raise InputError(f"The Dask cluster at {dask} has no workers. Start some first.")
        with joblib.parallel_config("dask", n_jobs=-1):
            yield threads
