"""`--model` in place of `--oracle`."""

import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
import pytest

from attacker.cli.options import Oracle, oracle_arguments, served
from attacker.oracle import process
from attacker.oracle.client import open_oracle
from attacker.oracle.settings import OracleSettings, ServedModel
from shared.errors import InputError
from tests.oracle.fakes import FakeOracle
from tests.oracle.test_commands import invoke, parse

OWNER = """
import sys
from attacker.oracle.process import serving_model
from attacker.oracle.settings import OracleSettings
with serving_model(OracleSettings(model=sys.argv[1])) as settings:
    print(settings.address, flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def starts(monkeypatch, serve):
    """Stands in for `dancin-oracle serve`, at a new address each time, and lists its arguments."""
    started = []

    @contextmanager
    def serving(*arguments):
        started.append(arguments)
        yield ServedModel(f"{serve(FakeOracle())}/{len(started)}/score")

    monkeypatch.setattr(process, "_serving", serving)
    return started


def test_a_command_starts_it_once_and_applies_the_threshold_once(starts, ledger_path):
    verdicts = []

    def command(oracle: Oracle) -> None:
        with served(oracle) as oracle:
            for account in ("train", "test"):
                with open_oracle(oracle, ledger_path, account, 5) as scorer:
                    verdicts.append(scorer.score(["free"])[0].verdict.label)

    invoke(command, "--model", "cmd:f -x", "--classes", "ham,spam", "--threshold", 5, "--mail=raw")
    reading = ("--classes=ham,spam", "--threshold=5.0", "--mail=raw")
    assert starts == [("cmd:f -x", *reading, "--timeout=20.0", "--concurrency=4")]
    assert verdicts == ["spam", "spam"]


def test_independent_thresholds_stay_with_the_reader(starts, ledger_path):
    settings = OracleSettings(model="hf:m", scores="independent", threshold=0.99)
    with open_oracle(settings, ledger_path, "train", 5) as oracle:
        assert oracle.score(["free"])[0].verdict.label == "none"
    assert starts == [("hf:m", "--scores=independent")]


def test_it_is_known_by_its_spec_and_not_its_port(starts, ledger_path):
    cached = []
    for options in ({}, {}, {"model": "py:other:f"}, {"threshold": 0.9}):
        settings = OracleSettings(**{"model": "py:m:f", **options})
        with open_oracle(settings, ledger_path, "train", 5) as oracle:
            cached.append(oracle.score(["free"])[0].cached)
    assert cached == [False, True, False, False]
    given = parse("--model", "py:m:f")
    assert (given.public()["url"], oracle_arguments(given, given.name)) == (
        "py:m:f",
        ["--model", "py:m:f"],
    )


def test_a_command_needs_one_of_the_two():
    def command(oracle: Oracle) -> None: ...

    with pytest.raises(InputError, match="--oracle URL or --model SPEC"):
        invoke(command)


def test_a_model_that_cannot_be_loaded_is_bad_input(tmp_path):
    with pytest.raises(InputError, match=r"missing\.joblib"):
        parse("--model", tmp_path / "missing.joblib")


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    import joblib
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.naive_bayes import MultinomialNB
    from sklearn.pipeline import make_pipeline

    path = tmp_path_factory.mktemp("model") / "filter.joblib"
    pipeline = make_pipeline(CountVectorizer(), MultinomialNB())
    joblib.dump(pipeline.fit(["free prize", "lunch today"], ["spam", "ham"]), path)
    return path


def listens(url):
    with socket.socket() as sock:
        return sock.connect_ex((url.host, url.port)) == 0


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_real_server_answers_and_ends_with_its_owner(model_file, ledger_path, ending):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", OWNER, model_file], text=True, **pipes) as owner:
        url = httpx.URL(owner.stdout.readline().strip())
        assert url.host == "127.0.0.1"
        with open_oracle(OracleSettings(url=str(url)), ledger_path, "train", 5) as oracle:
            assert oracle.score(["a prize"])[0].verdict.label == "spam"
        owner.send_signal(ending)
    deadline = time.monotonic() + 60
    while listens(url):
        assert time.monotonic() < deadline
        time.sleep(0.05)
