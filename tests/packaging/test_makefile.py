"""What make would run, asked of a copy of the files."""

import os
import shutil

import pytest

from tests.packaging.tools import ROOT, run

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="needs make")


@pytest.fixture
def plan(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    return lambda target: run(f"make --dry-run {target}", tmp_path, {"PATH": os.environ["PATH"]})


def test_a_fresh_clone_installs_the_pins_before_the_demo(plan):
    venv, install, _, demo = plan("demo").splitlines()
    assert venv.endswith("-m venv .venv")
    assert "pip install --constraint constraints.txt" in install
    assert demo == ".venv/bin/dancin demo"


def test_an_install_is_repeated_only_when_the_pins_change(plan, tmp_path):
    stamp = tmp_path / ".venv/.installed-dev"
    stamp.parent.mkdir()
    stamp.touch()
    assert "pip install" not in plan("test")
    later = stamp.stat().st_mtime + 1
    os.utime(tmp_path / "constraints.txt", (later, later))
    assert "pip install" in plan("test")
