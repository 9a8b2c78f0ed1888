from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from attacker.attacks.generator import GeneratorAttack
from tests.browser.conftest import LAPTOP, MARKUP, PHONE, overflows
from tests.engine.serving import Greedy, serving
from tests.engine.tiny import MESSAGES, wait_until
from tests.engine.toys import CHECKER, EASY, HARD, Swapper, filter_spam
from tests.oracle import fakes
from tests.servers import serve_app

pytestmark = pytest.mark.browser
SPAM = f"{MARKUP} claim 🎁 your prize today 😀"
PATIENCE = 120_000


@pytest.fixture
def oracle():
    return fakes.FakeOracle(filter_spam)


@pytest.fixture
def visit(page, oracle, tmp_path):
    """Opens the page of a new service, and gives the service."""
    page.set_default_timeout(PATIENCE)
    expect.set_options(timeout=PATIENCE)

    def visit(**options):
        options = {"generator": Swapper({"prize": "gift"}, {"shop": "store"})} | options
        service, url = stack.enter_context(serving(f"{base}/score", tmp_path, **options))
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
    assert page.inner_text(".diff") == HARD.replace("shop", "store")
    assert page.inner_text("#results .scores").split() == ["spam", "0.900", "ham", "0.100"]
    shown = send(page, "a meeting")
    assert "does not take this message for spam" in shown and "“The message is” to ham" in shown
    page.screenshot(path=tmp_path / "honest.png")
    assert "No rewrite reached the classifier" in send(page, "a jackpot")
    assert "was not asked" in send(page, EASY, 0)
    oracle.always = fakes.status(500)
    assert "HTTP 500" in send(page, EASY)
    assert "budget has ended" in send(page, EASY)


def test_a_long_text_shows_progress_and_can_be_cancelled_or_run_out_of_time(page, visit, tmp_path):
    generator = Greedy()
    visit(generator=generator)
    choose(page, "generator", "padding")
    page.fill("#text", "a prize that takes forever " * 100)
    page.keyboard.press("Control+Enter")
    expect(page.locator("#working-time")).to_contain_text("1 of 2 attacks done")
    page.screenshot(path=tmp_path / "working.png", full_page=True)
    assert generator.computing.wait(60)
    page.click("#cancel")
    expect(page.locator("#result-generator .badge")).to_have_text("Cancelled")
    wait_until(lambda: generator.ended)
    page.fill("#max-seconds", "0.05")
    assert "allow more seconds" in send(page, "a prize that takes forever")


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
    page.fill("#key", "secret")
    assert "was fooled" in send(page, EASY) and page.is_hidden("#problem")
    page.select_option("#target", "spam")
    page.select_option("#label", "spam")
    assert "are both 'spam'" in send(page, EASY) and page.is_hidden("#outcome")
    page.route("**/attack", lambda route: route.abort())
    assert "can't be reached" in send(page, EASY)
