"""The commands that work on messages alone, and send no query: `data` and `augment`."""

import logging
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from attacker.cli.display import say
from attacker.cli.options import PROTECT, DataOption, OverwriteOption
from attacker.generators.settings import TrainSettings
from shared.messages import came_from_mail
from shared.options import Flags, Reading
from shared.outputs import claim_output

_LABELS_SHOWN = 100
_CHARACTERS_SHOWN = 300


def data(
    source: Annotated[
        str, Argument(metavar="DATA", help="A file, a folder, or enron, sms or sample.")
    ],
    reading: Reading,
    first: Annotated[int, Option(min=0, help="Show this many messages.")] = 5,
    mail: Annotated[
        Literal["text", "raw"], Option(help="Read each mail's text, or all of it.")
    ] = "text",
) -> None:
    """Show how data is read: its labels, its first messages and what is left out. No queries."""
    with _holding_warnings() as warnings:
        messages = reading.read(source, mail)
    total, counts = len(messages), Counter(message.label for message in messages).most_common()
    say(f"{total:,} message{'s' * (total != 1)}{', read from mail' * came_from_mail(messages)}")
    for label, count in counts[:_LABELS_SHOWN]:
        say(f"  {count:>{len(f'{total:,}')},}  {label or '(no label)'}")
    if len(counts) > _LABELS_SHOWN:
        say(f"  and {len(counts) - _LABELS_SHOWN:,} more labels")
    if first:
        say("", "First messages")
    for message in messages[:first]:
        more = len(message.text) > _CHARACTERS_SHOWN
        say(f"  {message.id}  [{message.label or 'no label'}]")
        say(f"    {message.text[:_CHARACTERS_SHOWN]}{'…' * more}")
    say("", "Guessed or left out" if warnings else "Nothing was guessed or left out.")
    say(*(f"  {warning.getMessage().removeprefix(f'{source}: ')}" for warning in warnings))


@contextmanager
def _holding_warnings() -> Iterator[list[logging.LogRecord]]:
    """Collect the readers' warnings. If reading fails, they are logged as usual."""
    logger, held = logging.getLogger("shared.data"), BufferingHandler(sys.maxsize)
    logger.addHandler(held)
    logger.propagate = False
    try:
        yield held.buffer
    except Exception:
        for record in held.buffer:
            logging.getLogger("shared").handle(record)
        raise
    finally:
        logger.removeHandler(held)
        logger.propagate = True


def augment(
    data: DataOption,
    out: Annotated[Path, Option(metavar="FILE.jsonl", dir_okay=False, help="The file to write.")],
    reading: Reading,
    aims: Annotated[TrainSettings, Flags("seed", label="--label CLASS"), PROTECT],
    copies: Annotated[int, Option(min=0, help="Copies of each message, whatever its class.")] = 3,
    attacks: Annotated[
        str | None, Option(metavar="A,B", help="Make copies with these attacks. Default: all.")
    ] = None,
    run: Annotated[
        Path | None,
        Option(metavar="DIR", help="Add this run's flips, and its generator's rewrites."),
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Write attacked copies of your messages with their true labels, to train on. No queries."""
    from attacker import augment as augmenting

    claim_output(out, augmenting.COPIES_FILE, [data], overwrite)
    counts = augmenting.augment(
        reading.read(data),
        out,
        copies=copies,
        label=aims.label,
        attacks=attacks,
        run=run,
        protect=aims.limits.protect,
        seed=aims.seed,
    )
    say(f"Wrote {counts.total():,} copies to {out}.")
    say(*(f"  {attack}: {count:,}" for attack, count in counts.items()))
    say("Train on them with the originals. Keep those of one id on one side of a split.")
