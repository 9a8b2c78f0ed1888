"""The commands of `dancin`, and the environment variable of each option."""

from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from attacker.cli.attack import attack
from attacker.cli.audit import audit
from attacker.cli.augment import augment
from attacker.cli.compare import compare
from attacker.cli.data import data
from attacker.cli.demo import demo
from attacker.cli.ledger import ledger
from attacker.cli.probe import probe
from attacker.cli.replay import replay
from attacker.cli.report import export, reject, report
from attacker.cli.scan import scan
from attacker.cli.serve import serve
from attacker.cli.sweep import sweep
from attacker.cli.train import train


class _Command(TyperCommand):
    """Reads `--max-queries` from `DANCIN_MAX_QUERIES`, whichever command it belongs to."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for option in self.params:
            if option.opts[0].startswith("--"):
                option.envvar = f"DANCIN_{option.opts[0][2:].upper().replace('-', '_')}"
                option.show_envvar = False  # type: ignore[attr-defined]
                # One value a line: patterns and headers hold spaces.
                option.split_envvar_value = _lines  # type: ignore[method-assign]


def _lines(rv: str) -> list[str]:
    return [line for line in rv.splitlines() if line]


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"dancin {version('dancin')}")
        raise typer.Exit


app = typer.Typer(
    name="dancin", no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)


@app.callback()
def _dancin(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Measure how easily a text classifier that you own or may test is fooled."""


for command in (
    demo,
    scan,
    audit,
    report,
    reject,
    export,
    replay,
    compare,
    augment,
    data,
    probe,
    train,
    attack,
    serve,
    ledger,
    sweep,
):
    app.command(cls=_Command, epilog="Each option is also a variable: --run is DANCIN_RUN.")(
        command
    )
