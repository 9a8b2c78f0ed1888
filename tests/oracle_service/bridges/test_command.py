import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

ECHO = "cmd:cat"


def eventually(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(pid):
    try:
        os.kill(pid, 0)
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return True


def test_a_number_counts_whatever_the_exit_status(served, script):
    client = served(script("cat; echo; echo a warning >&2; exit 2"), "--classes=ok,bad")
    assert client.scores("0.75") == [{"ok": 0.25, "bad": 0.75}]
    assert client.verdicts("0.5", "4.9e-1", "-3", "+12") == ["bad", "ok", "ok", "bad"]
    assert served(ECHO, "--threshold=5").verdicts("4.9", "5") == ["ham", "spam"]


@pytest.mark.parametrize(
    "printed", ["", "nan", "inf", "1e999", "1_0", "0,9", "٣", "error 404", "0.1\n0.9", "S 0.9"]
)
def test_nonsense_is_an_error_of_its_own_text(served, printed):
    answer = served(ECHO).score("0.75", printed, "0.25")
    problem = answer.json()
    assert answer.status_code == 500 and problem["type"].endswith("texts-failed")
    assert [scores and scores["spam"] for scores in problem["scores"]] == [0.75, None, 0.25]
    assert [bool(error) for error in problem["errors"]] == [False, True, False]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("echo 0.1; kill -9 $$", "was killed"),
        ("echo no word list >&2; exit 3", "nothing and exited with 3: 'no word list'"),
        ("yes 1", "printed over"),
    ],
)
def test_the_cause_is_named(served, script, body, cause):
    assert cause in served(script(body)).score("x").json()["detail"]


@pytest.mark.parametrize("closing", ["", "exec >&- 2>&-;"])
def test_a_command_that_hangs_is_ended_with_its_children(served, script, tmp_path, closing):
    spec = script(f"echo 0.1; {closing} sleep 600 & echo $! > pid; wait")
    assert "did not end within 1 s" in served(spec, "--timeout=1").score("x").json()["detail"]
    for pid in [path.read_text() for path in tmp_path.glob("pid")]:
        eventually(lambda pid=pid: not pid or has_ended(int(pid)))


def test_a_child_left_behind_holds_nothing_up(served, script, tmp_path):
    client = served(script("sleep 600 & echo $! > pid; echo 0.9"), "--timeout=300")
    assert client.verdicts("x" * 400_000) == ["spam"]
    eventually(lambda: has_ended(int((tmp_path / "pid").read_text())))


def test_a_running_command_ends_when_its_server_is_killed(script, tmp_path):
    spec, pid = script("sleep 600 & echo $! > new; mv new pid; wait"), tmp_path / "pid"
    code = "import sys, shlex, oracle_service.bridges.command as p\n"
    code += "p.Runner(600).run(shlex.split(sys.argv[1][4:]), b'')"
    with subprocess.Popen([sys.executable, "-c", code, spec]) as server:
        eventually(pid.exists)
        server.kill()
    eventually(lambda: has_ended(int(pid.read_text())))


@pytest.mark.parametrize(("mail", "encoding"), [("text", "utf-8"), ("raw", "latin-1")])
def test_the_text_arrives_on_standard_input_alone(served, script, tmp_path, mail, encoding):
    text = "$(touch ran) `touch ran`; café \xff\0\r\n"
    served(script('cat > got; echo "$#"'), "--mail", mail).scores(text)
    assert (tmp_path / "got").read_bytes() == text.encode(encoding)
    assert not (tmp_path / "ran").exists()


def test_what_is_no_raw_mail_is_refused_and_not_counted(served):
    client = served(ECHO, "--mail=raw")
    assert client.score("1", "я").status_code == 422
    assert client.get("/usage").json()["queries"] == 0


def test_the_budget_holds(served):
    client = served(ECHO, "--budget=3")
    assert [client.score("1", "x").status_code for _ in range(2)] == [500, 429]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["cmd:"], "Expected cmd:COMMAND"),
        (["cmd:cat 'x"], "No closing quotation"),
        (["cmd:no-such-filter -x"], "no such program"),
        (["cmd:cat | wc"], "without a shell"),
        ([ECHO, "--classes=a,b,c"], "two classes"),
    ],
)
def test_a_bad_command_is_refused_at_the_start(served, arguments, cause):
    assert cause in served(*arguments)
