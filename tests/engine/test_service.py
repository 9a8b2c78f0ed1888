import gc
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPConnection

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from attacker.attacks import choose_attacks
from attacker.attacks.generator import trained_attack
from attacker.service.queue import OUT_OF_TIME, SLOW_ORACLE
from attacker.service.schemas import MAX_BATCH, MAX_BODY_BYTES, MAX_TEXT_CHARACTERS, AttackRequest
from attacker.text.edits import Edit, apply_edits
from shared.messages import Message
from tests.attacks.test_phrases import linear
from tests.engine.serving import Greedy, serving
from tests.engine.tiny import MESSAGES, SPAM, wait_until
from tests.engine.toys import CHECKER, EASY, HARD, Swapper, filter_spam
from tests.oracle import fakes

ENDLESS = "a prize that takes forever " + "and ever " * 5000


@pytest.fixture
def start(oracle, tmp_path):
    """Starts the service around the toy generator, and gives a client of it."""
    oracle.score = filter_spam

    def start(**options):
        options.setdefault("generator", Swapper())
        service, base = stack.enter_context(serving(oracle.url, tmp_path, **options))
        client = stack.enter_context(httpx.Client(base_url=base, timeout=60))
        client.service = service
        return client

    with ExitStack() as stack:
        yield start


class Gated(Swapper):
    """Keeps its batch waiting until `gate` is set, and notes the size of each."""

    def __init__(self):
        super().__init__()
        self.gate, self.batches = threading.Event(), []

    def propose(self, attempts):
        if new := sum(attempt.state is None for attempt in attempts):
            self.batches.append(new)
        assert self.gate.wait(60)
        return super().propose(attempts)


def post(client, text=EASY, **more):
    return client.post("/attack", json={"text": text, **more})


def post_batch(client, *messages):
    return client.post("/attack/batch", json={"messages": messages}).json()["results"]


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
    client = start(queue_size=4, generator=generator)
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


def test_cheap_attacks_do_not_wait_for_a_generator_that_is_in_a_long_step(start):
    generator = Gated()
    client = start(generator=generator)
    [[slow]] = client.service.submit([AttackRequest(text=EASY)])
    wait_until(lambda: generator.batches)
    assert post(client, attacks=["invisible"]).json()["status"] == "flipped"
    generator.gate.set()
    assert slow.result.result(60).status == "flipped"


def test_a_request_that_would_time_out_in_the_queue_is_refused_at_once(start, oracle):
    generator = Gated()
    client = start(generator=generator)
    client.service.queue._pace["generator"] = 0.1  # So a message takes about 25 seconds.
    client.service.submit([AttackRequest(text=EASY, max_seconds=20)])
    wait_until(lambda: generator.batches)
    refusal, sent = post(client, max_seconds=20), len(oracle.received)
    assert (refusal.status_code, refusal.headers["retry-after"], sent) == (429, "30", 1)
    assert "raise max_seconds" in refusal.json()["detail"]
    [[patient]] = client.service.submit([AttackRequest(text=EASY, max_seconds=600)])
    generator.gate.set()
    assert patient.result.result(60).status == "flipped"
    assert client.service.queue._pace["generator"] < 0.1


def test_the_service_keeps_nothing_of_a_message_that_it_has_answered(start):
    client = start(messages=MESSAGES)
    post(client, attacks=["typos", "stuffing", "combined"])
    shared = client.service.attacks["typos"].shared
    for _ in range(20):  # A worker holds its last batch until it gets another.
        post(client, HARD, attacks=["typos"])
    gc.collect()
    assert len(shared._messages) <= 4 and not shared.fitter.observations


def test_a_failing_oracle_is_an_error_row_and_the_service_recovers(start, oracle):
    client = start()
    oracle.always = fakes.status(401)
    row = post(client).json()
    assert (row["status"], row["queries"]) == ("error", 1) and "401" in row["detail"]
    oracle.always = None
    assert post(client).json()["status"] == "flipped"


def test_a_fault_in_the_generator_fails_only_its_own_message(start, oracle, caplog):
    client = start(generator=Swapper({"shop": "store"}, {"prize": None}, {"jackpot": "luck"}))
    broken, sound = post_batch(client, {"text": EASY}, {"text": HARD})
    assert broken["status"] == "error" and "log has the cause" in broken["detail"]
    assert (sound["status"], sound["queries"]) == ("flipped", 3)
    assert broken["queries"] + sound["queries"] == len(oracle.received)
    assert "TypeError" in caplog.text


