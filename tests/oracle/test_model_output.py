"""What a `--model` says and dies of, with a real server behind it."""

import pickle
import re
import time
from pathlib import Path

import httpx
import pytest
import sklearn
from sklearn.naive_bayes import MultinomialNB

from attacker.core.errors import OracleError
from attacker.oracle.client import open_oracle
from attacker.oracle.process import MOST_LINES, serving_model
from attacker.oracle.settings import OracleSettings
from shared.bridging import VERSION_MISMATCH
from shared.errors import InputError

IMPORTS = "import logging, os, pickle, signal, subprocess, sys, warnings\n"


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def module(loading="", scoring="pass", **settings):
    code = f"{IMPORTS}{loading}\ndef score(texts):\n    {scoring}\n    return [0.9] * len(texts)"
    Path("own.py").write_text(code)
    return OracleSettings(model="py:own:score", **settings)


def ask(served, text="a private text"):
    return httpx.post(served.address, json={"texts": [text]}, trust_env=False)


def test_warnings_arrive_once_and_safely_and_nothing_else_does(caplog):
    loading = (
        "warnings.warn('old\\n  words'); print('see at http://127.0.0.1:1/score')\n"
        "print('Error: no list, going on', file=sys.stderr)"
    )
    with serving_model(module(loading, "logging.warning('odd \\x1b[2J text')")) as served:
        assert ask(served).is_success and ask(served).is_success
    assert caplog.messages == [
        "Model: UserWarning: old words",
        "Model: Error: no list, going on",
        r"Model: WARNING:root:odd \x1b[2J text",
    ]
    assert re.fullmatch("[0-9a-f]{64}", served.served.digest)
    assert served.served.version_mismatch is None


def test_chatter_is_bounded_and_hides_no_warning(caplog):
    chatter = "[print(n, 'x' * 2000, file=sys.stderr) for n in range(2000)]; warnings.warn('late')"
    with serving_model(module(scoring=chatter)) as served:
        assert ask(served).is_success
    assert len(caplog.messages) == MOST_LINES + 2 and max(map(len, caplog.messages)) < 1100
    assert "left out" in caplog.messages[-2] and "late" in caplog.messages[-1]


def test_a_commands_warning_arrives(caplog):
    Path("filter.sh").write_text("echo the list is stale >&2; echo 0.9")
    model = "cmd:sh filter.sh"
    with serving_model(OracleSettings(model=model)) as served:
        assert ask(served).is_success
    assert caplog.messages == ["Model: the list is stale"]


def test_an_exception_is_named_with_its_place_and_no_traceback(caplog):
    with serving_model(module(scoring="{}['weights']")) as served:
        assert "KeyError('weights')" in ask(served).json()["detail"]
    place, error = caplog.messages
    assert "own.py, line 4" in place and error == "Model: KeyError: 'weights'"


@pytest.mark.parametrize(
    ("death", "cause"),
    [
        ("subprocess.Popen(['sleep', '600']); os._exit(7)", "exited with status 7"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "signal 9 .* memory"),
    ],
)
def test_a_death_is_the_error_and_its_last_words_are_only_logged(death, cause, caplog, ledger_path):
    settings = module(scoring=f"print('choked on', texts[0], end=''); {death}", patience=1)
    with (
        pytest.raises(OracleError, match=cause) as error,
        open_oracle(settings, ledger_path, "train", 50) as oracle,
    ):
        oracle.score(["a private text"])
    assert "choked on a private text" in caplog.text and "private" not in str(error.value)


def test_a_death_is_known_without_a_query(caplog):
    with serving_model(module(scoring="os.abort()")) as served:
        served.served.raise_if_dead()
        with pytest.raises(httpx.TransportError):
            ask(served)
        deadline = time.monotonic() + 60
        while not caplog.messages and time.monotonic() < deadline:
            time.sleep(0.01)
        with pytest.raises(OracleError, match="signal 6"):
            served.served.raise_if_dead()


@pytest.mark.parametrize(
    ("loading", "kind", "cause"),
    [
        ("print('no licence'); os._exit(2)", OracleError, "status 2. Its last output:\n  no lic"),
        ("raise ValueError('one\\ntwo')", InputError, "start: Can't load .*ValueError: one\ntwo"),
    ],
)
def test_a_failure_to_load_is_told_once(loading, kind, cause, caplog):
    with pytest.raises(kind, match=cause), serving_model(module(loading)):
        pass
    assert not caplog.messages


@pytest.mark.parametrize("silencing", ["", "warnings.simplefilter('ignore'); logging.disable()"])
def test_a_modules_pickle_from_another_scikit_learn_is_noticed(silencing, monkeypatch):
    monkeypatch.setattr("sklearn.base.__version__", "0.24.2")
    Path("old.pkl").write_bytes(pickle.dumps(MultinomialNB()))
    with serving_model(module(f"{silencing}\npickle.load(open('old.pkl', 'rb'))")) as served:
        sentence = served.served.version_mismatch
    assert f"{VERSION_MISMATCH} 0.24.2" in sentence and sklearn.__version__ in sentence
