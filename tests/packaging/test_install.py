"""A wheel and a git address, installed outside the checkout, run the demo without Enron."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.packaging.tools import ROOT, new_environment, run

pytestmark = pytest.mark.slow

SMALL_DEMO = (
    "dancin demo --budget 400 --max-train 20 --max-test 5 "
    "--set editor.max_passages=20 --set editor.rehearsals=2"
)


@pytest.fixture(scope="module")
def variables(tmp_path_factory):
    """One environment for both ways to install, since the dependencies take minutes."""
    folder = tmp_path_factory.mktemp("environment")
    yield new_environment(folder)
    shutil.rmtree(folder)


def wheel(folder):
    """Built from the source archive, so that a file missing from either one shows."""
    run(f"'{sys.executable}' -m build --outdir '{folder}'", ROOT)
    [built] = folder.glob("*.whl")
    return built


def git_address(_):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_address])
def test_an_installed_copy_runs_the_demo(source, variables, tmp_path):
    run("pip uninstall --yes dancin", tmp_path, variables)
    run(f"pip install -c '{ROOT}/constraints.txt' '{source(tmp_path)}'", tmp_path, variables)
    where = run("python -c 'import attacker; print(attacker.__file__)'", tmp_path, variables)
    assert "site-packages" in where

    output = run(SMALL_DEMO, tmp_path, variables | {"DANCIN_CACHE_DIR": str(tmp_path / "cache")})
    assert "sample" in output
    assert "Flip rate" in output
    assert "<html" in Path(output.rpartition("Report: ")[2].strip()).read_text()
