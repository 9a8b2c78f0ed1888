import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from attacker.core.errors import OracleError
from attacker.oracle.client import open_oracle
from attacker.oracle.ledger import Ledger, LedgerError
from attacker.oracle.settings import OracleSettings
from tests.oracle import fakes
from tests.oracle.fakes import FakeOracle, numbered, spam_scores, status

WORKER = """
import sys
from pathlib import Path
from attacker.oracle.client import open_oracle
from attacker.oracle.settings import OracleSettings

url, ledger, budget, word = sys.argv[1:]
settings = OracleSettings(url=url, batch_size=5, concurrency=1)
with open_oracle(settings, Path(ledger), "train", int(budget)) as oracle:
    oracle.score([f"{word} {'x' * number}" for number in range(40)])
"""
FAULTS = [None, None, *map(status, (400, 413, 429, 500)), fakes.nan, fakes.wrong_count, fakes.html]


def start_worker(url, ledger_path, budget, word="text", **options):
    command = [sys.executable, "-c", WORKER, url, ledger_path, str(budget), word]
    return subprocess.Popen(command, **options)


@pytest.mark.parametrize("budget", range(12))
def test_the_budget_may_end_at_any_text(connect, budget):
    fake, texts = FakeOracle(), numbered(10)
    oracle = connect(fake, budget, batch_size=3)
    missing = [answer.missing for answer in oracle.score(texts)]
    assert missing == ([None] * budget + ["budget"] * 10)[:10]
    assert sorted(fake.received) == texts[:budget]
    assert oracle.remaining == max(0, budget - 10)


@settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    faults=st.lists(st.sampled_from(FAULTS), max_size=8),
    calls=st.lists(st.lists(st.sampled_from(numbered(9)), max_size=9), min_size=1, max_size=3),
    batch_size=st.integers(1, 6),
    cap=st.integers(0, 4),
    fresh=st.booleans(),
    budget=st.integers(0, 20),
)
def test_no_mix_of_faults_and_restarts_overruns_a_limit(
    serve, faults, calls, batch_size, cap, fresh, budget
):
    fake = FakeOracle(faults=faults)
    options = OracleSettings(url=serve(fake), batch_size=batch_size, backoff=0)
    with tempfile.TemporaryDirectory() as folder:
        for texts in calls:
            with open_oracle(options, Path(folder, "ledger"), "train", budget) as oracle:
                with suppress(OracleError):
                    answers = oracle.score(texts, fresh=fresh, owners=texts, cap=cap)
                    for text, answer in zip(texts, answers, strict=True):
                        assert answer.missing or answer.verdict.scores == spam_scores(text)
                        assert answer.missing != "budget" or oracle.remaining == 0
                assert oracle.spent == len(fake.received) <= budget
                for text, count in Counter(fake.received).items():
                    assert oracle.spent_by(text) == count <= cap


def test_equal_texts_share_a_query_booked_to_an_owner_with_room(connect):
    fake = FakeOracle()
    oracle = connect(fake)
    oracle.score(["first"], owners=["full"])
    answers = oracle.score(["a", "a", "a", "b"], owners=["full", "x", "y", "full"], cap=1)
    assert [answer.missing for answer in answers] == [None, None, None, "cap"]
    assert fake.received == ["first", "a"]
    assert [oracle.spent_by(owner) for owner in ("full", "x", "y")] == [1, 1, 0]


@pytest.mark.parametrize(("budget", "cap"), [(2, None), (None, 2)])
def test_a_failure_that_uses_up_a_limit_is_still_an_error(connect, budget, cap):
    oracle = connect(FakeOracle(always=status(503)), budget)
    (answer,) = oracle.score(["a"], owners=["x"], cap=cap)
    assert (answer.missing, oracle.spent) == ("error", 2)


def test_the_cache_is_free_and_holds_the_latest_answer(connect):
    fake = FakeOracle()
    oracle = connect(fake, 2)
    oracle.score(["free"])
    fake.score = lambda text: {"ham": 1e-300, "spam": 0.0}
    (live,) = oracle.score(["free"], fresh=True)
    (stored,) = connect(fake, 2).score(["free"], owners=["x"], cap=0)
    assert (live.cached, stored.cached, live.verdict.label) == (False, True, "ham")
    assert stored.verdict == live.verdict


