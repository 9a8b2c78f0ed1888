"""The guide's commands, run by a shell as a reader would, with a tiny generator."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from shared.web import listen

GUIDE = Path(__file__).parents[2] / "docs" / "guide.md"
TINY = "embedding_size=8 hidden_size=8 pretrain_max_steps=1 epochs=1 window=100"
SMALL = {
    "DANCIN_BUDGET": "1200",
    "DANCIN_PRESET": "paper",
    "DANCIN_QUALITY_LIMITS": "false",  # Word salad, but it flips.
    "DANCIN_SET": "\n".join(f"paper.{setting}" for setting in TINY.split()),
    "OMP_NUM_THREADS": "1",
}


@pytest.mark.slow
def test_the_guide_runs_on_the_sample_corpus(tmp_path):
    script = "".join(re.findall(r"```sh\n(.*?)```", GUIDE.read_text(), re.DOTALL))
    with listen("127.0.0.1", 0) as first, listen("127.0.0.1", 0) as second:
        ports = {"8000": first.getsockname()[1], "8002": second.getsockname()[1]}
    script = re.sub(r"\b800[02]\b", lambda port: str(ports[port[0]]), script)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    log = tmp_path / "log"
    with log.open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-ex", "-c", script],
            cwd=tmp_path,
            env=os.environ | SMALL | {"PATH": path},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        assert shell.wait(900) == 0, log.read_text()
    finally:
        with suppress(ProcessLookupError):  # The servers, if the script failed before its end.
            os.killpg(shell.pid, signal.SIGKILL)

    said = log.read_text()
    assert "still flip" in said and "the flip rate changes by" in said and "Gate passed" in said
    assert "not comparable" not in said

    def originals(run):
        lines = (tmp_path / "runs" / run / "results.jsonl").read_text().splitlines()
        return {json.loads(line)["original"] for line in lines}

    assert originals("before") == originals("after")
    assert originals("after") and not originals("after") & originals("find")
