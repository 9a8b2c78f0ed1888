"""Build and start a Compose service without an engine, from only the files that its image copies.

The image's folders become folders under one root, and its addresses free ports on loopback. The
base image, the user and the volumes are not reproduced.
"""

import json
import re
import shutil
import signal
import socket
import subprocess
import sysconfig
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import yaml

from shared.signals import signal_group
from tests.packaging.tools import ROOT, clean_variables, new_environment, run


def instructions(dockerfile):
    lines = (ROOT / dockerfile).read_text().replace("\\\n", " ").splitlines()
    return [line.split(maxsplit=1) for line in lines if line.strip() and not line.startswith("#")]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


class Network:
    """Stands in for the network that the services share."""

    def __init__(self):
        self._ports = defaultdict(free_port)

    def on_loopback(self, setting):
        setting = re.sub(r"0\.0\.0\.0|(?<=//)oracle(?=:)", "127.0.0.1", setting)
        return re.sub(r"\b800\d\b", lambda port: self._ports[port[0]], setting)


class Image:
    """Without `install`, the copied code runs on the packages of the tests' own environment."""

    def __init__(self, service, root, network, install=True):
        self.root = self.folder = root
        self._install = install
        if install:
            self.variables = new_environment(root / "python")
        else:
            self.variables = clean_variables(sysconfig.get_path("scripts"))
            self.variables["PYTHONPATH"] = str(root / "app")
        compose = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"][service]
        for name, argument in instructions(compose["build"]["dockerfile"]):
            argument = network.on_loopback(argument)
            self._apply(name, re.sub(r"/(app|state|input)\b", rf"{root}/\1", argument))
        for name, value in compose["environment"].items():
            if value is not None:  # Each has its default, as with no .env.
                self.variables[name] = network.on_loopback(re.sub(r"\${\w+:-(.*?)}", r"\1", value))

    def _apply(self, name, argument):
        match name:
            case "ENV":
                self.variables |= dict(pair.split("=", 1) for pair in argument.split())
            case "WORKDIR":
                self.folder = Path(argument)
                self.folder.mkdir(parents=True, exist_ok=True)
            case "COPY":
                *sources, target = argument.split()
                for source in sources:
                    self._copy(ROOT / source, target)
            case "RUN" if not argument.startswith("useradd "):
                if self._install or "install" not in argument:
                    self.run(argument)
            case "EXPOSE":
                self.url = f"http://127.0.0.1:{argument}"
            case "HEALTHCHECK":
                self.health_check = argument.partition(" CMD ")[2]
            case "CMD":
                self.command = json.loads(argument)
            case _:
                assert name in ("FROM", "ARG", "RUN", "USER"), f"can't replay {name}"

    def _copy(self, source, target):
        if source.is_dir():
            ignore = shutil.ignore_patterns("__pycache__")
            shutil.copytree(source, self.folder / target, ignore=ignore)
            return
        if target.endswith("/"):
            (self.folder / target).mkdir(exist_ok=True)
        Path(shutil.copy(source, self.folder / target)).chmod(0o600)  # As with umask 077.

    def run(self, command):
        return run(command, self.folder, self.variables)

    def can_import(self, module):
        code = f"import importlib.util as u; print(u.find_spec('{module}') is not None)"
        return self.run(f'python -c "{code}"').strip() == "True"

    @contextmanager
    def started(self, **settings):
        """Run the image's command until its health check passes. Yields the process."""
        options = {"cwd": self.folder, "env": self.variables | settings}
        with (self.root / "log").open("w") as log:
            process = subprocess.Popen(
                self.command, stdout=log, stderr=log, start_new_session=True, **options
            )
        try:
            deadline = time.monotonic() + 600
            while subprocess.run(
                self.health_check, shell=True, capture_output=True, **options
            ).returncode:
                assert process.poll() is None and time.monotonic() < deadline, self.log()
                time.sleep(0.2)
            yield process
        finally:
            process.terminate()
            try:
                process.wait(timeout=120)
            finally:
                signal_group(process.pid, signal.SIGKILL)

    def log(self):
        return (self.root / "log").read_text()
