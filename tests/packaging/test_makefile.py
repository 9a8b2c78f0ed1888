"""What make would run, asked of a copy of the files."""

import os
import shutil
import sys

import pytest

from tests.packaging.tools import ROOT, run

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


@pytest.fixture
def plan(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    make = shutil.which("make")
    return lambda target, path=os.environ["PATH"]: run(
        f"{make} --dry-run {target}", tmp_path, {"PATH": str(path)}
    )


def pretend_python(path, minor):
    """A command that runs `-c` code as if it were Python 3.`minor`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    version = f"import sys; sys.version_info = (3, {minor}, 0)"
    path.write_text(f'#!/bin/sh\nexec "{sys.executable}" -c "{version}; $2"\n')
    path.chmod(0o755)


def test_a_fresh_clone_installs_the_pins_before_the_demo(plan):
    venv, install, _, demo = plan("demo").splitlines()
    assert venv.endswith("-m venv .venv")
    assert "pip install --constraint constraints.txt" in install
    assert demo == ".venv/bin/dancin demo"


@pytest.mark.parametrize(
    ("minors", "chosen", "pinned"),
    [
        ({"python3": 14, "python3.11": 11}, "python3", True),
        ({"python3": 15, "python3.13": 13}, "python3.13", True),
        ({"python3": 15}, "python3", False),
        ({"python3": 9, "python3.15": 15}, "python3.15", False),
    ],
)
def test_only_a_python_that_the_pins_have_wheels_for_gets_them(
    plan, tmp_path, minors, chosen, pinned
):
    for name, minor in minors.items():
        pretend_python(tmp_path / "path" / name, minor)
    venv, install, *_ = plan("demo", tmp_path / "path").splitlines()
    assert venv.endswith(f"|| {chosen} -m venv .venv")
    assert ("--constraint" in install) == pinned


def test_an_existing_environment_decides_on_the_pins(plan, tmp_path):
    pretend_python(tmp_path / ".venv/bin/python", 15)
    (tmp_path / ".venv/bin/pip").touch()
    assert "--constraint" not in plan("demo")


def test_an_install_is_repeated_only_when_the_pins_change(plan, tmp_path):
    stamp = tmp_path / ".venv/.installed-dev"
    stamp.parent.mkdir()
    stamp.touch()
    assert "pip install" not in plan("test")
    later = stamp.stat().st_mtime + 1
    os.utime(tmp_path / "constraints.txt", (later, later))
    assert "pip install" in plan("test")
