import json
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
import schemathesis
from fastapi.testclient import TestClient
from hypothesis import HealthCheck, given, settings

from oracle_service.service.app import create_app
from oracle_service.service.budget import Budget
from oracle_service.service.settings import ServiceSettings
from shared.errors import InputError
from tests.servers import serve_app

JSON = {"Content-Type": "application/json"}
TEXTS = ["Claim your FREE prize now! " * 8, "Lunch at noon?"]


@pytest.fixture
def client_with(naive_bayes):
    def make(classifier=naive_bayes, **options):
        app = create_app(classifier, ServiceSettings(**options))
        return TestClient(app, raise_server_exceptions=False)

    return make


def score(client, texts=TEXTS, **options):
    return client.post("/score", json={"texts": texts}, **options)


def assert_problem(response, status, ending):
    assert response.status_code == response.json()["status"] == status
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["type"].endswith(ending)


def test_scores_arrive_bit_for_bit_and_alone(client_with, naive_bayes):
    client = client_with()
    expected = [{"ham": ham, "spam": spam} for ham, spam in naive_bayes.probabilities(TEXTS)]
    assert 0 < expected[0]["ham"] < 1e-17
    assert score(client).json() == {"scores": expected}
    assert client.get("/usage").json() == {"queries": 2, "budget": None}


def test_rounded_and_label_only_answers(client_with, naive_bayes):
    ham = round(naive_bayes.probabilities(TEXTS)[1, 0], 2)
    rounded = score(client_with(decimals=2)).json()["scores"]
    assert rounded == [{"ham": 0, "spam": 1}, {"ham": ham, "spam": round(1 - ham, 2)}]
    labels = score(client_with(label_only=True)).json()["scores"]
    assert labels == [{"ham": 0, "spam": 1}, {"ham": 1, "spam": 0}]


@pytest.mark.parametrize(
    "texts", [[], [""], ["\0"], ["a\ud800b"], ["word " * 5000], ["long mail " * 23_000]], ids=len
)
def test_odd_and_long_texts_are_scored(client_with, texts):
    response = client_with().post("/score", content=json.dumps({"texts": texts}), headers=JSON)
    assert len(response.json()["scores"]) == len(texts)


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"\xff\xfe\xfd",
        b"null",
        b"[" * 100_000,
        b'{"texts": ' + b"[" * 500 + b"]" * 500 + b"}",
        b'{"texts": "one"}',
        b'{"texts": [NaN, null]}',
        b'{"texts": [' + b"9" * 5000 + b"]}",
        b'{"texts": [], "\\ud800": 1}',
    ],
    ids=lambda body: repr(body[:20]),
)
@pytest.mark.parametrize("headers", [JSON, {}])
def test_a_malformed_body_is_the_clients_problem(client_with, body, headers):
    response = client_with().post("/score", content=body, headers=headers)
    assert response.status_code in (400, 422)
    assert_problem(response, response.status_code, "")


def test_limits_are_stated_and_a_refusal_is_not_counted(client_with):
    limits = {"max_batch": 2, "max_text_chars": 5, "max_body_bytes": 100}
    client = client_with(**limits)
    assert client.get("/health").json() == {"status": "ok", **limits}
    assert_problem(score(client, ["a"] * 3), 413, "batch-too-large")
    assert_problem(score(client, ["a" * 6]), 413, "text-too-long")
    assert_problem(score(client, ["a" * 100]), 413, "body-too-large")
    undeclared = client.post("/score", content=iter([b" " * 60] * 2), headers=JSON)
    assert_problem(undeclared, 413, "body-too-large")
    assert undeclared.json()["limit"] == 100
    assert_problem(client.get("/score"), 405, "about:blank")
    assert score(client, ["a" * 5] * 2).is_success
    assert client.get("/usage").json()["queries"] == 2


def test_the_key_guards_all_but_health(client_with):
    client = client_with(api_key="sesame")
    for wrong in ({}, {"Authorization": "Bearer no"}, {"X-API-Key": "sésame".encode()}):
        assert_problem(score(client, headers=wrong), 401, "unauthorized")
        assert_problem(client.get("/usage", headers=wrong), 401, "unauthorized")
    assert client.get("/health").is_success
    assert score(client, headers={"Authorization": "bearer sesame"}).is_success
    assert client.get("/usage", headers={"X-API-Key": "sesame"}).json()["queries"] == 2


def test_a_batch_past_the_budget_is_refused_whole(client_with):
    client = client_with(budget=3)
    assert score(client).is_success
    assert_problem(score(client), 429, "budget-exhausted")
    assert score(client, ["one"]).is_success
    assert client.get("/usage").json() == {"queries": 3, "budget": 3}


def test_budgets_on_one_file_never_pass_the_limit_together(tmp_path):
    budgets = [Budget(500, tmp_path / "usage") for _ in range(4)]
    with ThreadPoolExecutor(8) as pool:
        granted = sum(pool.map(lambda turn: budgets[turn % 4].spend(3), range(300)))
    assert granted * 3 == Budget(500, tmp_path / "usage").usage().queries == 498


def test_a_usage_file_that_is_something_else_is_left_alone(tmp_path):
    (tmp_path / "notes").write_text("my notes, not a database")
    with pytest.raises(InputError, match="Can't keep the count"):
        Budget(None, tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "my notes, not a database"


class Stub:
    classes = ("ham", "spam")

    def __init__(self, probabilities):
        self.probabilities = probabilities


@pytest.mark.parametrize(
    ("fault", "cause"),
    [(lambda _: np.full((2, 2), np.nan), "not a number"), (lambda _: 1 / 0, "ZeroDivisionError")],
)
def test_a_failing_model_gives_its_cause_and_no_score(client_with, fault, cause):
    assert_problem(answer := score(client_with(Stub(fault))), 500, "about:blank")
    assert cause in answer.json()["detail"]


def test_health_and_usage_answer_while_the_model_works():
    started, finish = threading.Event(), threading.Event()

    def slowly(texts):
        started.set()
        finish.wait(30)
        return np.full((len(texts), 2), 0.5)

    with (
        serve_app(create_app(Stub(slowly), ServiceSettings())) as url,
        httpx.Client(base_url=url, timeout=20) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        scoring = pool.submit(score, client)
        assert started.wait(20)
        assert client.get("/health").is_success
        assert client.get("/usage").json()["queries"] == 2
        finish.set()
        assert scoring.result().is_success


def test_the_service_keeps_to_its_schema(naive_bayes):
    with serve_app(create_app(naive_bayes, ServiceSettings())) as url:
        schema = schemathesis.openapi.from_url(f"{url}/openapi.json")
        valid = schema.as_strategy()
        invalid = schema["/score"]["POST"].as_strategy(schemathesis.GenerationMode.NEGATIVE)

        @given(valid | invalid)
        @settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
        def check(case):
            case.call_and_validate()

        check()
        assert httpx.get(f"{url}/usage").json()["queries"] > 0
