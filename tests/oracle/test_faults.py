import signal
import socket
import threading
import time
from types import SimpleNamespace

import pytest

from attacker.core.errors import OracleError
from attacker.oracle.faults import Fault, Kind
from attacker.oracle.ledger import Ledger
from attacker.oracle.retries import Breaker
from attacker.oracle.settings import OracleSettings
from tests.oracle import fakes
from tests.oracle.fakes import FakeOracle, batch_limit, numbered, poisoned, spam_scores, status


def scores(answers):
    return [answer.verdict and answer.verdict.scores for answer in answers]


@pytest.mark.parametrize(
    "fault",
    [
        *map(status, (408, 429, 500, 502, 503, 504)),
        status(400, {"error": "Model spam is not ready yet."}),
        status(413, headers={"Retry-After": "0"}),
        fakes.cut_off,
    ],
)
def test_a_passing_fault_is_retried_and_each_retry_is_a_query(connect, fault):
    fake, texts = FakeOracle(faults=[fault]), numbered(5)
    oracle = connect(fake)
    assert scores(oracle.score(texts)) == [*map(spam_scores, texts)]
    assert oracle.spent == len(fake.received) == 10


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (fakes.wrong_count, "wrong count of results: 1 for 2"),
        (fakes.nan, "NaN"),
        (fakes.html, "HTML"),
        (fakes.endless, "endless"),
        (status(200, {"hello": 1}), "not in the native format"),
    ],
)
def test_an_unusable_answer_is_an_error_and_is_not_cached(connect, fault, cause):
    oracle = connect(FakeOracle(faults=[fault]))
    for answer in oracle.score(["a", "b"]):
        assert (answer.verdict, answer.missing) == (None, "error")
        assert cause in answer.detail
    assert all(answer.verdict and not answer.cached for answer in oracle.score(["a", "b"]))


@pytest.mark.parametrize("fault", [fakes.hang, fakes.drip])
def test_the_timeout_covers_the_whole_request(connect, fault):
    (answer,) = connect(FakeOracle(always=fault), timeout=0.4, retries=0).score(["a"])
    assert "timed out" in answer.detail


@pytest.mark.parametrize("retries", [0, 2])
def test_retries_are_bounded(connect, retries):
    fake = FakeOracle(always=status(503))
    (answer,) = connect(fake, retries=retries).score(["a"])
    assert (answer.missing, answer.detail) == ("error", "HTTP 503: no")
    assert len(fake.received) == retries + 1


def test_without_retries_no_text_is_sent_twice(connect):
    fake = FakeOracle(always=batch_limit(2))
    answers = connect(fake, retries=0, batch_size=4).score(numbered(8))
    assert [answer.missing for answer in answers] == ["error"] * 4 + [None] * 4
    assert sorted(fake.received) == numbered(8)


@pytest.mark.parametrize(
    ("refusal", "wasted"),
    [
        (status(413), 32 + 16 + 8),
        (status(422, {"error": "batch size 32 > maximum allowed batch size 5"}), 32),
        (status(413, {"type": "urn:x:batch-too-large", "limit": 5}), 32),
    ],
)
def test_a_large_batch_is_split_and_the_size_remembered(connect, refusal, wasted):
    fake = FakeOracle(always=batch_limit(5, refusal))
    oracle = connect(fake)
    for texts in (numbered(40), numbered(40, "later")):
        assert scores(oracle.score(texts)) == [*map(spam_scores, texts)]
    assert oracle.spent == len(fake.received) == 80 + wasted


@pytest.mark.parametrize("code", [400, 413, 422, 424, 500])
def test_one_bad_text_fails_neither_its_batch_nor_later_ones(connect, code):
    fake = FakeOracle(always=poisoned("bad", code))
    oracle = connect(fake)
    answers = oracle.score([*numbered(4), "bad" * 1000, *numbered(5, "more")])
    assert [answer.missing for answer in answers] == [None] * 4 + ["error"] + [None] * 5
    oracle.score(numbered(11, "later"))
    assert len(fake.batches[-1]) >= 10


