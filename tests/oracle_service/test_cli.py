import json
import re
import socket
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import pytest
from fastapi.testclient import TestClient

from attacker.oracle.ledger import Ledger
from oracle_service.models.storage import load_classifier
from oracle_service.service import app as server
from shared.terminal import printable
from shared.web import listen
from tests.oracle_service.conftest import GUARD_ONLY


def test_train_takes_options_from_the_environment_and_prints_its_figures(
    command, tmp_path, monkeypatch
):
    monkeypatch.setenv("DANCIN_ORACLE_DATA", "sample")
    monkeypatch.setenv("DANCIN_ORACLE_MODEL", "logistic")
    code, out, _ = command("train", "--out", tmp_path / "new" / "model")
    assert code == 0
    assert re.search(
        r"Accuracy +\d+\.\d\d%\nAUC +[01]\.\d{4}\n.*spam. missed.*\nHonest.*blocked", out
    )
    assert load_classifier(str(tmp_path / "new" / "model")).kind == "logistic"


@pytest.mark.parametrize(("flags", "tries_more"), [([], True), (GUARD_ONLY, False)])
def test_harden_prints_before_and_after(command, tmp_path, flags, tries_more):
    results, model = tmp_path / "results.jsonl", tmp_path / "model"
    results.write_text(json.dumps({"original": "Win", "label": "spam", "rewrite": "Get"}))
    code, out, err = command(
        "harden", "--data=sample", "--rewrites", results, "--out", model, *flags
    )
    assert code == 0
    assert re.search(r"before +after\nAccuracy +\S+% +\S+%", out)
    assert "Adding 1 rewrites" in err
    assert ("One-way backstop" in out) == tries_more
    assert load_classifier(str(model)).classes == ["ham", "spam"]


@pytest.mark.parametrize(
    ("rows", "code", "says"),
    [
        ([("a b", "ham"), ("c d", "ham")], 2, "only the class 'ham'"),
        ([("a b", None)], 2, "no labels"),
        ([("a" * n, f"id {n}") for n in range(1, 30)], 2, "--label-column"),
        ([("a b", "ham"), ("c d", "spam")], 0, "too few"),
    ],
)
def test_unfit_data_is_explained(command, tmp_path, rows, code, says):
    data = tmp_path / "data.jsonl"
    data.write_text("\n".join(json.dumps({"text": text, "label": label}) for text, label in rows))
    result = command("train", "--data", data, "--out", tmp_path / "model")
    assert result[0] == code
    assert says in result[1] + result[2]


def test_bad_paths_and_a_taken_port_end_in_one_message(command, model_file, tmp_path):
    out = tmp_path / "model"
    with listen("127.0.0.1", 0) as taken:
        for arguments, cause in [
            (["serve", "--model", model_file, "--port", taken.getsockname()[1]], "another --port"),
            (["serve", "--port=0", "--model", "no\x1b[2Jfile"], r"no model file no\x1b[2Jfile"),
            (["serve", "--model", model_file, "--port=0", "--api-key="], "--api-key is empty"),
            (["train", "--data=sample", "--out", model_file / "x"], "not a writable folder"),
            (["harden", "--data=sample", "--out", out, "--rewrites", out], "No such file"),
        ]:
            code, _, err = command(*arguments)
            assert (code, err.count("\n")) == (2, 1)
            assert cause in err


@pytest.mark.parametrize(
    ("host", "key", "warns"),
    [("0.0.0.0", "", True), ("0.0.0.0", "k", False), ("127.0.0.1", "", False)],
)
def test_an_open_port_with_no_key_gets_a_warning(
    command, model_file, monkeypatch, host, key, warns
):
    monkeypatch.setenv("DANCIN_ORACLE_API_KEY", key)
    with socket.socket() as deaf:
        deaf.bind((host, 0))
        monkeypatch.setattr(server, "listen", lambda *_: deaf)
        monkeypatch.setattr(server, "serve", lambda *_: None)
        code, _, err = command("serve", "--model", model_file)
    assert (code, "--api-key" in err) == (0, warns)


