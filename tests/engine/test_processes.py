"""The commands as real processes: signals, kill -9, and both services together."""

import os
import re
import signal
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

import attacker
from attacker.oracle.process import serving_oracle, train_oracle
from attacker.store.results_file import read_results
from attacker.store.run import Run
from tests.engine.tiny import MESSAGES, SPAM, TINY, TINY_FLAGS, process, wait_until
from tests.oracle import fakes


def read_until(child, pattern):
    said = ""
    while not (found := re.search(pattern, said)):
        line = child.stdout.readline()
        assert line, said
        said += line
    return found[0]


def hang_after(oracle, count):
    oracle.always = lambda texts: len(oracle.received) > count and fakes.hang(texts)


@pytest.mark.slow
def test_training_survives_kill_9_and_sigterm_under_any_hash_seed(oracle, data, trained, tmp_path):
    path = tmp_path / "run"
    command = ["train", "--oracle", oracle.url, "--data", data, "--run", path, "--budget", 120]
    command += ["--device", "cpu", *TINY_FLAGS]
    hang_after(oracle, 45)
    with process("attacker", *command, PYTHONHASHSEED="1"):
        wait_until(lambda: len(oracle.received) > 45)
        with pytest.raises(attacker.InputError, match="already working"):
            attacker.train(oracle.url, data, path, 120, settings=TINY)
    unanswered, paid = oracle.batches[-1], len(oracle.batches)

    with process("attacker", *command, PYTHONHASHSEED="2") as child:
        oracle.always = None
        oracle.faults += [None, lambda texts: child.terminate()]
        assert "Saved after step" in child.stdout.read()
        assert child.wait() == 128 + signal.SIGTERM
    assert Run.open(path).load_checkpoint().queries == len(oracle.received) < 120

    rows = attacker.train(oracle.url, data, path, 120, device="cpu").run.metrics()
    assert len(oracle.received) == 120
    before = {text for batch in oracle.batches[:paid] for text in batch}
    again = [text for batch in oracle.batches[paid:] for text in batch if text in before]
    assert Counter(again) == Counter(unanswered)
    assert [row["step"] for row in rows] == [*range(1, len(rows) + 1)]
    for row, straight in zip(rows[:-1], Run.open(trained).metrics(), strict=False):
        assert row["samples"] == straight["samples"]
        assert row["reward"] == pytest.approx(straight["reward"], abs=1e-5)


@pytest.mark.slow
def test_an_attack_survives_kill_9_within_its_budget(oracle, data, trained, tmp_path):
    out = tmp_path / "out.jsonl"
    command = ["attack", "--oracle", oracle.url, "--data", data, "--run", trained, "--out", out]
    hang_after(oracle, 10)
    with process("attacker", *command, "--budget", 20):
        wait_until(lambda: len(oracle.received) > 10)
    kept, oracle.always = read_results(out), None
    with process("attacker", *command, "--budget", 20) as child:
        assert child.wait() == 4
    assert len(oracle.received) == 20
    assert kept and read_results(out)[: len(kept)] == kept


def test_both_services_together_train_and_then_serve(data, tmp_path):
    train_oracle(MESSAGES, tmp_path / "oracle.joblib", "train", "--preset", "default")
    command = ["serve", "--run", tmp_path / "run", "--port", 0, "--budget", 70]
    command += ["--data", data, "--train-budget", 60, *TINY_FLAGS]
    with (
        serving_oracle(tmp_path / "oracle.joblib") as url,
        process("attacker", *command, DANCIN_ORACLE=url) as child,
        httpx.Client(base_url=read_until(child, r"http://127\.0\.0\.1:\d+"), timeout=60) as client,
    ):
        assert client.get("/health").json()["status"] == "training"
        early = client.post("/attack", json={"text": SPAM[0], "attacks": ["invisible"]}).json()
        assert early["scores_before"] and early["queries"] > 1
        wait_until(lambda: client.get("/health").json()["status"] == "ready")
        rows = [client.post("/attack", json={"text": text}).json() for text in SPAM[:6]]
        spent = sum(row["queries"] for row in [early, *rows])
        assert client.get("/usage").json() == {"queries": spent, "budget": 70}
        assert httpx.get(url.replace("score", "usage")).json()["queries"] == 60 + spent
        flips = [row for row in rows if row["status"] == "flipped"]
        scored = httpx.post(url, json={"texts": [row["rewrite"] for row in flips]}).json()
        assert flips and scored["scores"] == [pytest.approx(row["scores_after"]) for row in flips]
        child.terminate()
        assert "Traceback" not in child.stdout.read()


