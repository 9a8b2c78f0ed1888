"""Ctrl-C and SIGTERM end both commands, as real processes, and a scan then resumes."""

import json
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from attacker.store.results_file import read_results
from tests.engine.tiny import MESSAGES, process, wait_until
from tests.oracle import fakes
from tests.servers import serve_app

SIGNALS = [signal.SIGINT, signal.SIGTERM]
PATIENCE = 60
"""The seconds after which a process counts as stuck. What it waits for takes an hour."""


@pytest.fixture
def oracle():
    fake = fakes.FakeOracle()
    with serve_app(fake) as base:
        fake.url = f"{base}/score"
        yield fake


@pytest.fixture
def scan(oracle, tmp_path):
    data = tmp_path / "messages.jsonl"
    data.write_text("\n".join(json.dumps({"text": m.text, "label": m.label}) for m in MESSAGES))
    options = ["--oracle", oracle.url, "--data", data, "--budget", 300, "--timeout", 3600]
    return lambda run: process("attacker", "scan", *options, "--run", tmp_path / run)


@pytest.mark.parametrize("number", SIGNALS, ids=lambda number: number.name)
def test_a_scan_ends_although_its_oracle_hangs(scan, oracle, number):
    oracle.always = lambda texts: len(oracle.received) > 100 and fakes.hang(texts)
    with scan("run") as child:
        wait_until(lambda: len(oracle.received) > 100)
        child.send_signal(number)
        assert child.wait(PATIENCE) == 128 + number
        assert "Traceback" not in child.stdout.read()


def test_a_scan_that_is_resumed_after_each_signal_ends_as_an_uninterrupted_one(
    scan, oracle, tmp_path
):
    with scan("straight") as child:
        assert child.wait(PATIENCE) == 0, child.stdout.read()
    straight, oracle.batches = oracle.received, []

    for number, share in zip(SIGNALS, (0.3, 0.6), strict=True):
        with scan("resumed") as child:

            def interrupt(texts, child=child, number=number, share=share):
                if len(oracle.received) > share * len(straight):
                    oracle.always = None
                    child.send_signal(number)

            oracle.always = interrupt
            assert child.wait(PATIENCE) == 128 + number, child.stdout.read()
    with scan("resumed") as child:
        assert child.wait(PATIENCE) == 0, child.stdout.read()

    rows = read_results(tmp_path / "straight")
    assert any(row.status == "flipped" for row in rows)
    assert read_results(tmp_path / "resumed") == rows
    assert sorted(oracle.received) == sorted(straight)


STUCK_MODEL = """
import pathlib, time
def score(texts):
    pathlib.Path(__file__).with_name("stuck").touch()
    time.sleep(3600)
"""


def has_ended(worker):
    try:
        return worker.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(("number", "workers"), [(signal.SIGINT, 1), (signal.SIGTERM, 2)])
def test_the_oracle_and_its_workers_end_although_the_model_hangs(tmp_path, number, workers):
    (tmp_path / "model.py").write_text(STUCK_MODEL)
    options = ["--model", f"py:{tmp_path}/model.py:score", "--port", 0, "--workers", workers]
    with ThreadPoolExecutor() as pool, process("oracle_service", "serve", *options) as child:
        [url] = re.findall(r"http://127\.0\.0\.1:\d+/score", child.stdout.readline())
        pool.submit(httpx.post, url, json={"texts": ["hello"]}, timeout=PATIENCE)
        wait_until((tmp_path / "stuck").exists)
        children = psutil.Process(child.pid).children()
        child.send_signal(number)
        code = child.wait(PATIENCE)
        assert code == 128 + number or (code == 0 and workers > 1)  # As uvicorn's supervisor ends.
        wait_until(lambda: all(map(has_ended, children)))


def test_sigterm_while_a_model_loads_is_not_blamed_on_the_model(tmp_path):
    (tmp_path / "model.py").write_text(f"{STUCK_MODEL}score([])")
    options = ["--model", f"py:{tmp_path}/model.py:score", "--port", 0]
    with process("oracle_service", "serve", *options) as child:
        wait_until((tmp_path / "stuck").exists)
        child.terminate()
        assert (child.wait(PATIENCE), child.stdout.read()) == (128 + signal.SIGTERM, "")


def test_a_signal_to_a_forked_child_does_not_end_its_parent():
    script = """
import multiprocessing, signal, time
from shared.signals import ending_within, unwind_on_signals
unwind_on_signals()
with ending_within(0):
    fork = multiprocessing.get_context("fork")
    child = fork.Process(target=signal.raise_signal, args=[signal.SIGINT])
    child.start()
    child.join()
    time.sleep(0.5)
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=PATIENCE)
    assert ended.returncode == 0, ended.stderr