def test_printable_spells_out_controls_and_keeps_every_script():
    assert printable("é\x1b[0m\n\u202e\ud800 👩‍🔬") == r"é\x1b[0m\n\u202e\ud800 👩‍🔬"


def test_several_workers_share_one_exact_budget(model_file):
    options = ["--model", model_file, "--port=0", "--workers=2", "--budget=100"]
    arguments = [sys.executable, "-m", "oracle_service", "serve", *options]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            [url] = re.findall(r"(http://127\.0\.0\.1:\d+)/score", process.stderr.readline())
            fresh_connections = {"Connection": "close"}
            with (
                httpx.Client(base_url=url, timeout=120, headers=fresh_connections) as client,
                ThreadPoolExecutor(16) as pool,
            ):
                batches = [{"texts": ["a", "b", "c"]}] * 200
                answers = pool.map(lambda batch: client.post("/score", json=batch), batches)
                assert sorted(answer.status_code for answer in answers) == [200] * 33 + [429] * 167
                assert client.get("/usage").json() == {"queries": 99, "budget": 100}
        finally:
            process.terminate()
        assert "Traceback" not in process.stderr.read()


@pytest.fixture
def start(command, model_file, monkeypatch):
    """`serve` up to the point where it would answer: its exit code, stderr and a client."""

    def run(*options):
        apps = []
        monkeypatch.setattr(server, "serve", lambda make_app, _: apps.append(make_app()))
        code, _, err = command("serve", "--model", model_file, "--port=0", *options)
        return code, err, TestClient(apps[0]) if apps else None

    return run


def test_host_names_come_from_the_option_or_its_variable(start, monkeypatch):
    def answered(client):
        hosts = ("oracle", "a.example", "b.example")
        return [host for host in hosts if client.get("/health", headers={"Host": host}).is_success]

    assert answered(start()[2]) == []
    assert answered(start("--allow-host=a.example", "--allow-host=b.example")[2]) == [
        "a.example",
        "b.example",
    ]
    monkeypatch.setenv("DANCIN_ORACLE_ALLOW_HOST", "oracle,b.example")
    assert answered(start()[2]) == ["oracle", "b.example"]


def test_a_usage_file_that_is_another_file_is_left_alone(start, model_file, tmp_path):
    (tmp_path / "one byte").write_text("\n")  # SQLite takes it for an empty database.
    (tmp_path / "link to the model").symlink_to(model_file)
    with closing(sqlite3.connect(tmp_path / "other")) as other:
        other.executescript("CREATE TABLE usage (user, queries); PRAGMA user_version = 1")
    Ledger(tmp_path / "ledger").close()
    with Ledger(tmp_path / "open ledger"):
        before = {path: path.read_bytes() for path in tmp_path.iterdir()}
        for name in ("one byte", "link to the model", "other", "ledger", "open ledger"):
            code, err, _ = start("--usage-file", tmp_path / name)
            assert code == 2 and "--overwrite" in err
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_usage_file_keeps_its_count_even_with_overwrite(start, tmp_path):
    (path := tmp_path / "count?#%20").write_text("some notes")
    for queries, options in enumerate([["--overwrite"], [], ["--overwrite"]], 1):
        with start("--usage-file", path, *options)[2] as client:
            client.post("/score", json={"texts": ["a"]})
            assert client.get("/usage").json()["queries"] == queries


def test_help_and_serving_import_no_more_than_they_need(model_file):
    script = f"""
import sys
import oracle_service.cli
assert not {{"scipy", "joblib", "fastapi"}} & set(sys.modules)
import oracle_service.service.app
from oracle_service.bridges.spec import ModelSpec
ModelSpec({str(model_file)!r}, guard=True).open().probabilities(["a text"])
assert not {{"sklearn", "torch", "oracle_service.training"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