def test_one_nan_does_not_spoil_its_neighbours(connect):
    fake = FakeOracle(lambda text: {"ham": None, "spam": 1} if text == "b" else spam_scores(text))
    assert [answer.missing for answer in connect(fake).score("abc")] == [None, "error", None]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (status(401), "--token-env"),
        (status(403), "access was refused"),
        (status(404), "path"),
        (status(429, {"type": "https://example.org/t#abnormal-usage-detected"}), "abnormal"),
        (status(429, headers={"Retry-After": "3600"}), "--max-wait"),
    ],
)
def test_a_refusal_stops_at_once(connect, fault, cause):
    fake = FakeOracle(always=fault)
    with pytest.raises(OracleError, match=cause):
        connect(fake).score(numbered(200))
    assert len(fake.batches) == 1


def test_the_servers_budget_stops_at_once(connect):
    fake = FakeOracle(faults=[None], always=fakes.budget_exhausted)
    oracle = connect(fake, 100, batch_size=2, concurrency=1)
    assert [answer.missing for answer in oracle.score(numbered(9))] == [None] * 2 + ["budget"] * 7
    assert oracle.remaining == 0
    assert oracle.score(["new"])[0].missing == "budget"
    assert len(fake.batches) == 2


def test_answers_in_flight_are_stored_when_another_request_ends_the_call(connect, ledger_path):
    fake = FakeOracle(always=poisoned("bad", 403))
    oracle = connect(fake, batch_size=1)
    with pytest.raises(OracleError):
        oracle.score(["first", "bad", "third"])
    with Ledger(ledger_path) as ledger:
        assert [text for text, _ in ledger.answers("train")] == ["first", "third"]


def test_an_outage_costs_one_query_a_try(connect):
    fake = FakeOracle(faults=[status(503)] * 10)
    assert all(answer.verdict for answer in connect(fake).score(numbered(100)))
    assert len(fake.received) == 100 + 32 + 9


@pytest.mark.parametrize("fault", [status(503), status(400), fakes.html, fakes.nan])
def test_an_oracle_that_only_fails_is_given_up(connect, fault):
    fake = FakeOracle(always=fault)
    with pytest.raises(OracleError, match="No usable answer"):
        connect(fake).score(numbered(300))
    assert len(fake.received) < 64


