"""The `dancin` command. A command imports its work only when it runs, so `--help` is quick."""

from shared.collector import collecting_seldom
from shared.signals import ending_within, unwind_on_signals


@collecting_seldom()
def main() -> None:
    from shared.terminal import exit_codes, run_app

    with exit_codes():
        from attacker.cli.app import app

    unwind_on_signals()
    with ending_within():
        run_app(app)
