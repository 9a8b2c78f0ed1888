"""False positives are measured on all that the budget allows, and rejections are in plain sight."""

from pathlib import Path

import pytest

import attacker
from shared.messages import Message
from tests.audit import toy
from tests.audit.test_audit import figures
from tests.audit.test_gate import assert_inconclusive
from tests.audit.test_report import store


def with_honest(count, blocked=0):
    """Spam that no attack can flip, and honest messages of which the last few hold its number."""
    honest = [m.text for m in toy.messages(2 * count, seed=1) if m.label == "ham"]
    marked = [text + " 80488" * (n >= count - blocked) for n, text in enumerate(honest)]
    return [m for m in toy.numbered() if m.label == "spam"] + [Message(t, "ham") for t in marked]


@pytest.fixture
def strong(scan, oracle):
    oracle.answer = toy.by_number
    return lambda *options, **data: scan("--attacks", "typos", *options, **data)


def test_spare_queries_go_to_every_honest_message(strong, oracle):
    outcome = strong("--budget", 2000, "--max-false-positives", "1%", messages=with_honest(900, 18))
    rate = figures()["false_positives"]
    assert outcome.code == 1 and (rate["count"], rate["total"]) == (18, 900)
    assert figures()["queries"] == len(oracle.received) < 2000


def test_a_sample_that_cannot_settle_the_limit_is_inconclusive(strong, oracle):
    gate, messages = ("--max-false-positives", "0.5%"), with_honest(900)
    for _ in range(3):  # Some queries are kept for repeating the command.
        assert_inconclusive(strong("--budget", 700, *gate, messages=messages), "false_positives")
    assert 60 < figures()["false_positives"]["total"] < 900 and len(oracle.received) <= 700
    assert [check["name"] for check in figures()["checks"] if check["blocks"]] == [
        "false_positives"
    ]
    assert strong("--run", "more", "--budget", 2000, *gate, messages=messages).code == 0


def test_a_filter_that_blocks_half_of_the_honest_messages_passes_only_if_asked(strong):
    messages = with_honest(100, 50)
    outcome = strong("--fail-above", "60%", messages=messages)
    assert_inconclusive(outcome, "false_positives")
    assert "blocks 50% of 100" in outcome.output
    assert (
        strong("--fail-above", "60%", "--max-false-positives", "70%", messages=messages).code == 0
    )


def test_a_comparison_pairs_the_honest_messages_that_both_runs_scored(strong, oracle, dancin):
    messages = with_honest(900)
    strong("--run", "before", "--budget", 900, messages=messages)
    first = [text for text in oracle.received if "meeting" in text and len(text.split()) == 12]
    blocked = {*first[30:40]} & {m.text for m in messages}
    oracle.answer = lambda texts: toy.by_number([t + " 80488" * (t in blocked) for t in texts])
    strong("--run", "after", "--budget", 2000, messages=messages)
    assert (
        figures("before")["false_positives"]["total"] < figures("after")["false_positives"]["total"]
    )
    outcome = dancin("compare", "before", "after", "--no-worse")
    assert outcome.code == 1 and "false positives rose" in outcome.output


def test_a_bare_one_is_ambiguous_in_python_too(oracle, tmp_path):
    with pytest.raises(attacker.InputError, match="ambiguous"):
        attacker.run_scan(oracle.url, toy.messages(), tmp_path, 500, fail_above=1)
    assert not oracle.received


def test_rejected_flips_are_named_beside_every_rate_and_decide_no_comparison(dancin, oracle):
    for run in ("plain", "reviewed"):
        store(run, gate=0.5, typos="f" * 26 + "h" * 51)
    outcome = dancin(
        "reject", "--run", "reviewed", *(w for n in range(8) for w in ("--id", f"m {n}"))
    )
    files = [Path("reviewed", name) for name in ("summary.md", "junit.xml", "report.html")]
    for text in (outcome.output, *(file.read_text() for file in files)):
        assert "8 rejected flips, with which 33.8% get through" in text
    report = figures("reviewed")
    assert report["rejected"] == 8 and "8 rejected" in report["gate"]["sentence"]
    for runs in (("plain", "reviewed"), ("reviewed", "plain")):
        compared = dancin("compare", *runs, "--no-worse", "--markdown", "change.md")
        assert compared.code == 0 and "changes by +0.0 points" in compared.output
        assert "Rejected flips" in compared.output and "Rejected" in Path("change.md").read_text()
