import socket
from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from attacker.attacks.generator import GeneratorAttack
from shared.messages import Message
from tests.browser.conftest import LAPTOP, MARKUP, PHONE, copied, overflows
from tests.engine.serving import Greedy, serving
from tests.engine.tiny import MESSAGES, wait_until
from tests.engine.toys import CHECKER, EASY, HARD, Swapper, filter_spam
from tests.mail.samples import HEAD
from tests.oracle import fakes
from tests.servers import serve_app

pytestmark = pytest.mark.browser
SPAM = f"{MARKUP} claim 🎁 your prize today 😀"
ENDLESS = "a prize that takes forever " * 100


@pytest.fixture
def oracle():
    return fakes.FakeOracle(filter_spam)


@pytest.fixture
def visit(page, oracle, tmp_path):
    """Opens the page of a new service, and gives the service."""

    def visit(address=None, **options):
        options = {"generator": Swapper({"prize": "gift"}, {"shop": "store"})} | options
        service, url = stack.enter_context(serving(address or f"{base}/score", tmp_path, **options))
        page.goto(url)
        expect(page.locator("#budget")).not_to_be_empty()
        return service

    with serve_app(oracle) as base, ExitStack() as stack:
        yield visit


def choose(page, *names):
    script = "(boxes, ids) => boxes.forEach((box) => { box.checked = ids.includes(box.id); })"
    page.locator("#attacks input").evaluate_all(script, [f"use-{name}" for name in names])


def send(page, text, max_queries=10):
    page.fill("#text", text)
    page.fill("#max-queries", str(max_queries))
    page.click("#send")
    page.wait_for_selector("#send")
    return page.inner_text("main")


def test_a_flip_shows_its_diff_its_grade_and_bars_with_markup_and_emoji_intact(page, visit):
    rough = SimpleNamespace(check=lambda rs: [replace(q, grade="rough") for q in CHECKER.check(rs)])
    visit(budget=100).add_generator(GeneratorAttack(Swapper({"prize": "gift"}), rough))
    choose(page, "generator")
    shown = send(page, SPAM)
    assert "fooled by 1 of 1 attack." in shown and "A rough rewrite" in shown
    assert page.text_content(".diff") == SPAM.replace("prize", "prizegift")
    assert (page.inner_text("del"), page.inner_text("ins")) == ("prize", "gift")
    widths = page.locator(".bar.own").evaluate_all("bars => bars.map((bar) => bar.style.width)")
    assert widths == ["90%", "10%"]
    assert page.inner_text("#budget") == "98 of 100 queries left"
    assert page.locator("img").count() == 0
    assert all(request.startswith(page.url) for request in page.requests)


