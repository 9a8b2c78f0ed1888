"""The list of `dancin`'s commands."""

from importlib.metadata import version
from typing import Annotated

import typer

from attacker.cli.audits import audit, compare, export, reject, replay, report, scan
from attacker.cli.data import augment, data
from attacker.cli.demo import demo
from attacker.cli.generators import attack, serve, sweep, train
from attacker.cli.oracles import ledger, probe
from shared.options import add_commands

app = typer.Typer(
    name="dancin", no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)
add_commands(app, "DANCIN", demo, scan, audit, report, reject, export, replay, compare)
add_commands(app, "DANCIN", augment, data, probe, train, attack, serve, ledger, sweep)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"dancin {version('dancin')}")
        raise typer.Exit


@app.callback()
def _dancin(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Measure how easily a text classifier that you own or may test is fooled."""
