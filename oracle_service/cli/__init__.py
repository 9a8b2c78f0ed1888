"""The `dancin-oracle` command. Each subcommand has a file."""

import typer

from oracle_service.cli import harden, serve, train
from shared.terminal import run_app

app = typer.Typer(
    help="Train, serve and harden a text classifier.", no_args_is_help=True, add_completion=False
)
for _command in (train.train, harden.harden, serve.serve):
    # Set on each command, or Typer would put the command's name in every variable.
    app.command(context_settings={"auto_envvar_prefix": "DANCIN_ORACLE"})(_command)


def main() -> None:
    run_app(app)
