import json
from dataclasses import asdict, dataclass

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


@pytest.fixture
def audit(dancin, oracle, tasks, tmp_path):
    """Audit the toy oracle. A later option overrides an earlier one."""

    def run(*options, messages=None):
        rows = (json.dumps(asdict(message)) for message in messages or toy.messages())
        (tmp_path / "data.jsonl").write_text("\n".join(rows))
        fixed = "audit --data data.jsonl --run run --budget 700 --patience 0 --backoff 0"
        return dancin(*fixed.split(), "--oracle", oracle.url, *options)

    return run
