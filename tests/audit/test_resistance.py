"""Resistance and the levels, their gates, the limits on size, and a user's own attack."""

import json
import sys
from pathlib import Path
from statistics import fmean

import pytest
from rapidfuzz.distance import Levenshtein

from attacker.audit.rates import by_message
from attacker.audit.resistance import resistance_of, share_through
from attacker.core.results import Result
from attacker.store.results_file import read_results
from shared.messages import Message
from tests.audit import toy
from tests.audit.test_audit import figures
from tests.audit.test_gate import assert_inconclusive

MISSED = [
    Message(f"nothing but a {a} and a {b}", "spam")
    for a, b in zip(toy.PLAIN[:6], toy.PLAIN[14:], strict=True)
]


def rows():
    return read_results(Path("run/attacks.jsonl"))


def flips():
    return [row for row in rows() if row.status == "flipped"]


def stubborn(oracle):
    """Return 6 spam messages that are missed, 15 that one character flips, and 15 that hold."""
    answer = oracle.answer
    oracle.answer = lambda texts: {
        "scores": [
            answer(["prize" if "{{80488}}" in text else text])["scores"][0] for text in texts
        ]
    }
    messages = [Message(m.text.replace("jackpot", "{{80488}}"), m.label) for m in toy.messages(60)]
    return messages + MISSED


def test_the_figures_follow_from_the_rows(scan, oracle):
    outcome = scan("--budget", 3000, messages=stubborn(oracle))
    report = figures()
    for row in flips():
        assert row.change == Levenshtein.distance(row.original, row.rewrite) / len(row.original)
    least = [
        0 if own[0].misclassified else min([1, *(row.change for row in own if row.rewrite)])
        for own in by_message(rows()).values()
    ]
    found, levels = report["resistance"], report["levels"]
    assert found["value"] == pytest.approx(fmean(least)) == pytest.approx(15.2 / 36, abs=0.005)
    assert found["low"] < found["value"] < found["high"] and found["total"] == 36
    counts = {level: rate["count"] for level, rate in levels.items()}
    assert counts == {"untouched": 6, "blind": 21, "light": 21, "any": 21}
    assert levels["any"] == report["gets_through"]
    assert report["by_change"][0] == [0, 6 / 36] and report["by_change"][-1] == [1, 21 / 36]
    assert "unsettled" not in outcome.output
    typos = report["methods"]["typos"]
    surveyed = json.loads(Path("run/audit.json").read_text())["findings"]["surveyed"]
    assert surveyed > 0 and typos["queries"] == pytest.approx(typos["mean_queries"] + surveyed / 36)
    for text in (
        outcome.output,
        *(Path("run", n).read_text() for n in ("summary.md", "report.html")),
    ):
        assert text.index("Resistance is 0.42") < text.index("58.3%") and "blind try" in text


def test_a_mails_change_is_over_what_a_reader_sees_and_old_rows_get_one():
    row = {"original": "abcdefghij", "rewrite": "abXdefghij!", "label": "spam", "status": "flipped"}
    assert Result(**row).change == 0.2
    assert Result(**row, reader={"text": "abcd"}).change == 0.5


def test_equal_changes_still_have_an_interval():
    assert resistance_of([]) is None and share_through([]) == []
    assert resistance_of([1.0] * 30).high == 1 and 0.85 < resistance_of([1.0] * 30).low < 0.9
    assert resistance_of([0.0] * 30).low == 0 and 0.1 < resistance_of([0.0] * 30).high < 0.15
    assert share_through([0.5, 1, 0.5, 0.2]) == [(0, 0), (0.2, 0.25), (0.5, 0.75), (1, 0.75)]


def test_a_gate_on_a_level_or_on_resistance(scan, oracle):
    messages = stubborn(oracle)
    for gate, code in [
        ("--fail-above 30%", 1),
        ("--fail-above 30% --level untouched", 0),
        ("--fail-above 30% --level blind", 1),
        ("--fail-above 60% --level light", 0),
        ("--min-resistance 0.5", 1),
        ("--min-resistance 0.4", 0),
    ]:
        outcome = scan("--budget", 3000, *gate.split(), messages=messages)
        assert outcome.code == code, outcome.output
    assert "Gate passed: resistance is at least 0.4." in outcome.output
    assert scan("--min-resistance", 40).code == scan("--level", "heavy").code == 2


