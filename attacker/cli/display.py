"""Progress and results on the terminal. Messages are shown as text, never as markup."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import typer
from rich import progress as bars
from rich.console import Console

from attacker.api.reports import QUOTES_HONEST, REPORT_FILE, Gate, Summary, flip_rate, summary_lines
from attacker.core.generator import Progress
from attacker.core.results import Result
from shared.terminal import printable

_LOG_SECONDS = 15


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """On stderr: a bar for each stage, or in a log a line now and then."""
    console = Console(stderr=True, markup=False, highlight=False)
    if not console.is_terminal:
        yield _progress_lines(console)
        return
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TextColumn("{task.fields[count]}"),
        bars.TimeElapsedColumn(),
    )
    with bars.Progress(*columns, console=console, transient=True) as display:

        def show(stage: str, done: int, total: int) -> None:
            for task in display.tasks:  # A stage of unknown length is shown only while it lasts.
                if task.total is None and task.description != stage:
                    display.remove_task(task.id)
            bar = next((task.id for task in display.tasks if task.description == stage), None)
            if bar is None:
                bar = display.add_task(stage, total=None, count="")
            if total:
                display.update(bar, completed=done, total=total, count=f"{done:,} of {total:,}")

        yield show


def _progress_lines(console: Console) -> Progress:
    shown, shown_at = "", 0.0

    def show(stage: str, done: int, total: int) -> None:
        nonlocal shown, shown_at
        if stage != shown or time.monotonic() - shown_at >= _LOG_SECONDS:
            console.print(f"{stage}: {done:,} of {total:,}" if total else stage)
            shown, shown_at = stage, time.monotonic()

    return show


def say(*lines: str) -> None:
    for line in lines:
        typer.echo(printable(line))


def show_summary(summary: Summary, run: Path) -> None:
    say(*summary_lines(summary), f"Report: {run / REPORT_FILE}")
    if summary.quotes_honest:
        say(f"  {QUOTES_HONEST}")


def end_with(gate: Gate) -> None:
    if gate.sentence:
        say(gate.sentence)
    raise typer.Exit(gate.exit_code)


def describe_results(results: Sequence[Result]) -> str:
    counts = Counter(result.status for result in results)
    statuses = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
    queries = sum(result.queries for result in results)
    summary = f"{len(results):,} messages, {queries:,} queries: {statuses}."
    if rate := flip_rate(results):
        summary += (
            f"\nFlip rate: {rate.value:.0%} of {rate.total:,} "
            f"(95% interval {rate.low:.0%} to {rate.high:.0%})."
        )
    return summary
