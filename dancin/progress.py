"""Show progress where the caller is: in a notebook's cell, or as the commands do."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from html import escape

from attacker.cli.display import plain_console, progress_bar
from attacker.core.generator import Progress

REDRAW_SECONDS = 0.25


def showing(progress: bool | Progress) -> AbstractContextManager[Progress]:
    """Return the usual display for True, none for False, and a function as it is."""
    if callable(progress):
        return nullcontext(progress)
    if not progress:
        return nullcontext(lambda *_: None)
    return _in_a_cell() if plain_console().is_jupyter else progress_bar()


@contextmanager
def showing_tasks(progress: bool | Progress) -> Iterator[Callable[[str], None]]:
    """Do what `showing` does, for stages that have no count."""
    with showing(progress) as show:
        yield lambda task: show(task, 0, 0)


@contextmanager
def _in_a_cell() -> Iterator[Progress]:
    """Redraw one output, which needs no widgets, and clear it at the end."""
    from IPython.display import display

    output, drawn_at = display(_line("Starting", 0, 0), raw=True, display_id=True), 0.0

    def show(stage: str, done: int, total: int) -> None:
        nonlocal drawn_at
        if not done or time.monotonic() - drawn_at >= REDRAW_SECONDS:
            output.update(_line(stage, done, total), raw=True)
            drawn_at = time.monotonic()

    try:
        yield show
    finally:
        output.update({"text/plain": "", "text/html": ""}, raw=True)


def _line(stage: str, done: int, total: int) -> dict[str, str]:
    text = f"{stage}: {done:,} of {total:,}" if done and total else stage
    amount = f' value="{done}" max="{total}"' if done and total else ""
    return {"text/plain": text, "text/html": f"<progress{amount}></progress> {escape(text)}"}