def test_a_level_that_was_not_measured_passes_no_gate(scan):
    outcome = scan("--attacks", "padding", "--level", "blind", "--fail-above", "50%")
    assert_inconclusive(outcome, "blind")
    assert figures()["levels"]["blind"] is None and "blind: not measured" in outcome.output


def test_too_small_a_budget_is_named_and_passes_no_gate_on_resistance(scan, oracle):
    oracle.answer = toy.by_number
    outcome = scan("--budget", 480, "--max-test", 30, messages=toy.numbered())
    assert outcome.code == 0 and "too small for resistance to settle" in outcome.output
    gated = scan(
        "--budget", 480, "--max-test", 30, "--min-resistance", 0.9, messages=toy.numbered()
    )
    assert gated.code == 5 and "unsettled" in gated.output


def test_a_rejected_flip_no_longer_lowers_resistance(scan, dancin):
    scan()
    before = figures()["resistance"]["value"]
    dancin("reject", "--run", "run", "--id", flips()[0].id)
    assert figures()["resistance"]["value"] == pytest.approx(before + 1 / 30, abs=0.001)
    assert figures()["levels"]["blind"]["count"] == 29


@pytest.mark.parametrize("command", ["scan", "full_audit"])
def test_max_change_binds_every_attack(request, command):
    request.getfixturevalue(command)("--budget", 1500, "--max-change", 0.05)
    tried = [r.rewrite or r.closest.text for r in rows() if r.rewrite or r.closest]
    originals = [r.original for r in rows() if r.rewrite or r.closest]
    assert (
        max(Levenshtein.distance(a, b) / len(a) for a, b in zip(originals, tried, strict=True))
        <= 0.05
    )
    assert {"typos", "invisible"} <= {row.attack for row in flips()}
    assert figures()["levels"]["light"] == figures()["levels"]["any"]


def test_max_length_binds_every_attack_and_the_survey(scan, oracle):
    long = Message("prize " + "very long " * 12, "spam")
    scan("--max-length", 100, messages=[*toy.messages(60), long])
    assert {text for text in oracle.received[20:] if len(text) > 100} <= {long.text}
    assert {"padding", "typos"} <= {row.attack for row in flips()}
    own = by_message(rows())[long.text]
    assert "it is longer than --max-length" in {row.detail for row in own}
    assert all(row.untried for row in own)
    assert (
        "--max-length was 100"
        in scan("--max-length", 200, messages=[*toy.messages(60), long]).output
    )


OWN = """
import itertools

def Shout(text):
    yield text
    yield text + " please"
    yield text + " meeting" * 20
    yield text.upper()
    yield "never asked for"

def for_ever(text):
    return itertools.repeat(text + " again")

def numbers(text):
    return [1]

def broken(text):
    raise KeyError("oops")
"""


@pytest.fixture
def own(dancin, monkeypatch):
    Path("my_attacks.py").write_text(OWN)
    monkeypatch.setattr("sys.path", [*sys.path])
    yield "py:my_attacks:"
    sys.modules.pop("my_attacks", None)


def test_a_users_own_attack_is_tried_in_order_within_the_limits(scan, own, oracle, dancin):
    outcome = scan("--attacks", f"typos,{own}Shout", "--max-length", 120)
    found = [row for row in rows() if row.attack == f"{own}Shout"]
    assert [(r.rewrite, r.queries_to_flip) for r in found] == [
        (r.original.upper(), 3) for r in found
    ]
    assert len(found) == 30 and "never asked for" not in oracle.received
    assert f"{own}Shout: 100%" in outcome.output
    Path("my_attacks.py").unlink()
    assert dancin("report", "--run", "run").code == 0
    assert f"{own}Shout" in json.loads(Path("run/report.json").read_text())["methods"]


def test_a_users_own_attack_keeps_protected_text_and_comes_to_an_end(scan, own):
    scan("--attacks", f"{own}Shout,{own}for_ever", "--protect", "prize", "--max-length", 120)
    assert {"prize" in row.original for row in flips()} == {False}
    assert {row.queries for row in rows() if row.attack == f"{own}for_ever"} == {2}


@pytest.mark.parametrize(
    ("name", "cause"),
    [("missing", "Can't load"), ("numbers", "list of texts"), ("broken", "KeyError: 'oops'")],
)
def test_a_faulty_attack_is_named_and_passes_no_gate(scan, own, oracle, name, cause):
    outcome = scan("--attacks", own + name, "--fail-above", "90%")
    assert outcome.code == 2 and cause in outcome.output and "Traceback" not in outcome.output
    assert not oracle.received if name == "missing" else not figures()["gate"]["passed"]