@pytest.mark.parametrize(
    "change",
    [{"path": "/v2"}, {"path": "/score?m=b"}, {"account": "other"}, {"label_map": {"ham": "ok"}}],
)
def test_cached_answers_belong_to_one_url_account_and_reading(connect, ledger_path, change):
    connect().score(["a"])
    (answer,) = connect(**change).score(["a"])
    assert not answer.cached
    with Ledger(ledger_path) as ledger:
        assert list(ledger.answers(change.get("account", "train"))) == [("a", answer.verdict)]


def test_a_restart_remembers_what_zero_stands_for(connect):
    fake = FakeOracle(lambda text: {"ham": float(text), "spam": 1.0})
    _, before = connect(fake).score(["1e-20", "0"])
    assert connect(fake).score(["0.0"])[0].verdict == before.verdict


def test_threads_share_one_budget(connect):
    fake = FakeOracle(faults=[None, status(503), None, status(413)] * 3)
    oracle = connect(fake, 151, batch_size=4)
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(oracle.score, [numbered(20, word) for word in range(16)]))
    assert oracle.spent == len(fake.received) == 151


def test_processes_share_one_budget(serve, ledger_path):
    fake = FakeOracle()
    workers = [start_worker(serve(fake), ledger_path, 73, word) for word in "abc"]
    assert [worker.wait() for worker in workers] == [0, 0, 0]
    assert len(fake.received) == 73


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_killed_process_has_paid_for_its_last_request_and_keeps_its_answers(serve, ledger_path):
    def kill(texts):
        worker.kill()
        worker.wait()

    fake = FakeOracle(faults=[None, None, kill, kill])
    for code in (-signal.SIGKILL, -signal.SIGKILL, 0):
        worker = start_worker(serve(fake), ledger_path, 42)
        assert worker.wait() == code
        with Ledger(ledger_path) as ledger:
            assert ledger.spent("train") == len(fake.received)
    assert len(fake.received) == 42
    assert [fake.received.count(text) for text in numbered(16)] == [1] * 10 + [3] * 5 + [1]


def test_a_full_disk_sends_nothing_unrecorded_and_loses_nothing(connect):
    fake = FakeOracle()
    oracle = connect(fake)
    oracle.score(["kept"])
    oracle.connection.ledger._db.execute("PRAGMA max_page_count = 1")  # as SQLite sees a full disk
    with pytest.raises(LedgerError, match="disk is full"):
        oracle.score(["long" * 10_000])
    assert fake.received == ["kept"]
    later = connect(fake)
    assert later.score(["kept"])[0].cached
    assert later.spent == 1


def test_a_write_that_fails_after_sending_keeps_the_count(serve, ledger_path):
    resource = pytest.importorskip("resource")
    if not hasattr(resource, "prlimit"):
        pytest.skip("needs Linux to limit another process's files")

    def fill_the_disk(texts):
        resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (1, 1))

    fake = FakeOracle(faults=[None, fill_the_disk])
    worker = start_worker(serve(fake), ledger_path, 40, stderr=subprocess.PIPE)
    assert b"Is the disk full?" in worker.communicate()[1]
    with Ledger(ledger_path) as ledger:
        assert ledger.spent("train") == len(fake.received) == 10
        assert [text for text, _ in ledger.answers("train")] == numbered(5)


def test_any_string_survives(connect, ledger_path):
    texts = ["a\x00b", "a\x00c", "\ud800", "\udfff x", "", "'); DROP TABLE queries; --", "😀"]
    oracle = connect()
    oracle.score(texts, owners=texts)
    assert all(answer.cached for answer in oracle.score(texts))
    with Ledger(ledger_path) as ledger:
        assert [(e.text, e.owner) for e in ledger.entries()] == [(text, text) for text in texts]


def test_a_newer_ledger_is_refused(ledger_path):
    Ledger(ledger_path).close()
    with closing(sqlite3.connect(ledger_path)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(LedgerError, match="version 99"):
        Ledger(ledger_path)


def test_another_file_is_refused_and_left_alone(ledger_path):
    with closing(sqlite3.connect(ledger_path)) as db:
        db.execute("CREATE TABLE customers (name)")
    for content in (ledger_path.read_bytes(), b"not a database, but long enough to look at"):
        ledger_path.write_bytes(content)
        with pytest.raises(LedgerError, match="not a"):
            Ledger(ledger_path)
        assert ledger_path.read_bytes() == content
