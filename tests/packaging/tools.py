"""Clean environments, and commands run in them."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def new_environment(folder):
    """Make an empty virtual environment, and return variables that see nothing of this one."""
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    return clean_variables(folder / "bin")


def clean_variables(programs):
    """Return variables without the developer's settings, which find the commands in `programs`."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("DANCIN_", "PYTHON", "VIRTUAL_ENV"))
    }
    return kept | {"PATH": f"{programs}{os.pathsep}{os.defpath}", "DANCIN_DATA_OFFLINE": "1"}


def run(command, folder, variables=None):
    """A shell command that must succeed. Returns all that it printed."""
    done = subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env=variables,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=3000,
    )
    assert done.returncode == 0, f"{command}\n{done.stdout[-4000:]}"
    return done.stdout
