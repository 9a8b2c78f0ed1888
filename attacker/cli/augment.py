"""`dancin augment`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from attacker.api import augment as augmenting
from attacker.cli.display import say
from attacker.cli.options import ColumnOptions, DataOption, OverwriteOption, with_groups
from shared.outputs import claim_output


@with_groups
def augment(
    data: DataOption,
    out: Annotated[Path, Option(metavar="FILE.jsonl", dir_okay=False, help="The file to write.")],
    columns: ColumnOptions,
    label: Annotated[
        list[str] | None,
        Option(help="An unwanted class. Repeatable. Default: those named like spam or abuse."),
    ] = None,
    copies: Annotated[
        int, Option(min=0, help="Of each message, whatever its class.")
    ] = augmenting.COPIES,
    attacks: Annotated[
        str | None, Option(metavar="A,B", help="Make copies with these attacks. Default: all.")
    ] = None,
    run: Annotated[
        Path | None,
        Option(metavar="DIR", help="Add this run's flips, and its generator's rewrites."),
    ] = None,
    protect: Annotated[
        list[str] | None, Option(metavar="REGEX", help="Leave its matches untouched. Repeatable.")
    ] = None,
    seed: Annotated[int, Option(help="Decides every random choice.")] = 0,
    overwrite: OverwriteOption = False,
) -> None:
    """Write attacked copies of your messages with their true labels, to train on. No queries."""
    claim_output(out, augmenting.COPIES_FILE, [data], overwrite)
    options: dict[str, Any] = {"label": label, "copies": copies, "attacks": attacks, "run": run}
    counts = augmenting.augment(
        columns.read(data), out, **options, protect=protect or (), seed=seed
    )
    say(
        f"Wrote {counts.total():,} copies to {out}.",
        *(f"  {attack}: {count:,}" for attack, count in counts.items()),
        "Train on them with the originals. Keep those of one id on one side of a split.",
    )
