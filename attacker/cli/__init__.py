"""The `dancin` command. Its modules import torch only when they need it, so `--help` is quick."""

from attacker.core.signals import LONGEST_EXIT, ending_within, unwind_on_signals


def main() -> None:
    from shared.terminal import exit_codes, run_app

    with exit_codes():
        from attacker.cli.app import app

    unwind_on_signals()
    with ending_within(LONGEST_EXIT):
        run_app(app)
