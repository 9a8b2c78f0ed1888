import re
from pathlib import Path

import pytest

import attacker
from attacker.core.settings import override
from attacker.generators.settings import TrainSettings
from attacker.store.results_file import read_results
from shared.data import load_messages
from tests.attacks.test_phrases import linear
from tests.engine.tiny import MESSAGES, SPAM, TINY
from tests.engine.toys import CHECKER, EASY, Swapper
from tests.oracle.fakes import spam_scores

DOCS = Path(__file__).parents[2] / "docs"
URL = "http://127.0.0.1/never-asked"


def test_the_documented_examples_run(oracle, tmp_path, monkeypatch):
    """As they are written, with the tiny preset in place of the one that downloads models."""
    spam = {message.text[:25] for message in load_messages("sample") if message.label == "spam"}
    oracle.score = lambda text: spam_scores("free" * (text[:25] in spam) + text)
    chosen = TrainSettings.resolved
    monkeypatch.setattr(TrainSettings, "resolved", lambda *given: override(chosen(*given), TINY))
    monkeypatch.chdir(tmp_path)
    names = {"url": oracle.url}
    section = (DOCS / "api.md").read_text("utf-8").partition("## The attacker alone")[2]
    for example in re.findall(r"```python\n(.*?)```", section, re.S):
        exec(example, names)
    summary, result, results = names["summary"], names["result"], names["results"]
    # One word decides this oracle's verdict, so the scan has to get most messages through.
    assert summary.gets_through.value > 0.5 and summary.queries <= 400 and not names["passed"]
    assert summary.gate.decision == "failed"
    assert result.status in ("flipped", "held") and result.attack == "generator"
    tried = result.rewrite or result.closest.text
    assert tried != result.original and tried in oracle.received
    assert [row.original for row in results] == [names["messages"][0].text, names["messages"][1]]
    assert read_results(Path("results.jsonl")) == results
    assert all(1 <= row.queries <= 5 for row in results)
    assert names["rewriter"].limits.protect == ("Acme",)
    assert Path("runs/scan/report.html").exists()


def test_without_a_file_the_budget_covers_one_call(oracle, trained):
    rewriter = attacker.load(trained)
    for calls in (1, 2):
        assert rewriter.attack(SPAM, oracle.url, budget=5)[-1].status == "budget_exhausted"
        assert len(oracle.received) == 5 * calls


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda run: attacker.train("localhost:8000", MESSAGES, run, 10), "full address"),
        (lambda run: attacker.load(run).attack([3], max_queries=0), "Item 0"),
        (lambda run: attacker.load(run).rewrite("a", max_queries=-1), "max_queries: .* equal to 0"),
        (lambda run: attacker.train(URL, MESSAGES, run, -1), "at least 0"),
        (lambda run: attacker.run_scan(URL, MESSAGES, run, 9, max_tests=1), "mean: max_test"),
        (lambda run: attacker.run_scan(URL, MESSAGES, run, 9, gate="any"), "no setting 'gate'"),
        (lambda run: attacker.run_audit(URL, MESSAGES, run, 9, fail_above=20), "such as 0.2"),
        (lambda run: attacker.load(run, device="tpu"), "no device 'tpu'"),
        (lambda run: attacker.load(run / "absent"), "no run in"),
    ],
)
def test_bad_arguments_are_input_errors(trained, call, cause):
    with pytest.raises(attacker.InputError, match=cause):
        call(trained)


def test_phrases_follows_the_generator_unless_it_is_turned_off(oracle, trained):
    rewriter, generator = attacker.load(trained), Swapper({"today": "now"})
    oracle.score, known = linear({"shop": 1, "road": 1, "hello": -3})
    generator.surrogate, rewriter.models = known.surrogate, (generator, CHECKER)
    assert rewriter.rewrite(EASY, oracle.url).attack == "phrases"
    assert rewriter.rewrite(EASY, oracle.url, phrases=False).status == "held"
