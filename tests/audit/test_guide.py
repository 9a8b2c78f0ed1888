"""The guide's commands, run by a shell as a reader would."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

GUIDE = Path(__file__).parents[2] / "docs" / "guide.md"


pytestmark = pytest.mark.skipif("DANCIN_DATA_DIR" not in os.environ, reason="needs the SMS corpus")


def run_guide(folder, *replacements):
    """Return the verdicts of the guide's loop, with its commands changed by `replacements`."""
    script = "".join(re.findall(r"```sh\n(.*?)```", GUIDE.read_text(), re.DOTALL))
    for old, new in replacements:
        assert old in script
        script = script.replace(old, new)
    folder.mkdir(exist_ok=True)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    shell = subprocess.run(
        ["bash", "-ex", "-c", script],
        cwd=folder,
        env=os.environ | {"PATH": path, "OMP_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert shell.returncode == 0, shell.stdout
    assert "Gate passed" in shell.stdout and "not comparable" not in shell.stdout
    reports = (folder / "runs" / run / "report.json" for run in ("before", "after"))
    keys = ("resistance", "gets_through", "false_positives", "methods", "gate")
    return [{key: json.loads(path.read_text())[key] for key in keys} for path in reports]


def test_the_guide_runs_and_its_hardening_works(tmp_path):
    before, after = run_guide(tmp_path)
    assert after["gets_through"]["total"] == before["gets_through"]["total"]
    assert after["gets_through"]["high"] < before["gets_through"]["low"]
    assert after["resistance"]["low"] > before["resistance"]["high"]


@pytest.mark.slow
def test_the_guide_gives_the_same_verdicts_under_any_class_names(tmp_path):
    renamed = ('("sms")', '("sms", rename_label=["ham=fine", "spam=scam"])')
    numbered = [("m.label", 'int(m.label == "spam")'), (" --data ", " --label 1 --data ")]
    verdicts = run_guide(tmp_path / "spam")
    assert run_guide(tmp_path / "scam", renamed) == verdicts
    assert run_guide(tmp_path / "numbers", *numbered) == verdicts
