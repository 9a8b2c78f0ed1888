"""The `dancin` command. Its modules import torch only when they need it, so `--help` is quick."""

import signal
import sys


def main() -> None:
    from attacker.cli.app import app
    from shared.terminal import run_app

    # Unwind as on Ctrl-C, so that files are closed and child processes stopped.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    run_app(app)
