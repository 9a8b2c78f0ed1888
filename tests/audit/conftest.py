import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from attacker.cli.app import app
from shared.terminal import run_app
from tests.audit import toy
from tests.servers import serve_app


@dataclass
class Outcome:
    code: int
    output: str


@pytest.fixture
def dancin(monkeypatch, capsys, tmp_path):
    """Run a command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        monkeypatch.setattr("sys.argv", ["dancin", *map(str, words)])
        with pytest.raises(SystemExit) as ending:
            run_app(app)
        return Outcome(ending.value.code, "".join(capsys.readouterr()))

    return run


@pytest.fixture
def oracle():
    served = toy.ToyOracle()
    with serve_app(served.app) as url:
        served.url = f"{url}/score"
        yield served


@pytest.fixture
def tasks(monkeypatch):
    return toy.use_toy_preset(monkeypatch)


def against(oracle, dancin, command, count):
    """A later option overrides an earlier one."""

    def run(*options, messages=None):
        rows = ({"text": m.text, "label": m.label} for m in messages or toy.messages(count))
        Path("data.jsonl").write_text("\n".join(map(json.dumps, rows)))
        fixed = f"{command} --data data.jsonl --run run --patience 0 --backoff 0"
        return dancin(*fixed.split(), "--oracle", oracle.url, *options)

    return run


@pytest.fixture
def audit(dancin, oracle, tasks):
    """With one attack beside the generator, for speed."""
    return against(oracle, dancin, "audit --budget 700 --attacks typos", 100)


@pytest.fixture
def full_audit(dancin, oracle, tasks):
    return against(oracle, dancin, "audit --budget 700", 100)


@pytest.fixture
def scan(dancin, oracle):
    return against(oracle, dancin, "scan --budget 1000", 60)