def test_short_messages_pass_a_long_one_which_stops_when_its_client_hangs_up(start, oracle):
    generator = Greedy()
    client = start(generator=generator)
    leaving = HTTPConnection(client.base_url.host, client.base_url.port)
    leaving.request(
        "POST", "/attack", json.dumps({"text": ENDLESS}), {"Content-Type": "application/json"}
    )
    assert generator.computing.wait(60)
    assert post(client).json()["status"] == "flipped"
    assert not generator.ended
    leaving.close()
    wait_until(lambda: generator.ended)
    assert client.get("/health").json()["queued"] == 0
    assert len(oracle.received) == 1 + 3


def test_a_message_that_was_given_up_costs_no_more_while_its_batch_goes_on(start, oracle):
    generator = Gated()
    service = start(generator=generator).service
    [[kept], [dropped]] = service.submit([AttackRequest(text=EASY), AttackRequest(text=HARD)])
    wait_until(lambda: generator.batches)
    dropped.result.cancel()
    generator.gate.set()
    assert kept.result.result(60).status == "flipped"
    assert [text for text in oracle.received if "jackpot" in text] == [HARD]


def test_an_answer_leaves_before_the_rest_of_its_batch(start):
    service = start(generator=Greedy(first=3)).service
    texts = [EASY, "that jackpot goes on forever at the shop down the road today"]
    [[quick], [endless]] = service.submit([AttackRequest(text=text) for text in texts])
    assert quick.result.result(60).status == "flipped" and not endless.result.done()


@pytest.mark.parametrize(("first", "status"), [(0, "skipped"), (1, "held")])
def test_time_runs_out_even_on_a_generator_that_never_returns(start, first, status):
    generator = Greedy(first)
    service = start(generator=generator).service
    [[result]] = service.submit([AttackRequest(text=ENDLESS)])
    assert generator.computing.wait(60)
    service.queue.stop()
    row = result.result.result(60)
    assert (row.status, row.queries, row.untried) == (status, 1 + first, not first)
    assert "time" in row.detail and bool(row.closest) == bool(first)
    wait_until(lambda: generator.ended)


def test_max_seconds_has_a_default_and_also_bounds_the_wait_for_the_oracle(start, oracle):
    oracle.always = fakes.hang
    for client, options in ((start(max_seconds=1), {}), (start(), {"max_seconds": 1})):
        row = post(client, **options).json()
        assert (row["status"], row["reason"]) == ("skipped", "nothing_tried")
        assert row["detail"] == SLOW_ORACLE


def test_a_delay_is_not_blamed_on_an_oracle_that_is_not_being_asked(start):
    generator = Greedy(first=1)
    service = start(generator=generator).service
    [[task]] = service.submit([AttackRequest(text=ENDLESS, max_seconds=3600)])
    assert generator.computing.wait(60)
    asked = service.queue.waiting.seconds
    wait_until(lambda: service.queue._working.seconds > 2 * asked)
    service.queue.expire(task)
    assert task.result.result().detail == OUT_OF_TIME


def test_an_attack_that_does_not_apply_costs_no_query(start, oracle):
    client = start()
    rows = post(client, attacks=["padding", "numbers"]).json()["attempts"]
    assert [(row["reason"], row["queries"]) for row in rows] == [("nothing_tried", 0)] * 2
    assert not oracle.requests
    assert post(client, "lunch", attacks=["padding", "typos"]).json()["reason"] == "misclassified"
    assert post(client, " ", attacks=["padding"]).json()["reason"] == "empty"


@pytest.mark.parametrize(
    ("options", "off"),
    [
        ({}, ["padding"]),
        ({"names": ()}, ["padding"]),
        ({"names": ("negative", "positive")}, ["padding", "stuffing"]),
        ({"messages": MESSAGES}, []),
    ],
)
def test_the_options_name_the_attacks_that_can_run_on_no_message(start, options, off):
    attacks = start(**options).get("/options").json()["attacks"]
    assert [attack["name"] for attack in attacks if attack["obstacle"]] == off


def test_with_a_key_only_its_holders_learn_why_the_generator_failed(start):
    client = start(generator=None, api_key="secret")
    client.service.give_up_generator("HTTP 400: a private message")
    health = client.get("/health")
    assert health.json()["status"] == "degraded" and "private" not in health.text
    client.headers["X-API-Key"] = "secret"
    assert "private" in client.get("/options").json()["attacks"][0]["obstacle"]


