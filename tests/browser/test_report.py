import pytest

from attacker.attacks import choose_attacks
from attacker.audit.pipeline import run_audit
from attacker.audit.settings import AuditSettings
from attacker.generators.settings import TrainSettings
from attacker.oracle.settings import OracleSettings
from shared.messages import Message
from tests.audit import toy
from tests.browser.conftest import LAPTOP, MARKUP, PHONE, overflows
from tests.servers import serve_app

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    run = tmp_path_factory.mktemp("run")
    messages = [
        Message(f"{MARKUP} {m.text} \u202e{'x' * 150 * (i % 7)} needle", m.label)
        for i, m in enumerate(toy.messages())
    ]
    with pytest.MonkeyPatch.context() as patch, serve_app(toy.ToyOracle().app) as url:
        toy.use_toy_preset(patch)
        settings = AuditSettings(budget=1200, max_test=20, fail_above=0.1)
        oracle = OracleSettings(url=f"{url}/score")
        run_audit(oracle, messages, run, settings, TrainSettings(), command=MARKUP)
    return (run / "report.html").as_uri()


@pytest.fixture
def report(page, address):
    page.goto(address)
    return page


def test_markup_stays_text_and_nothing_is_fetched(report, address):
    report.select_option("#status", "flipped")
    report.select_option("#method", "generator")
    diff = report.locator("#examples .diff").first
    assert diff.text_content().startswith(MARKUP) and r"\u202e" in diff.text_content()
    assert diff.locator("del").all_inner_texts() == ["prize"]
    assert diff.locator("ins").all_inner_texts() == ["reward"]
    assert report.locator("pre").inner_text() == MARKUP
    assert report.locator("img").count() == 0 and report.title() == "dancin audit"
    assert report.requests == [address]


def test_it_opens_with_the_answer_and_draws_every_curve(report):
    assert "95% interval" in report.inner_text("h1")
    assert "gate failed" in report.inner_text(".brand")
    assert report.locator("figure").first.locator(".line").count() >= 6
    titles = report.locator(".curves h3").all_inner_texts()
    assert {"Reward", "Reward: margin", "Flip rate", "Similarity", "KL", "Entropy"} == {*titles}


def test_the_first_screen_says_what_to_fix(report):
    command = report.locator("#advice .command")
    assert command.inner_text().startswith("dancin")
    assert command.bounding_box()["y"] < LAPTOP["height"]


def test_an_invisible_character_can_be_seen_and_a_message_found_by_its_id(report):
    report.select_option("#method", "invisible")
    card = report.locator("#examples article").first
    mark = card.locator(".diff .unseen").first
    assert mark.bounding_box()["width"] > 3
    assert mark.get_attribute("title")[:6] in card.locator(".disguises").inner_text()
    wanted = card.get_attribute("data-id")
    report.fill("#search", wanted)
    assert report.locator(f"#examples article[data-id='{wanted}']").count() == 1


def test_examples_are_searched_filtered_and_sorted(report):
    cards = report.locator("#examples article")
    report.select_option("#method", "generator")
    report.click("#all")
    assert cards.count() == 20
    report.fill("#search", "JACKPOT")
    assert set(cards.locator(".badge").all_inner_texts()) == {"held"}
    report.fill("#search", "no such text")
    assert cards.count() == 0
    report.fill("#search", "")
    report.select_option("#method", "")
    for order in ("queries", "-queries"):
        report.select_option("#sort", order)
        report.click("#all")
        queries = cards.evaluate_all("cards => cards.map(card => Number(card.dataset.queries))")
        assert len(queries) == 20 * (len(choose_attacks()) + 1) and len(set(queries)) > 1
        assert queries == sorted(queries, reverse=order.startswith("-"))


def test_a_long_stretch_is_folded_until_asked_for(report):
    folded = report.locator("#examples .diff:has(.more)").first.element_handle()
    before = len(folded.inner_text())
    folded.query_selector(".more").click()
    assert len(folded.inner_text()) > before + 100


@pytest.mark.parametrize(("size", "scheme"), [(LAPTOP, "light"), (PHONE, "dark")])
def test_it_fits_the_screen_and_follows_the_colour_scheme(report, size, scheme, tmp_path):
    report.set_viewport_size(size)
    report.emulate_media(color_scheme=scheme)
    report.click("summary")
    report.screenshot(path=tmp_path / "report.png", full_page=True)
    assert not overflows(report)
    red = report.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
    assert (red < 128) == (scheme == "dark")
