"""A wheel and a git address, full or light, work outside the checkout and without Enron."""

import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from tests.packaging.tools import ROOT, new_environment, run

pytestmark = pytest.mark.slow

SMALL_DEMO = (
    "dancin demo --budget 400 --max-train 20 --max-test 5 "
    "--set paraphraser.rehearsals=1 --set paraphraser.live_steps=1"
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


def light_wheel(folder):
    run(f"'{sys.executable}' -m build --wheel --outdir '{folder}' light", ROOT)
    [built] = folder.glob("*.whl")
    return built


def light_git_address(folder):
    return f"{git_address(folder)}#subdirectory=light"


@pytest.mark.parametrize("build", [wheel, light_wheel])
def test_a_wheel_holds_the_three_packages_with_their_data_and_nothing_else(build, tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    tracked = run("git ls-files attacker oracle_service shared", ROOT).splitlines()
    with zipfile.ZipFile(build(tmp_path)) as built:
        held = {name for name in built.namelist() if ".dist-info/" not in name}
    assert held >= {*tracked}
    assert {name.partition("/")[0] for name in held} == {"attacker", "oracle_service", "shared"}


@pytest.mark.parametrize("source", [light_wheel, light_git_address])
def test_the_light_install_scans_hardens_reports_and_compares_without_torch(source, tmp_path):
    variables = new_environment(tmp_path / "environment")
    run(f"pip install -c '{ROOT}/constraints.txt' '{source(tmp_path)}'", tmp_path, variables)
    assert "torch" not in run("pip list", tmp_path, variables)
    scan = "dancin scan --data sample --budget 400 --max-test 10"
    for command in (
        "dancin-oracle train --data sample --out old.joblib",
        f"{scan} --model old.joblib --run old",
        "dancin-oracle harden --data sample --rewrites old/attacks.jsonl --out new.joblib",
        f"{scan} --model new.joblib --run new",
        "dancin report --run new",
        "dancin compare old new",
    ):
        run(command, tmp_path, variables)
    assert "<html" in (tmp_path / "new/report.html").read_text()
    shutil.rmtree(tmp_path / "environment")
