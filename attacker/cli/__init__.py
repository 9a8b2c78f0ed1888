"""The `dancin` command. Its modules import torch only when they need it, so `--help` is quick."""

from attacker.engine.signals import unwind_on_signals


def main() -> None:
    from attacker.cli.app import app
    from shared.terminal import run_app

    unwind_on_signals()
    run_app(app)
