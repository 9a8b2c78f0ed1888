"""Progress and results on the terminal. Messages are shown as text, never as markup."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import typer
from rich.console import Console

from shared.terminal import printable

if TYPE_CHECKING:
    from attacker.core.generator import Progress

_LOG_SECONDS = 15


def say(*lines: str) -> None:
    for line in lines:
        typer.echo(printable(line))


def plain_console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


@contextmanager
def progress_bar() -> Iterator["Progress"]:
    """Show progress on stderr: a bar for each stage, or in a log a line now and then."""
    from rich import progress as bars

    console = plain_console(stderr=True)
    if not console.is_terminal:
        log = _progress_lines(console)
        try:
            yield log
        finally:
            log("", 0, 0)
        return
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TextColumn("{task.fields[count]}"),
        bars.TimeElapsedColumn(),
    )
    with bars.Progress(*columns, console=console, transient=True) as display:

        def show(stage: str, done: int, total: int) -> None:
            for task in display.tasks:  # A stage without a count is shown only while it lasts.
                if task.total is None and task.description != stage:
                    display.remove_task(task.id)
            bar = next((task.id for task in display.tasks if task.description == stage), None)
            if bar is None:
                bar = display.add_task(stage, total=None, count="")
            if done and total:
                display.update(bar, completed=done, total=total, count=f"{done:,} of {total:,}")

        yield show


def _progress_lines(console: Console) -> "Progress":
    """Print each stage's newest count when a new stage begins, and every few seconds.

    A stage without a name prints nothing of its own, and so ends the log with the last counts.
    """
    newest: dict[str, str] = {}
    printed, printed_at = {""}, 0.0

    def show(stage: str, done: int, total: int) -> None:
        nonlocal printed_at
        due = stage not in newest or time.monotonic() - printed_at >= _LOG_SECONDS
        newest[stage] = f"{stage}: {done:,} of {total:,}" if done and total else stage
        if due:
            for line in newest.values():
                if line not in printed:
                    console.print(line)
            printed.update(newest.values())
            printed_at = time.monotonic()

    return show