def test_several_attacks_give_the_first_flip_in_their_order_and_every_row(start, oracle):
    client, names = start(), ["padding", "invisible", "generator"]
    answer = post(client, attacks=names).json()
    rows = answer.pop("attempts")
    assert [(row["attack"], row["status"]) for row in rows] == [
        *zip(names, ["skipped", "flipped", "flipped"], strict=True)
    ]
    assert answer == rows[1] and "no word to pad" in rows[0]["detail"]
    assert sum(row["queries"] for row in rows) == len(oracle.received)
    assert post(client, attacks=["generator"]).json()["attempts"] is None


def test_with_no_generator_the_suite_works_and_the_classes_are_learned(start, oracle):
    oracle.score = fakes.spam_scores
    client = start(generator=None, names=(), messages=MESSAGES)
    assert client.get("/health").json()["status"] == "ready"
    refusal = post(client)
    assert refusal.status_code == 422 and "typos" in refusal.json()["detail"]
    options = client.get("/options").json()
    assert (options["classes"], options["label"]) == (["spam", "ham"], "spam")
    names = [attack["name"] for attack in options["attacks"]]
    rows = post(client, SPAM[0], attacks=names).json()["attempts"]
    assert names == [row["attack"] for row in rows] == choose_attacks()
    assert {row["status"] for row in rows if row["attack"] != "numbers"} == {"flipped", "held"}
    for row in (row for row in rows if row["status"] == "flipped"):
        assert apply_edits(SPAM[0], [Edit(**edit) for edit in row["edits"]]) == row["rewrite"]
        assert fakes.spam_scores(row["rewrite"]) == row["scores_after"]
    assert post(client, "lunch at noon", attacks=["typos"]).json()["reason"] == "misclassified"


def test_the_examples_are_the_users_own_even_with_half_an_emoji(start):
    messages = [Message(f"{EASY} {EASY}", "ham"), Message(f"{HARD} {HARD} \ud83d", "SPAM")]
    assert start(messages=messages).get("/options").json()["examples"] == [
        {"text": messages[1].text, "label": "spam"},
        {"text": messages[0].text, "label": "ham"},
    ]


def test_without_spam_or_a_label_the_oracles_verdict_is_attacked_at_no_extra_cost(start, oracle):
    oracle.score = lambda text: dict(zip(("calm", "rude"), filter_spam(text).values(), strict=True))
    client = start(names=("calm", "rude"))
    row = post(client).json()
    assert (row["label"], row["status"], row["queries"]) == ("rude", "flipped", 3)
    assert post(client, target_label="Rude").json()["status"] == "skipped"
    assert post(client, label="CALM").json()["status"] == "skipped"
    assert post(client, max_queries=0).status_code == 422


def test_bad_requests_are_refused_before_any_query(start, oracle):
    client = start()
    refusals = [
        (422, post(client, oracle=oracle.url)),
        (422, post(client, label="junk")),
        (422, post(client, max_queries=-1)),
        (422, post(client, max_seconds=0)),
        (422, post(client, attacks=[])),
        (422, post(client, attacks=["typos", "magic"])),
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
    assert post(client).status_code == client.post("/page/attack").status_code == 401
    client.headers["Authorization"] = "Bearer secret"
    assert post(client).status_code == 200


def test_during_training_health_shows_progress_and_only_the_generator_waits(start):
    progress = {"stage": "Training", "done": 30, "total": 100}
    client = start(generator=None, progress=progress)
    health = {"status": "training", "progress": progress, "detail": None, "queued": 0}
    assert client.get("/health").json() == health
    assert post(client).status_code == 503
    assert post(client, attacks=["invisible"]).json()["status"] == "flipped"


def test_a_request_that_names_no_attack_gets_the_generator_and_then_phrases(start, oracle):
    client, generator = start(generator=None), Swapper({"today": "now"})
    oracle.score, known = linear({"shop": 1, "road": 1, "hello": -3})
    generator.surrogate = known.surrogate
    both = (trained_attack(generator, CHECKER, phrases=phrases) for phrases in (False, True))
    client.service.add_generator(*both)
    row = post(client).json()
    assert (row["status"], row["attack"], row["queries"]) == ("flipped", "phrases", 3)
    row = post(client, attacks=["generator"]).json()
    assert (row["status"], row["attack"], row["queries"]) == ("held", "generator", 2)
