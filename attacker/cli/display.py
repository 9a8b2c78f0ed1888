"""Progress and results on the terminal. Messages are shown as text, never as markup."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from attacker.audit.rates import wilson
from attacker.engine.training import Progress
from attacker.results import Result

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


def describe_results(results: Sequence[Result]) -> str:
    counts = Counter(result.status for result in results)
    statuses = ", ".join(f"{count:,} {status}" for status, count in counts.most_common())
    queries = sum(result.queries for result in results)
    summary = f"{len(results):,} messages, {queries:,} queries: {statuses}."
    if tested := counts["flipped"] + counts["held"]:
        low, high = wilson(counts["flipped"], tested)
        summary += (
            f"\nFlip rate: {counts['flipped'] / tested:.0%} of {tested:,} "
            f"(95% interval {low:.0%} to {high:.0%})."
        )
    return summary
