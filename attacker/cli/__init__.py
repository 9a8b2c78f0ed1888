"""The `dancin` command. A command imports its work only when it runs, so `--help` is quick."""

import gc

from shared.signals import ending_within, unwind_on_signals

_ALLOCATIONS_PER_COLLECTION = 500_000
"""Python's default of 700 runs the garbage collector so often that it slows a scan."""


def main() -> None:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    from shared.terminal import exit_codes, run_app

    with exit_codes():
        from attacker.cli.app import app

    unwind_on_signals()
    with ending_within():
        run_app(app)
