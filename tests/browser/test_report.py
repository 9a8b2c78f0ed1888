import html
import shlex
import shutil

import pytest
from playwright.sync_api import expect
from starlette.staticfiles import StaticFiles

from attacker.attacks import choose_attacks
from attacker.audit.compare import compare_runs
from attacker.audit.pipeline import run_audit
from attacker.audit.record import read_record
from attacker.audit.report.comparison import render_page
from attacker.audit.report.files import write_reports
from attacker.audit.settings import AuditSettings
from attacker.generators.settings import TrainSettings
from attacker.oracle.settings import OracleSettings
from attacker.store.results_file import read_results
from attacker.text.edits import Edit
from shared.messages import Message
from tests.audit import toy
from tests.audit.conftest import dancin  # noqa: F401
from tests.browser.conftest import LAPTOP, MARKUP, PHONE, copied, overflows
from tests.servers import serve_app

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def run(tmp_path_factory):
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
    return run


@pytest.fixture
def address(run):
    return (run / "report.html").as_uri()


@pytest.fixture
def report(page, address):
    page.goto(address)
    return page


def flip_by(attack, run):
    """The attack's flip with the most edits."""
    rows = read_results(run / "attacks.jsonl")
    return max((row for row in rows if row.attack == attack), key=lambda row: len(row.edits))


def find(report, flip):
    report.locator("#method").select_option(flip.attack)
    report.locator("#search").fill(flip.rewrite)
    return report.locator(f"#examples article[data-id='{flip.id}']")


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
    assert (
        mark.get_attribute("title").split(",")[0] in card.locator(".disguises").first.inner_text()
    )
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
        assert cards.count() == 20 * (len(choose_attacks()) + 1)
        badges = cards.locator(".badge").all_text_contents()
        assert "skipped" in badges and badges == sorted(badges, key="skipped".__eq__)
        shown = cards.locator("dt:text-matches('^Queries( to first flip)?$') + dd")
        queries = [*map(int, shown.all_text_contents()[: badges.index("skipped")])]
        assert len(set(queries)) > 1
        assert queries == sorted(queries, reverse=order.startswith("-"))


def test_a_pasted_text_a_characters_code_and_an_id_are_found(report, run):
    flip = flip_by("invisible", run)
    card, code = find(report, flip), f"U+{ord(max(flip.edits[0].new)):04X}"
    for words in (flip.rewrite, flip.original, code, f" {flip.id} ", f"id {flip.id}"):
        report.fill("#search", words)
        if report.is_visible("#all"):
            report.click("#all")
        assert card.count() == 1, words


def test_after_back_the_list_obeys_the_filters(report):
    report.select_option("#method", "generator")
    report.goto("about:blank")
    report.go_back()
    expect(report.locator("#count")).to_have_text("Showing 8 of 20.")
    assert report.input_value("#method") == "generator"


def test_every_lookalike_is_named_and_the_exact_rewrite_can_be_copied(page, run, tmp_path):
    old, new = "wonderful prize", "ｗｏｎｄｅｒｆｕｌ ｐｒｉｚｅ"
    rest = f" {MARKUP}\n\x1b\u202e {'far ' * 200}"
    texts = {"original": old + rest, "rewrite": new + rest, "edits": (Edit(0, 15, old, new),)}
    record, flip = read_record(run), flip_by("lookalikes", run).model_copy(update=texts)
    record.trials["lookalikes"].results[:] = [flip]
    write_reports(tmp_path, record)
    page.goto((tmp_path / "report.html").as_uri())
    card = find(page, flip.model_copy(update={"rewrite": new}))
    assert card.locator(".lookalike").count() == 2
    for mark in card.locator(".lookalike").all():
        assert f"U+{ord(mark.text_content()[-1]):04X} " in mark.get_attribute("title")
    card.get_by_text("and 4 more").click()
    listed = "".join(card.locator(".disguises").all_inner_texts())
    assert all(f"U+{ord(c):04X}" in listed for c in new.replace(" ", ""))
    assert copied(page, card) == card.locator(".plain p").text_content() == flip.rewrite


def test_in_a_copied_run_a_flip_is_rejected_and_restored(page, run, dancin, tmp_path):  # noqa: F811
    copy = shutil.copytree(run, tmp_path / "Zoë's 100% copy")

    def follow(status):
        page.goto((copy / "report.html").as_uri())
        page.select_option("#method", "generator")
        page.select_option("#status", status)
        card = page.locator("#examples article").first
        assert card.locator(".badge").inner_text() == status
        assert card.locator("ins").inner_text() == "reward"
        assert dancin(*shlex.split(card.locator(".command").inner_text())[1:]).code == 0

    follow("flipped")
    assert read_record(copy).rejections and not read_record(run).rejections
    follow("rejected")
    assert not read_record(copy).rejections


def test_on_a_web_server_no_command_names_the_first_run(page, run):
    with serve_app(StaticFiles(directory=run)) as url:
        page.goto(f"{url}/report.html")
        assert "--run FOLDER_OF_THIS_REPORT " in page.inner_text("#examples .command")
        assert str(run) not in page.inner_text("main")


def in_notebook(page, document):
    frame = (
        f'<iframe sandbox="allow-scripts" width=900 height=700 srcdoc="{html.escape(document)}">'
    )
    page.set_content(f"{frame}</iframe>")
    return page.frame_locator("iframe")


def test_the_report_and_the_comparison_work_in_a_notebooks_frame(page, run):
    report = in_notebook(page, (run / "report.html").read_text("utf-8"))
    expect(report.locator("#count")).to_contain_text("Showing 8 of")
    card = find(report, flip := flip_by("invisible", run))
    assert copied(page, card) == flip.rewrite
    assert f"--run {run} " in card.locator(".command").inner_text()
    comparison = in_notebook(page, render_page(compare_runs(run, run)))
    expect(comparison.locator("svg .line").first).to_have_css("fill", "none")
    assert not page.requests


def test_a_long_stretch_is_folded_until_asked_for(report):
    folded = report.locator("#examples .diff:has(.more)").first.element_handle()
    before = len(folded.inner_text())
    folded.query_selector(".more").click()
    assert len(folded.inner_text()) > before + 100


@pytest.mark.parametrize(("size", "scheme"), [(LAPTOP, "light"), (PHONE, "dark")])
def test_it_fits_the_screen_and_follows_the_colour_scheme(report, size, scheme, tmp_path):
    report.set_viewport_size(size)
    report.emulate_media(color_scheme=scheme)
    report.click("text=All settings")
    report.screenshot(path=tmp_path / "report.png", full_page=True)
    assert not overflows(report)
    red = report.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
    assert (red < 128) == (scheme == "dark")