FAILURES = {
    "html": fakes.html,
    "nan": fakes.nan,
    "wrong count": fakes.wrong_count,
    "foreign": status(200, {"hello": 1}),
    "cut off": fakes.cut_off,
    "no retry": status(503, headers={"x-should-retry": "false"}),
    **{str(code): status(code) for code in (400, 413, 422, 429, 500, 503)},
}


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize("has_answered", [False, True])
@pytest.mark.parametrize(("retries", "call_size"), [(0, 32), (3, 32), (3, 1)])
def test_the_client_stops_after_many_texts_in_a_row_without_an_answer(
    connect, failure, has_answered, retries, call_size
):
    fake = FakeOracle()
    oracle = connect(fake, retries=retries)
    oracle.score(numbered(32 * has_answered, "scored before"))
    fake.always, fake.batches = FAILURES[failure], []
    with pytest.raises(OracleError, match="No usable answer"):
        for call in range(128 // call_size + 1):
            assert not any(answer.verdict for answer in oracle.score(numbered(call_size, call)))
    assert len(fake.received) <= 3 * 32 + 32 + 1  # whole batches, single texts and the control


@pytest.mark.parametrize("code", [400, 413, 422])
def test_an_oracle_that_refuses_many_texts_in_a_row_stays_healthy(connect, code):
    oracle = connect(FakeOracle(always=poisoned("bad", code)))
    oracle.score(["fine"])
    *refused, last = oracle.score([*numbered(100, "bad"), "fine too"])
    assert all(answer.refused for answer in refused) and last.verdict


def test_an_interrupted_call_sends_nothing_more(connect):
    def interrupt(texts):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return fakes.hang(texts)

    fake = FakeOracle(faults=[interrupt])
    oracle = connect(fake, batch_size=1, concurrency=1)
    with pytest.raises(KeyboardInterrupt):
        oracle.score(numbered(5))
    assert oracle.score(["later"])[0].verdict
    assert oracle.spent == len(fake.received) == 2


def test_a_refused_connection_spends_nothing(connect):
    with socket.socket() as sock:
        oracle = connect(url=fakes.closed_port_url(sock), budget=3)
        with pytest.raises(OracleError, match="connection refused"):
            oracle.score(numbered(5), owners="abcde", cap=1)
    assert oracle.spent == oracle.spent_by("a") == 0


def test_a_client_that_gave_up_recovers_with_its_oracle(connect):
    fake = FakeOracle(always=status(503))
    oracle = connect(fake, patience=0)
    with pytest.raises(OracleError):
        oracle.score(["a"])
    fake.always = None
    assert oracle.score(["a"])[0].verdict


@pytest.mark.parametrize("kind", [Kind.UNSENT, Kind.BUSY, Kind.SLOW, Kind.CRASHED])
@pytest.mark.parametrize("seconds", [0.001, 3, 9.9, 14.9, 20])
def test_default_settings_give_up_within_a_minute(monkeypatch, kind, seconds):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr("attacker.oracle.retries.time", clock)
    state = Breaker(OracleSettings(url="http://127.0.0.1/score"))
    state.succeed()
    now = pause = 0.0
    while pause is not None:
        started = now + pause
        now = started + seconds
        pause = state.fail(Fault(kind, "down"), started, None)
    assert 30 <= now < 60


def test_backoff_doubles_with_jitter():
    state = Breaker(OracleSettings(url="http://127.0.0.1/score", backoff=1, patience=999))
    pauses = [state.fail(Fault(Kind.BUSY, "down"), time.monotonic(), None) for _ in range(7)]
    for pause, longest in zip(pauses, [1, 2, 4, 8, 16, 16, 16], strict=True):
        assert longest / 2 <= pause <= longest
    assert len(set(pauses)) == 7


@pytest.mark.parametrize(
    "error", [{"type": "insufficient_quota"}, {"code": "project_spend_limit_exceeded"}]
)
def test_a_spent_quota_is_not_retried(connect, error):
    fake = FakeOracle(always=status(429, {"error": {"message": "No credit.", **error}}))
    answers = connect(fake, batch_size=1).score(numbered(5))
    assert {answer.missing for answer in answers} == {"budget"}
    assert "HTTP 429: No credit." in answers[0].detail
    assert len(fake.received) == 1


@pytest.mark.parametrize(
    "throttle",
    [
        status(400, {"__type": "com.amazon#ThrottlingException"}),
        status(400, headers={"x-amzn-errortype": "ThrottlingException:x"}),
        status(424, {"OriginalStatusCode": 429}),
        status(400, headers={"x-should-retry": "true"}),
    ],
)
def test_a_throttle_is_not_a_rejected_text(connect, throttle):
    assert connect(FakeOracle(faults=[throttle] * 2)).score(["a"])[0].verdict


def test_a_server_that_forbids_a_retry_is_obeyed(connect):
    fake = FakeOracle(always=status(503, headers={"x-should-retry": "false"}))
    assert [answer.missing for answer in connect(fake).score("ab")] == ["error"] * 2
    assert len(fake.batches) == 1


def test_patience_waits_for_a_cold_start_without_using_up_retries(connect):
    fake = FakeOracle(faults=[status(503)] * 6)
    assert connect(fake, patience=600, retries=1).score(["a"])[0].verdict


@pytest.mark.parametrize("backoff", [0, 0.25])
@pytest.mark.parametrize("kind", [Kind.UNSENT, Kind.BUSY])
def test_a_cold_start_of_minutes_costs_few_tries(monkeypatch, kind, backoff):
    monkeypatch.setattr("attacker.oracle.retries.time", SimpleNamespace(monotonic=lambda: now))
    state = Breaker(OracleSettings(url="http://127.0.0.1/", patience=600, backoff=backoff))
    now = pause = 0.0
    while pause is not None:
        now += pause
        pause = state.fail(Fault(kind, "starting"), now, None)
    assert 600 <= now < 610
    assert state.failures <= (27 if backoff else 40)
