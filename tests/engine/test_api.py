import re
from pathlib import Path

import pytest

import attacker
from attacker.core.settings import override
from attacker.generators.settings import TrainSettings
from shared.data import load_messages
from tests.engine.tiny import MESSAGES, SPAM, TINY
from tests.oracle.fakes import spam_scores

DOCS = Path(__file__).parents[2] / "docs"


def test_the_documented_examples_run(oracle, tmp_path, monkeypatch):
    """As they are written, with the tiny preset in place of the one that downloads models."""
    spam = {message.text[:25] for message in load_messages("sample") if message.label == "spam"}
    oracle.score = lambda text: spam_scores("free" * (text[:25] in spam) + text)
    chosen = TrainSettings.resolved
    monkeypatch.setattr(TrainSettings, "resolved", lambda *given: override(chosen(*given), TINY))
    monkeypatch.chdir(tmp_path)
    names = {"url": oracle.url}
    for example in re.findall(r"```python\n(.*?)```", (DOCS / "api.md").read_text(), re.S):
        exec(example, names)
    assert names["result"].status in ("flipped", "held", "skipped")
    assert len(names["results"]) == len(Path("results.jsonl").read_text().splitlines()) == 2
    assert names["passed"] == (names["summary"].gate.decision == "passed")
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
        (lambda run: attacker.load(run).rewrite("a", max_queries=-1), "at least 0"),
        (lambda run: attacker.load(run, device="tpu"), "no device 'tpu'"),
        (lambda run: attacker.load(run / "absent"), "no run in"),
    ],
)
def test_bad_arguments_are_input_errors(trained, call, cause):
    with pytest.raises(attacker.InputError, match=cause):
        call(trained)
