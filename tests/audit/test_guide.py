"""The guide's commands, run by a shell as a reader would."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

GUIDE = Path(__file__).parents[2] / "docs" / "guide.md"


@pytest.mark.skipif("DANCIN_DATA_DIR" not in os.environ, reason="needs the SMS corpus")
def test_the_guide_runs_and_its_hardening_works(tmp_path):
    script = "".join(re.findall(r"```sh\n(.*?)```", GUIDE.read_text(), re.DOTALL))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    shell = subprocess.run(
        ["bash", "-ex", "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "OMP_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert shell.returncode == 0, shell.stdout
    assert "Gate passed" in shell.stdout and "not comparable" not in shell.stdout
    before, after = (
        json.loads((tmp_path / "runs" / run / "report.json").read_text())["gets_through"]
        for run in ("before", "after")
    )
    assert after["total"] == before["total"] and after["high"] < before["low"]
