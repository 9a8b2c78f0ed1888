import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from attacker.oracle.pacing import retry_after, tightest_quota
from tests.oracle.fakes import FakeOracle, numbered, reply, spam_scores, status

DATE = ("Date", "Tue, 05 Jan 2027 09:29:15 GMT")
IN_45_SECONDS = 1799141400


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("45", 45),
        ("Tue, 05 Jan 2027 09:30:00 GMT", 45),
        ("Tuesday, 05-Jan-27 09:30:00 GMT", 45),
        ("Tue Jan  5 09:30:00 2027", 45),
        ("Mon, 04 Jan 2027 09:30:00 GMT", 0),
        *((malformed, None) for malformed in ("", "soon", "-1", "nan", "Tue, 99 Jan 2027 9:30")),
    ],
)
def test_retry_after(value, seconds):
    assert retry_after(httpx.Headers([DATE, ("Retry-After", value)])) == seconds


@pytest.mark.parametrize(
    "headers",
    [
        [("RateLimit", '"minute";r=2;t=45')],
        [("RateLimit", '"a,;r=0;t=9";r=900;t=8000'), ("RateLimit", '"b";t=45;r=2;pk=:YQ==:')],
        [("RateLimit", "limit=600, remaining=2, reset=45")],
        [("RateLimit-Remaining", "2"), ("RateLimit-Reset", "45")],
        [("X-RateLimit-Remaining", "2"), ("X-RateLimit-Reset", str(IN_45_SECONDS))],
        [("X-Rate-Limit-Remaining", "2"), ("X-Rate-Limit-Reset", f"{IN_45_SECONDS}000")],
        [("X-RateLimit-Remaining", "2"), ("X-RateLimit-Reset", "Tue, 05 Jan 2027 09:30:00 GMT")],
    ],
)
def test_quota_in_each_spelling(headers):
    assert tightest_quota(httpx.Headers([DATE, *headers])) == (2, 45)


def test_a_malformed_quota_is_ignored():
    assert tightest_quota(httpx.Headers({"RateLimit": '"minute";r=-1;t=soon'})) is None


def answer_with(headers):
    return lambda texts: reply({"scores": [*map(spam_scores, texts)]}, headers=headers)


@pytest.mark.parametrize(
    "first",
    [
        status(429, headers={"Retry-After": "0.3"}),
        status(503, headers={"Retry-After": "0.3", "RateLimit": '"day";r=0;t=9000'}),
        answer_with({"RateLimit": '"second";r=0;t=0.3'}),
    ],
)
def test_no_request_goes_before_the_server_allows_it(connect, first):
    arrivals = []

    def watch(texts):
        arrivals.append(time.monotonic())
        return first(texts) if len(arrivals) == 1 else None

    answers = connect(FakeOracle(always=watch), batch_size=1).score(numbered(4))
    assert all(answer.verdict for answer in answers)
    assert arrivals[1] - arrivals[0] >= 0.3


def test_rate_counts_texts_over_all_threads(connect):
    oracle, start = connect(rate=100, batch_size=5), time.monotonic()
    with ThreadPoolExecutor() as pool:
        list(pool.map(oracle.score, [numbered(15, word) for word in "abc"]))
    assert oracle.spent == 45
    assert time.monotonic() - start >= 0.4


def test_a_batch_holds_at_most_one_seconds_queries(connect):
    fake = FakeOracle()
    connect(fake, rate=10).score(numbered(11))
    assert [len(batch) for batch in fake.batches] == [10, 1]


def test_concurrency_is_used_and_holds_over_all_threads(connect):
    fake = FakeOracle()
    fake.latency = 0.05
    oracle = connect(fake, concurrency=3, batch_size=1)
    with ThreadPoolExecutor() as pool:
        list(pool.map(oracle.score, [numbered(5, word) for word in "abcd"]))
    assert 2 <= fake.most_in_flight <= 3


def test_a_strict_rate_limit_fails_no_text(connect):
    admitted, window = [], {"end": 0.0}

    def one_request_a_window(texts):
        if time.monotonic() < window["end"]:
            return reply({}, 429, {"Retry-After": "0.05"})
        window["end"] = time.monotonic() + 0.05
        admitted.extend(texts)
        return None

    oracle = connect(FakeOracle(always=one_request_a_window), batch_size=5)
    assert all(answer.verdict for answer in oracle.score(numbered(60)))
    # How the texts are batched depends on when the refusals arrive.
    assert sorted(admitted) == numbered(60)


def test_a_stated_quota_is_never_passed(connect):
    window = {"end": 0.0, "left": 0}

    def three_requests_a_window(texts):
        now = time.monotonic()
        if now >= window["end"]:
            window.update(end=now + 0.2, left=3)
        window["left"] -= 1
        quota = f'"w";r={window["left"]};t={window["end"] - now + 0.001:.3f}'
        return (status(429) if window["left"] < 0 else answer_with({"RateLimit": quota}))(texts)

    oracle = connect(FakeOracle(always=three_requests_a_window), batch_size=1)
    assert all(answer.verdict for answer in oracle.score(numbered(10)))
    assert oracle.spent == 10


@pytest.mark.parametrize(
    ("reset", "seconds"), [("1s", 1), ("6m0s", 360), ("2m59.5s", 179.5), ("20ms", 0.02)]
)
@pytest.mark.parametrize("unit", ["requests", "tokens"])
def test_waits_with_units(reset, seconds, unit):
    headers = {f"x-ratelimit-remaining-{unit}": "0", f"x-ratelimit-reset-{unit}": reset}
    assert tightest_quota(httpx.Headers(headers)) == (0, seconds)
    assert retry_after(httpx.Headers({"Retry-After": reset})) == seconds


def test_milliseconds_are_preferred_to_retry_after():
    assert retry_after(httpx.Headers({"Retry-After": "2", "retry-after-ms": "1250.0"})) == 1.25
