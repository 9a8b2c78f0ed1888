"""Both programs, as real processes, on a Python without the names that Windows lacks."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from attacker.store.results_file import read_results
from tests.engine.tiny import process, wait_until
from tests.test_signals import PATIENCE, STUCK_MODEL, has_ended

AS_ON_WINDOWS = """
import os, signal, sys
for name in "fork getpgid getuid killpg register_at_fork set_blocking setpgid setsid".split():
    delattr(os, name)
for name in "SIGALRM SIGHUP SIGKILL SIGPIPE SIGQUIT SIGUSR1 alarm pthread_kill".split():
    delattr(signal, name)
sys.modules.update(dict.fromkeys(["grp", "pty", "pwd", "resource", "termios", "uvloop"]))
"""
MODEL = """
import os, pathlib
from shared.data import load_messages
assert not hasattr(os, "killpg")
pathlib.Path(__file__).with_name("pid").write_text(str(os.getpid()))
SPAM = {message.text for message in load_messages("sample") if message.label == "spam"}
def score(texts):
    return [0.9 if text in SPAM else 0.1 for text in texts]
"""


@pytest.fixture(autouse=True)
def _as_on_windows(tmp_path, monkeypatch):
    """Applies to each Python that the test starts, and to those that it starts in turn."""
    (tmp_path / "sitecustomize.py").write_text(AS_ON_WINDOWS)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path]))


@pytest.fixture
def scan(tmp_path):
    def start(code="", model=f"py:{tmp_path}/model.py:score"):
        (tmp_path / "model.py").write_text(code)
        options = ["--data", "sample", "--budget", 300, "--max-test", 3, "--run", tmp_path / "run"]
        return process("attacker", "scan", "--model", model, "--classes", "ham,spam", *options)

    return start


def test_a_scan_of_a_model_works_and_ends_with_its_server(scan, tmp_path):
    with scan(MODEL) as child:
        assert child.wait(PATIENCE) == 0, child.stdout.read()
    assert any(row.status == "flipped" for row in read_results(tmp_path / "run"))
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))


def test_a_stuck_server_ends_when_its_owner_is_killed(scan, tmp_path):
    with scan(STUCK_MODEL) as child:
        wait_until((tmp_path / "stuck").exists)
        [server] = psutil.Process(child.pid).children()
    wait_until(lambda: has_ended(server))


def test_a_command_as_a_model_is_refused_with_the_remedies(scan, tmp_path):
    with scan(model="cmd:cat") as child:
        said = child.stdout.read()
        assert child.wait() == 2, said
    assert "WSL" in said and "--oracle URL" in said and "Traceback" not in said
    assert not (tmp_path / "run").exists()


def test_a_held_signal_reaches_its_handler_though_os_kill_would_end_the_process():
    script = """
import os, signal, time
from attacker.core import signals
os.kill, signals.LONGEST_HOLD = lambda _, number: os._exit(number), 0
with signals.HeldSignal():
    signal.raise_signal(signal.SIGINT)
    while True:
        time.sleep(0.01)
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=PATIENCE)
    assert ended.returncode == -signal.SIGINT and b"KeyboardInterrupt" in ended.stderr