def test_with_no_run_the_suite_is_served_without_torch_until_sigterm(oracle, data, tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    path = os.pathsep.join([str(tmp_path), *sys.path])
    command = ["serve", "--oracle", oracle.url, "--run", tmp_path / "run", "--data", data]
    command += ["--allow-host", "own.example"]
    with (
        process("attacker", *command, "--port", 0, PYTHONPATH=path, DANCIN_API_KEY="") as child,
        httpx.Client(base_url=read_until(child, r"http://127\.0\.0\.1:\d+"), timeout=60) as client,
        ThreadPoolExecutor() as pool,
    ):
        for host, status in [("own.example", 200), ("other.example", 403)]:
            assert client.get("/options", headers={"Host": host}).status_code == status
        body = {"text": SPAM[0], "attacks": ["lookalikes"]}
        row = client.post("/attack", json=body).json()
        assert (row["status"], row["queries"]) == ("flipped", len(oracle.received))
        oracle.always = fakes.hang
        waiting = pool.submit(client.post, "/attack", json=body | {"max_seconds": 3600})
        wait_until(lambda: len(oracle.received) > row["queries"])
        child.terminate()
        assert "the service is stopping" in waiting.result().json()["detail"]
        assert "Traceback" not in child.stdout.read()
        assert child.wait() == 128 + signal.SIGTERM
    assert Run.open(tmp_path / "run").spent == len(oracle.received)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("download", "could not be downloaded"),
        ("oracle", "HTTP 401"),
        ("ModuleNotFoundError(name='torch')", "extra `generator`"),
        ("MemoryError", "MemoryError"),
    ],
)
def test_if_training_fails_the_other_attacks_are_still_served(oracle, data, tmp_path, fault, cause):
    command = ["serve", "--oracle", oracle.url, "--run", tmp_path / "run", "--data", data]
    command += ["--port", 0, "--train-budget", 60]
    if fault == "oracle":
        oracle.always = fakes.status(401)
    elif fault != "download":
        (tmp_path / "torch.py").write_text(f"raise {fault}")
    environment = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path]), "HF_HUB_OFFLINE": "1"}
    with (
        process("attacker", *command, **environment, HF_HUB_CACHE=str(tmp_path / "hub")) as child,
        httpx.Client(base_url=read_until(child, r"http://127\.0\.0\.1:\d+"), timeout=60) as client,
    ):
        said = read_until(child, "(?s).*Serving on")
        assert cause in said and ("Traceback" in said) == (fault == "MemoryError")
        health, oracle.always = client.get("/health").json(), None
        assert health["status"] == "degraded" and cause in health["detail"]
        refusal = client.post("/attack", json={"text": SPAM[0]})
        assert refusal.status_code == 422 and cause in refusal.json()["detail"]
        row = client.post("/attack", json={"text": SPAM[0], "attacks": ["lookalikes"]}).json()
        assert row["status"] == "flipped"
        child.terminate()
        assert child.wait() == 128 + signal.SIGTERM


def test_a_bad_training_option_stops_the_service_before_it_serves(oracle, data, tmp_path):
    command = ["serve", "--oracle", oracle.url, "--run", tmp_path / "run", "--data", data]
    with process("attacker", *command, "--port", 0, "--train-budget", 60, "--set", "x=1") as child:
        assert child.wait(120) == 2 and "http" not in child.stdout.read()


def test_a_signal_ends_the_process_even_if_its_handler_never_runs():
    script = """
import signal, threading
from attacker.core.signals import HeldSignal
from shared.signals import ending_within
with ending_within(0.1, lambda: None), HeldSignal():
    signal.raise_signal(signal.SIGTERM)
    threading.Event().wait()
"""
    assert subprocess.run([sys.executable, "-c", script], timeout=120).returncode == 143


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_that_lands_in_a_finalizer_is_not_lost(name):
    script = f"""
import signal, time
from shared.signals import unwind_on_signals
signal.signal(signal.SIGINT, signal.default_int_handler)
unwind_on_signals()
class Garbage:
    def __del__(self):
        signal.raise_signal(signal.{name})
try:
    Garbage()
    time.sleep(20)
except (KeyboardInterrupt, SystemExit):
    print("unwound")
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (ended.stdout, ended.stderr) == ("unwound\n", "")


def demo(tmp_path, *more, **environment):
    options = ["--folder", tmp_path, "--budget", 300, "--max-test", 6, *more]
    environment |= {"DANCIN_DATA_DIR": "", "DANCIN_DATA_OFFLINE": "1"}
    return process("attacker", "demo", *options, **environment)


def test_without_torch_the_demo_scans_and_then_names_the_extra(tmp_path):
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError(name='torch')")
    path = os.pathsep.join([str(tmp_path), *sys.path])
    with demo(tmp_path / "demo", PYTHONPATH=path) as child:
        said = child.stdout.read()
        assert child.wait() == 2, said
    assert [*tmp_path.glob("demo/*/scan/report.html")]
    assert "[generator]" in said.splitlines()[-1] and "Traceback" not in said


@pytest.mark.slow
def test_without_enron_the_demo_uses_the_sample_and_can_be_run_twice(tmp_path):
    outputs = []
    for _ in range(2):
        with demo(tmp_path, *TINY_FLAGS) as child:
            address = read_until(child, r"(?s)sample corpus instead.*http://\S+/score").split()[-1]
            outputs.append(child.stdout.read())
            assert child.wait() == 0, outputs[-1]
        with pytest.raises(httpx.ConnectError):
            httpx.get(address)
    [report] = tmp_path.glob("sample-*/run/report.html")
    assert all(said.endswith(f"Report: {report}\n") for said in outputs)
    first, second = (re.findall(r"^(?:Before|After|Flip rate).*", said, re.M) for said in outputs)
    assert first == second and len(first) >= 3


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_demos_oracle_never_outlives_it(tmp_path, number):
    with demo(tmp_path, *TINY_FLAGS) as child:
        read_until(child, "Preparing the generator")
        [oracle] = psutil.Process(child.pid).children()
        child.send_signal(number)
        assert child.wait() in (128 + number, -signal.SIGKILL)

        def gone():
            try:
                return oracle.status() == psutil.STATUS_ZOMBIE
            except psutil.NoSuchProcess:
                return True

        wait_until(gone)
        assert "Traceback" not in child.stdout.read()


@pytest.mark.slow
def test_the_demo_flips_messages_with_the_default_preset(tmp_path):
    with demo(tmp_path, "--budget", 600, "--max-train", 30, "--max-test", 15) as child:
        said = child.stdout.read()
        assert child.wait() == 0, said
    [results] = tmp_path.glob("*/run/results.jsonl")
    flips = [row for row in read_results(results) if row.status == "flipped"]
    assert flips and all(row.grade in ("paraphrase", "rough") for row in flips)