def test_by_keyboard_an_example_meets_every_attack_at_each_width(page, visit, oracle, tmp_path):
    oracle.score = fakes.spam_scores
    visit(messages=MESSAGES, generator=Swapper({"free": "gratis"}), budget=5000)
    assert page.locator("#label option").all_inner_texts() == ["spam (usual)", "ham", "spam"]
    for key in ("Tab", "Enter", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#headline")).to_contain_text("was fooled by")
    expect(page.locator("#send")).to_be_focused()
    assert page.input_value("#text").startswith("Congratulations")
    cards = page.locator("#results article")
    assert cards.count() == page.locator("#attacks input").count() > 5
    assert cards.nth(0).bounding_box()["y"] == cards.nth(1).bounding_box()["y"]
    assert page.locator("#result-invisible .unseen").count()
    for size in (LAPTOP, PHONE):
        page.set_viewport_size(size)
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            page.screenshot(path=tmp_path / f"{size['width']}-{scheme}.png", full_page=True)
            assert not overflows(page)


def test_every_other_outcome_is_explained_with_what_to_try(page, visit, oracle, tmp_path):
    visit(budget=5)
    choose(page, "generator")
    shown = send(page, HARD)
    assert "held against 1 attack" in shown and "Allow more queries" in shown
    assert page.inner_text(".diff") == HARD.replace("shop", "shopstore")
    assert copied(page, page.locator(".rewrite")) == HARD.replace("shop", "store")
    assert page.inner_text("#results .scores").split() == ["spam", "0.900", "ham", "0.100"]
    shown = send(page, "a meeting")
    assert "does not take this message for spam" in shown and "“The message is” to ham" in shown
    page.screenshot(path=tmp_path / "honest.png")
    assert "No rewrite reached the classifier" in send(page, "a jackpot")
    assert "was not asked" in send(page, EASY, 0)
    oracle.always = fakes.status(500)
    assert "HTTP 500" in send(page, EASY)
    shown = send(page, EASY)
    assert "service's query budget has ended" in shown and "higher --budget" in shown


def test_a_long_text_shows_progress_and_can_be_cancelled_or_run_out_of_time(page, visit, tmp_path):
    generator = Greedy()
    visit(generator=generator)
    choose(page, "generator", "numbers")
    page.fill("#text", ENDLESS)
    page.keyboard.press("Control+Enter")
    expect(page.locator("#working-time")).to_contain_text("1 of 2 attacks done")
    page.screenshot(path=tmp_path / "working.png", full_page=True)
    assert generator.computing.wait(60)
    page.click("#cancel")
    expect(page.locator("#result-generator .badge")).to_have_text("Cancelled")
    wait_until(lambda: generator.ended)
    page.fill("#max-seconds", "2")
    shown = send(page, ENDLESS)
    assert "Allow more seconds" in shown and "shorter part" in shown
    assert "shorter part" not in send(page, "a prize that takes forever")


def test_training_shows_its_progress_and_then_offers_the_generator(page, visit, tmp_path):
    service = visit(generator=None, progress={"stage": "Training", "done": 900, "total": 3000})
    expect(page.locator("#training-stage")).to_have_text("Training: 900 of 3,000")
    assert page.is_disabled("#use-generator")
    page.screenshot(path=tmp_path / "training.png")
    choose(page, "invisible")
    assert "was fooled" in send(page, EASY)
    service.add_generator(GeneratorAttack(Swapper(), CHECKER))
    expect(page.locator("#training")).to_be_hidden()
    assert page.is_checked("#use-generator") and not page.is_checked("#use-typos")


def test_the_key_is_asked_for_when_needed_and_problems_are_explained(page, visit):
    visit(api_key="secret")
    assert "needs its API key" in send(page, EASY)
    page.fill("#key", "guess")
    assert "API key is wrong" in send(page, EASY)
    page.fill("#key", "secret")
    assert "was fooled" in send(page, EASY) and page.is_hidden("#problem")
    page.select_option("#target", "spam")
    page.select_option("#label", "spam")
    assert "are both 'spam'" in send(page, EASY) and page.is_hidden("#outcome")
    page.route("**/attack", lambda route: route.abort())
    assert "can't be reached" in send(page, EASY)
    page.route("**/attack", lambda route: route.fulfill(body='{"half a line'))
    assert "answer broke off" in send(page, EASY)


def test_a_second_tab_works_while_the_first_waits_with_all_its_attacks(page, visit, oracle):
    oracle.always = lambda texts: any("forever" in text for text in texts) and fakes.hang(texts)
    service = visit(messages=MESSAGES, sending={"timeout": 3600, "concurrency": 8})
    page.uncheck("#use-generator")
    page.fill("#max-seconds", "3600")
    page.fill("#text", "win a prize of £500 that takes forever " * 1250)
    page.click("#send")
    wait_until(lambda: oracle.received)
    second = page.context.new_page()
    second.goto(page.url)
    expect(second.locator("#budget")).not_to_be_empty()
    choose(second, "generator")
    assert "was fooled" in send(second, EASY)
    assert page.inner_text("#headline") == "Attacking…"
    waiting = [*service.queue._tasks]
    assert len(waiting) > 6 and len({task.deadline for task in waiting}) == 1
    assert sum(url.endswith("/attack") for url in page.requests) == 1
    page.close()
    wait_until(lambda: not service.queue.queued)


def test_a_slow_classifier_is_waited_for_and_named_if_time_runs_out(page, visit, oracle):
    oracle.latency = 0.3
    visit()
    choose(page, "generator", "invisible")
    assert "fooled by 2 of 2 attacks" in send(page, EASY, 3)
    oracle.latency, oracle.score = 1, lambda text: filter_spam(HARD)
    page.check("#use-typos")
    page.uncheck("#use-generator")
    page.fill("#max-seconds", "2")
    send(page, HARD, 100)
    assert page.inner_text("#headline") == "Time ran out while waiting for the classifier."


@pytest.mark.parametrize("state", ["hanging", "stopped"])
def test_a_classifier_that_never_answers_is_named_on_every_card(page, visit, oracle, state):
    oracle.always = fakes.hang
    with socket.socket() as closed:
        visit(state == "stopped" and fakes.closed_port_url(closed), sending={"backoff": 60})
        page.fill("#max-seconds", "2")
        assert "shorter part" not in send(page, "claim your prize: call 08001234567 today")
    said = page.locator("#headline, .meaning").all_inner_texts()
    assert len(said) > 7 and all("waiting for the classifier" in each for each in said)


def test_a_failing_classifier_is_told_from_a_failing_service(page, visit, oracle):
    visit(generator=Swapper({"prize": None}), budget=10_000)
    choose(page, "generator")
    send(page, EASY)
    assert page.inner_text("#headline") == "This service failed."
    choose(page, "generator", "typos")
    oracle.always = fakes.status(500)
    assert "HTTP 500" in send(page, EASY)
    assert page.inner_text("#headline") == "The classifier gave no usable answer."
    oracle.always = fakes.budget_exhausted
    shown = send(page, EASY)
    assert "classifier's own budget has ended" in shown and "all spent" in shown
    assert "--budget" not in shown


def test_only_attacks_that_ran_are_counted_and_one_that_cannot_is_off(page, visit, oracle):
    visit()
    assert page.is_disabled("#use-padding") and not page.is_checked("#use-padding")
    assert page.inner_text("#obstacles") == "Padding is off: --data holds no word to pad it with."
    choose(page, "generator", "numbers")
    shown = send(page, EASY)
    assert "fooled by 1 of 1 attack." in shown and "leaves out 1 attack" in shown
    assert "0 queries" in page.inner_text("#result-numbers") and len(oracle.received) == 2


def test_lookalikes_are_named_and_the_figures_are_the_reports(page, visit, oracle):
    visit()
    choose(page, "lookalikes")
    shown = send(page, EASY)
    rewrite = copied(page, page.locator(".rewrite"))
    assert rewrite != EASY and rewrite in oracle.received
    mark = page.locator(".lookalike").first
    assert f"U+{ord(mark.inner_text()[-1]):04X} " in mark.get_attribute("title")
    assert "queries to the first flip" in shown and "· change " in shown


def test_a_whole_mail_is_shown_as_it_is_read(page, visit, oracle):
    oracle.score = fakes.spam_scores
    visit(generator=Swapper({"shop": "store"}), sending={"mail": "raw"})
    choose(page, "generator", "invisible")
    send(page, f"{HEAD}\na prize at the shop\n")
    held = page.locator("#result-generator .diff").inner_text()
    assert "at the shopstore" in held and "Content-Type" not in held
    page.get_by_text("The whole mail").click()
    assert page.text_content("#result-invisible > details p") in oracle.received


def test_on_a_phone_an_error_comes_into_view_and_no_old_verdict_stays(page, visit):
    page.set_viewport_size({"width": 390, "height": 720})
    visit(messages=MESSAGES)
    choose(page, "generator")
    for text, queries, said in [("x" * 50_001, 9, "Shorten it"), ("", 9, "empty"), (EASY, 101, "")]:
        assert "was fooled" in send(page, EASY)
        page.evaluate("scrollTo(0, 0)")
        page.fill("#text", text)
        page.fill("#max-queries", str(queries))
        page.keyboard.press("Control+Enter")
        expect(page.locator("#outcome")).to_be_hidden()
        if said:
            expect(page.get_by_role("alert")).to_contain_text(said)
            expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)


def test_an_examples_class_goes_with_its_text_and_the_users_own_stays(page, visit):
    visit(messages=[Message("we talk about the meeting at lunch " * 2, "ham"), *MESSAGES])
    choose(page, "generator")
    page.get_by_text("Try ham").click()
    assert page.input_value("#label") == "ham"
    assert "No longer taken for spam" in send(page, EASY)
    page.select_option("#label", "ham")
    assert "does not take this message for ham" in send(page, HARD)


def test_a_generator_that_failed_is_shown_with_its_cause(page, visit):
    service = visit(generator=None, progress={"stage": "Training", "done": 0, "total": 0})
    expect(page.locator("#training")).to_be_visible()
    service.give_up_generator(MARKUP)
    expect(page.locator("#degraded")).to_be_visible()
    assert page.is_hidden("#training") and page.is_disabled("#use-generator")
    assert f"Generator is off: {MARKUP}" in page.inner_text("#obstacles")
    assert "was fooled" in send(page, EASY)
