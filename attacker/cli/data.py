"""`dancin data`: what a file or folder is read as."""

from collections.abc import Iterator
from typing import Annotated, Literal

import typer

from attacker.api.data import DataSummary, summarise_data
from shared.messages import came_from_mail
from shared.options import DataOptions, with_groups
from shared.terminal import printable

_LABELS_SHOWN = 100
_CHARACTERS_SHOWN = 300


@with_groups
def data(
    source: Annotated[
        str, typer.Argument(metavar="DATA", help="A file, a folder, or enron, sms or sample.")
    ],
    reading: DataOptions,
    first: Annotated[int, typer.Option("--first", min=0, help="Show this many messages.")] = 5,
    mail: Annotated[
        Literal["text", "raw"], typer.Option("--mail", help="Read each mail's text, or all of it.")
    ] = "text",
) -> None:
    """Show how data is read: its labels, its first messages and what is left out. No queries."""
    summary = summarise_data(lambda: reading.read(source, raw_mail=mail == "raw"))
    for line in _lines(summary, source, first):
        typer.echo(printable(line))


def _lines(summary: DataSummary, source: str, first: int) -> Iterator[str]:
    total, counts = len(summary.messages), summary.counts()
    origin = ", read from mail" if came_from_mail(summary.messages) else ""
    yield f"{total:,} message{'s' * (total != 1)}{origin}"
    for label, count in counts[:_LABELS_SHOWN]:
        yield f"  {count:>{len(f'{total:,}')},}  {label or '(no label)'}"
    if len(counts) > _LABELS_SHOWN:
        yield f"  and {len(counts) - _LABELS_SHOWN:,} more labels"
    if first:
        yield from ("", "First messages")
    for message in summary.messages[:first]:
        more = len(message.text) > _CHARACTERS_SHOWN
        yield f"  {message.id}  [{message.label or 'no label'}]"
        yield f"    {message.text[:_CHARACTERS_SHOWN]}{'…' * more}"
    yield ""
    yield "Guessed or left out" if summary.notices else "Nothing was guessed or left out."
    for notice in summary.notices:
        yield f"  {notice.removeprefix(f'{source}: ')}"
