import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families
from schemathesis.specs.openapi.checks import positive_data_acceptance

from attacker.engine.attacking import Attack
from attacker.engine.goals import Classes
from attacker.oracle.client import open_oracle
from attacker.oracle.settings import OracleSettings
from attacker.service.app import Service, create_app
from attacker.service.schemas import MAX_BATCH, MAX_BODY_BYTES, MAX_TEXT_CHARACTERS
from attacker.service.worker import Worker
from tests.engine.tiny import wait_until
from tests.engine.toys import CHECKER, EASY, HARD, Swapper, filter_spam
from tests.oracle import fakes
from tests.servers import serve_app


@pytest.fixture
def start(oracle, tmp_path):
    """Starts the service around the toy generator."""
    oracle.score = filter_spam

    def start(budget=None, api_key=None, capacity=256, names=("ham", "spam"), generator=None):
        scorer = stack.enter_context(
            open_oracle(OracleSettings(url=oracle.url), tmp_path / "ledger", "serve", budget)
        )
        attack = Attack(generator or Swapper(), CHECKER, scorer, 0)
        worker = Worker(attack, Classes(names=names, complete=True), (None, None), capacity)
        service, ended = Service(budget, worker, lambda: scorer.spent), []

        def work():
            while not ended:
                worker.work(0.01)

        thread = threading.Thread(target=work)
        thread.start()
        stack.callback(lambda: (ended.append(True), thread.join()))
        base = stack.enter_context(serve_app(create_app(service, api_key)))
        return stack.enter_context(httpx.Client(base_url=base, timeout=60))

    with ExitStack() as stack:
        yield start


class Gated(Swapper):
    """Keeps the worker busy until `gate` is set, and notes the size of each batch."""

    def __init__(self):
        super().__init__()
        self.gate, self.batches = threading.Event(), []

    def start(self, attempts):
        self.batches.append(len(attempts))
        assert self.gate.wait(60)
        return super().start(attempts)


def post(client, text=EASY, **more):
    return client.post("/attack", json={"text": text, **more})


def test_every_request_is_scored_afresh_and_counted(start, oracle):
    client = start(budget=50)
    first, second = post(client).json(), post(client).json()
    assert first == second and (first["status"], first["queries"]) == ("flipped", 3)
    assert first["edits"] == [{"start": 11, "end": 16, "old": "prize", "new": "gift"}]
    assert client.get("/usage").json() == {"queries": 6, "budget": 50}
    families = text_string_to_metric_families(client.get("/metrics").text)
    values = {(s.name, s.labels.get("status")): s.value for f in families for s in f.samples}
    assert values["dancin_results_total", "flipped"] == 2
    assert values["dancin_queries_spent", None] == len(oracle.received) == 6


def test_a_batch_keeps_its_order_and_each_message_its_options(start):
    messages = [{"text": HARD}, {"text": EASY, "max_queries": 0}, {"text": ""}, {"text": EASY}]
    results = start().post("/attack/batch", json={"messages": messages}).json()["results"]
    assert [row["status"] for row in results] == ["held", "unverified", "skipped", "flipped"]


def test_concurrent_requests_never_pass_the_budget_which_outlives_a_restart(start, oracle):
    client = start(budget=40)
    with ThreadPoolExecutor(16) as pool:
        rows = [*pool.map(lambda i: post(client, f"{EASY} {'x' * i}").json(), range(32))]
    assert {row["status"] for row in rows} == {"flipped", "budget_exhausted"}
    assert sum(row["queries"] for row in rows) == len(oracle.received) == 40
    assert post(start(budget=40)).json()["status"] == "budget_exhausted"


def test_while_it_works_health_answers_the_queue_fills_and_waiters_share_a_batch(start):
    generator = Gated()
    client = start(capacity=4, generator=generator)
    with ThreadPoolExecutor(4) as pool:
        waiting = [pool.submit(post, client)]
        wait_until(lambda: generator.batches)
        waiting += [pool.submit(post, client) for _ in range(3)]
        wait_until(lambda: client.get("/health").json()["queued"] == 4)
        refusal = post(client)
        generator.gate.set()
    assert (refusal.status_code, refusal.headers["retry-after"]) == (429, "1")
    assert refusal.json()["type"].endswith("queue-full")
    assert [request.result().json()["status"] for request in waiting] == ["flipped"] * 4
    assert generator.batches == [1, 3]


def test_a_failing_oracle_is_an_error_row_and_the_service_recovers(start, oracle):
    client = start()
    oracle.always = fakes.status(401)
    row = post(client).json()
    assert (row["status"], row["queries"]) == ("error", 1) and "401" in row["detail"]
    oracle.always = None
    assert post(client).json()["status"] == "flipped"


def test_a_fault_in_the_generator_fails_only_its_own_batch(start):
    client = start(generator=Swapper({"prize": None}, {"jackpot": "luck"}))
    assert post(client).status_code == 500
    assert post(client, HARD).json()["status"] == "flipped"


def test_without_spam_or_a_label_the_oracles_verdict_is_attacked_at_no_extra_cost(start, oracle):
    oracle.score = lambda text: dict(zip(("fine", "rude"), filter_spam(text).values(), strict=True))
    client = start(names=("fine", "rude"))
    row = post(client).json()
    assert (row["label"], row["status"], row["queries"]) == ("rude", "flipped", 3)
    assert post(client, target_label="Rude").json()["status"] == "skipped"
    assert post(client, label="FINE").json()["status"] == "skipped"
    assert post(client, max_queries=0).status_code == 422


def test_bad_requests_are_refused_before_any_query(start, oracle):
    client = start()
    refusals = [
        (422, post(client, oracle=oracle.url)),
        (422, post(client, label="junk")),
        (422, post(client, max_queries=-1)),
        (422, post(client, "x" * (MAX_TEXT_CHARACTERS + 1))),
        (413, post(client, "x" * MAX_BODY_BYTES)),
        (422, client.post("/attack/batch", json={"messages": [{"text": "x"}] * (MAX_BATCH + 1)})),
    ]
    for status, response in refusals:
        assert response.status_code == response.json()["status"] == status
    assert not oracle.requests


def test_the_key_guards_all_but_health_and_the_page(start):
    client = start(api_key="secret")
    paths = ("/", "/health", "/usage", "/metrics")
    assert [client.get(path).status_code for path in paths] == [200, 200, 401, 401]
    assert post(client).status_code == 401
    client.headers["Authorization"] = "Bearer secret"
    assert post(client).status_code == 200


def test_during_training_health_shows_progress_and_attacks_wait():
    service = Service(None)
    service.report("Training", 30, 100)
    with serve_app(create_app(service)) as base, httpx.Client(base_url=base) as client:
        health = client.get("/health").json()
        assert health["status"] == "training"
        assert health["progress"] == {"stage": "Training", "done": 30, "total": 100}
        assert post(client).status_code == 503


def test_the_service_keeps_to_its_schema(start):
    schema = schemathesis.openapi.from_url(str(start().base_url.join("/openapi.json")))
    modes = list(schemathesis.GenerationMode)
    operations = [found.ok() for found in schema.get_all_operations()]
    bodies = [o.as_strategy(generation_mode=mode) for o in operations if o.body for mode in modes]

    @settings(
        max_examples=40,
        derandomize=True,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.one_of(*bodies, *(o.as_strategy() for o in operations if not o.body)))
    def conforms(case):
        # A label is valid only if the oracle has it, which the schema can't say.
        case.call_and_validate(excluded_checks=[positive_data_acceptance])

    assert len(operations) == 5
    conforms()
