"""A wheel and a git address work outside the checkout, with and without the generator."""

import shutil
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from tests.packaging.tools import ROOT, new_environment, run

pytestmark = pytest.mark.slow

INSTALL = f"pip install --no-compile -c '{ROOT}/constraints.txt'"
SMALL_DEMO = "dancin demo --budget 400 --max-train 20 --max-test 5 --set paraphraser.updates=1"


@pytest.fixture
def variables(tmp_path):
    yield new_environment(tmp_path / "environment") | {"DANCIN_CACHE_DIR": str(tmp_path / "cache")}
    shutil.rmtree(tmp_path / "environment")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source archive, so that a file missing from either one shows."""
    folder = tmp_path_factory.mktemp("wheel")
    run(f"'{sys.executable}' -m build --outdir '{folder}'", ROOT)
    [built] = folder.glob("*.whl")
    return built


@pytest.fixture
def checkout():
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")


def test_a_wheel_with_the_extra_runs_the_default_generator(wheel, variables, tmp_path):
    run(f"{INSTALL} '{wheel}[generator]'", tmp_path, variables)
    where = run("python -c 'import attacker; print(attacker.__file__)'", tmp_path, variables)
    assert "site-packages" in where

    output = run(SMALL_DEMO, tmp_path, variables)
    assert "sample" in output
    report = Path(output.rpartition("Report: ")[2].strip())
    assert "<html" in report.read_text()
    assert '"preset": "paraphraser"' in report.with_name("run.json").read_text()
    assert '"status": "flipped"' in report.with_name("results.jsonl").read_text()


@pytest.mark.usefixtures("checkout")
def test_a_wheel_holds_the_packages_with_their_data_and_nothing_else(wheel):
    hatch = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]
    packages = hatch["build"]["targets"]["wheel"]["packages"]
    tracked = run(f"git ls-files {' '.join(packages)}", ROOT).splitlines()
    with zipfile.ZipFile(wheel) as built:
        held = {name for name in built.namelist() if ".dist-info/" not in name}
    assert held >= {*tracked}
    assert {name.partition("/")[0] for name in held} == {*packages}


@pytest.mark.usefixtures("checkout")
def test_a_plain_install_scans_and_hardens_without_torch_and_names_the_extra(variables, tmp_path):
    run(f"{INSTALL} 'git+{ROOT.as_uri()}'", tmp_path, variables)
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
    for command in (
        "dancin audit --data sample --budget 400 --model old.joblib --run audit",
        "dancin train --data sample --budget 400 --model old.joblib --run trained",
        f"{scan} --model hf:. --run neural",
        "dancin-oracle train --data sample --model lstm --out lstm.joblib",
    ):
        output = run(f"{command}; test $? = 2", tmp_path, variables)
        assert "[generator]" in output and "Traceback" not in output, output
