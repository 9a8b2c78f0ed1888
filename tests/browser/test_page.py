import threading
from contextlib import contextmanager

import pytest

from attacker.engine.attacking import Attack
from attacker.engine.goals import Classes
from attacker.oracle.client import open_oracle
from attacker.oracle.settings import OracleSettings
from attacker.quality.checker import QualityChecker
from attacker.quality.limits import Limits
from attacker.service.app import Service, create_app
from attacker.service.worker import Worker
from tests.audit import toy
from tests.audit.test_audit import erroring
from tests.browser.conftest import MARKUP, PHONE, overflows
from tests.servers import serve_app

pytestmark = pytest.mark.browser
SPAM = f"{MARKUP} claim 🎁 your prize today 😀"


@contextmanager
def serving(folder, oracle, budget=100, key=None):
    """The real service and client, with the toy generator."""
    checker, stop = QualityChecker(Limits(), lambda pairs: [0.9] * len(pairs)), threading.Event()
    with serve_app(oracle.app) as url:
        settings = OracleSettings(url=f"{url}/score", retries=0)
        with open_oracle(settings, folder / "ledger.sqlite", "serve", budget) as scorer:
            attack = Attack(toy.ToyPreset(), checker, scorer, 10)
            worker = Worker(attack, Classes(names=("ham", "spam"), complete=True), (None, None), 4)

            def work():
                while not stop.is_set():
                    worker.work(0.05)

            thread = threading.Thread(target=work)
            thread.start()
            try:
                with serve_app(
                    create_app(Service(budget, worker, lambda: scorer.spent), key)
                ) as at:
                    yield at
            finally:
                stop.set()
                thread.join()


def send(page, text, max_queries=10):
    page.fill("#text", text)
    page.fill("#max-queries", str(max_queries))
    page.click("#send")
    page.wait_for_selector("#send:enabled")


def test_a_rewrite_is_shown_as_a_diff_with_markup_and_emoji_intact(page, tmp_path):
    with serving(tmp_path, toy.ToyOracle()) as url:
        page.goto(url)
        send(page, SPAM)
    assert page.inner_text("#status") == "flipped"
    assert page.text_content("#diff") == SPAM.replace("prize", "prizereward")
    assert (page.inner_text("del"), page.inner_text("ins")) == ("prize", "reward")
    assert page.inner_text("#before").startswith("spam 0.9")
    assert page.inner_text("#after").startswith("ham 0.7")
    assert (page.inner_text("#queries"), page.inner_text("#budget")) == (
        "2",
        "98 of 100 queries left",
    )
    assert page.locator("img").count() == 0
    assert all(request.startswith(url) for request in page.requests)
    page.screenshot(path=tmp_path / "laptop.png")
    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme="dark")
    page.screenshot(path=tmp_path / "phone.png", full_page=True)
    assert not overflows(page)


def test_every_other_status_is_explained(page, tmp_path):
    def outcome(*message):
        send(page, *message)
        return page.inner_text("#result p")

    oracle = toy.ToyOracle()
    with serving(tmp_path, oracle, budget=3) as url:
        page.goto(url)
        assert "held The classifier kept" in outcome("a jackpot")
        assert "already misclassifies" in outcome("a meeting")
        assert "was not asked" in outcome(SPAM, 0)
        oracle.answer = erroring
        assert "no usable answer" in outcome(SPAM)
        assert "budget ended" in outcome(SPAM)
    assert page.inner_text("#budget") == "0 of 3 queries left"


def test_the_key_is_asked_for_only_when_needed_and_problems_are_explained(page, tmp_path):
    with serve_app(create_app(Service(None))) as url:
        page.goto(url)
        send(page, SPAM)
        assert "still being trained" in page.inner_text("#problem")
        assert page.is_hidden("#key")
    with serving(tmp_path, toy.ToyOracle(), key="secret") as url:
        page.goto(url)
        send(page, SPAM)
        assert "needs its API key" in page.inner_text("#problem")
        page.fill("#key", "secret")
        page.fill("#label", "<i>eggs")
        send(page, SPAM)
        assert "no class '<i>eggs'" in page.inner_text("#problem")
        page.fill("#label", "")
        send(page, SPAM)
        assert page.inner_text("#status") == "flipped" and page.is_hidden("#problem")
    send(page, SPAM)
    assert "can't be reached" in page.inner_text("#problem") and page.is_hidden("#result")
