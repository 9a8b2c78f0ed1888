import json
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from oracle_service.models.storage import load_classifier
from oracle_service.service import server
from shared.terminal import printable
from shared.web import listen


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


@pytest.mark.parametrize(("flag", "has_pairs"), [("--defences", True), ("--no-defences", False)])
def test_harden_prints_before_and_after(command, tmp_path, flag, has_pairs):
    results, model = tmp_path / "results.jsonl", tmp_path / "model"
    results.write_text(json.dumps({"original": "Win", "label": "spam", "rewrite": "Get"}))
    code, out, err = command("harden", "--data=sample", "--rewrites", results, "--out", model, flag)
    assert code == 0
    assert re.search(r"before +after\nAccuracy +\S+% +\S+%", out)
    assert "Adding 1 rewrites" in err
    stored = load_classifier(str(model))
    assert bool(len(getattr(stored, "model", stored).pairs)) == has_pairs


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
