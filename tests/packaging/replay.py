"""Carry out a Dockerfile without an engine: a fresh environment, and only the files it copies.

The image's folders become folders under one root. The base image, the user, the network and the
volumes are not reproduced.
"""

import json
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

from tests.packaging.tools import ROOT, new_environment, run


def instructions(dockerfile):
    lines = (ROOT / dockerfile).read_text().replace("\\\n", " ").splitlines()
    return [line.split(maxsplit=1) for line in lines if line.strip() and not line.startswith("#")]


class Image:
    def __init__(self, dockerfile, root):
        self.root = self.folder = root
        self.variables = new_environment(root / "python")
        for name, argument in instructions(dockerfile):
            self._apply(name, re.sub(r"/(app|state|input)\b", rf"{root}/\1", argument))

    def _apply(self, name, argument):
        match name:
            case "ENV":
                self.variables |= dict(pair.split("=", 1) for pair in argument.split())
            case "WORKDIR":
                self.folder = Path(argument)
                self.folder.mkdir(exist_ok=True)
            case "COPY":
                *sources, target = argument.split()
                for source in sources:
                    self._copy(ROOT / source, target)
            case "RUN" if not argument.startswith("useradd "):
                self.run(argument)
            case "HEALTHCHECK":
                self.health_check = argument.partition(" CMD ")[2]
            case "CMD":
                self.command = json.loads(argument)
            case _:
                assert name in ("FROM", "ARG", "RUN", "USER", "EXPOSE"), f"can't replay {name}"

    def _copy(self, source, target):
        if source.is_dir():
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(source, self.folder / target, ignore=ignore)
            return
        if target.endswith("/"):
            (self.folder / target).mkdir(exist_ok=True)
        shutil.copy(source, self.folder / target)

    def run(self, command):
        return run(command, self.folder, self.variables)

    def can_import(self, module):
        code = f"import importlib.util as u; print(u.find_spec('{module}') is not None)"
        return self.run(f'python -c "{code}"').strip() == "True"

    @contextmanager
    def started(self, settings):
        """Run the image's command until its health check passes. Yields the process."""
        options = {"cwd": self.folder, "env": self.variables | settings}
        with (self.root / "log").open("w") as log:
            process = subprocess.Popen(self.command, stdout=log, stderr=log, **options)
        try:
            deadline = time.monotonic() + 600
            while subprocess.run(
                self.health_check, shell=True, capture_output=True, **options
            ).returncode:
                assert process.poll() is None and time.monotonic() < deadline, self.log()
                time.sleep(0.5)
            yield process
        finally:
            process.terminate()
            try:
                process.wait(timeout=120)
            finally:
                process.kill()

    def log(self):
        return (self.root / "log").read_text()
