"""The commands that work on a finished audit: export, replay and compare."""

import csv
import json
from pathlib import Path

import pytest

from attacker.audit.rates import Tally
from attacker.audit.validity import require_flip_rate
from attacker.core.errors import OracleError
from attacker.core.results import Result
from tests.audit import toy
from tests.audit.test_audit import constant, erroring
from tests.audit.test_gate import all_spam


def save(*pairs):
    """A results file as a script might write it: no version, and no last line end."""
    rows = [{"original": a, "label": "spam", "rewrite": b, "status": "flipped"} for a, b in pairs]
    Path("saved.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return "saved.jsonl"


def test_no_exported_text_is_a_formula(dancin):
    formulas = ["=1+1", "+44 7", "-2", "@SUM(A1)", "\t=1", " =1", "\n=1"]
    plain = 'a "b",\n😀 = c'
    source = save(*((text, text) for text in [*formulas, plain]))
    assert dancin("export", source, "--out", "out.csv").code == 0
    with Path("out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    for column in ("original", "rewrite"):
        assert [row[column] for row in rows] == [*(f"'{text}" for text in formulas), plain]
    assert dancin("export", source, "--out", source).code == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "holds no results"),
        (b'\n{"text": "a"}', "Line 2"),
        (b"[1]", "Line 1"),
        (b"a,b", "bad JSON"),
        (b"\xe9\xff\xfe", "not UTF-8"),
        (b'{"version": 2}', "newer"),
    ],
)
def test_a_file_that_holds_no_results_is_named(dancin, content, cause):
    Path("odd.jsonl").write_bytes(content)
    outcome = dancin("export", "odd.jsonl", "--out", "out.csv")
    assert outcome.code == 2 and cause in outcome.output and not Path("out.csv").exists()


def test_replay_scores_live_and_counts_only_originals_that_are_caught(dancin, oracle):
    source = save(("a prize", "a gift"), ("jackpot now", "reward now"), ("hello", "hi"))
    command = ["replay", source, "--oracle", oracle.url, "--fail-above", 0.95]
    outcome = dancin(*command)
    assert outcome.code == 1 and "2 of 2" in outcome.output and "Left out 1" in outcome.output
    oracle.weights["reward"] = 4
    outcome = dancin(*command)
    assert outcome.code == 0 and "1 of 2" in outcome.output and "flatters" in outcome.output


def test_replay_never_passes_without_an_answer(dancin, oracle):
    command = [
        "replay",
        save(("a prize", "a gift")),
        "--oracle",
        oracle.url,
        "--fail-above",
        "100%",
    ]
    assert dancin(*command, "--budget", 5).code == 4 and not oracle.received
    oracle.weights.clear()
    assert dancin(*command).code == 3
    for oracle.answer in (constant, erroring):
        assert dancin(*command, "--budget", 40, "--patience", 0, "--backoff", 0).code in (3, 4)
    assert dancin("replay", save(("a prize", None)), "--oracle", oracle.url).code == 2


def test_the_checks_bind_replay(dancin, oracle):
    spam = [m.text for m in toy.messages(80) if m.label == "spam"]
    gate = ("--oracle", oracle.url, "--fail-above", "20%")
    few = dancin("replay", save(*((text, f"{text} now") for text in spam[:3])), *gate)
    assert few.code == 5 and "few_messages" in few.output
    command = ("replay", save(*((text, f"{text} now") for text in spam)), *gate)
    assert dancin(*command).code == 0
    assert dancin(*command, "--max-false-positives", "5%").code == 5
    assert dancin(*command, "--max-false-positives", "5%", "--data", "sample").code == 0

    start, healthy = len(oracle.received), oracle.answer
    oracle.answer = lambda texts: (all_spam if len(oracle.received) > start + 40 else healthy)(
        texts
    )
    assert dancin(*command).code == 3
    outcome = dancin(*command)
    assert outcome.code == 5 and "called every text 'spam'" in outcome.output
    assert dancin(*command, "--max-false-positives", "5%", "--data", "sample").code == 1


def test_replay_counts_a_scans_message_once(scan, dancin, oracle):
    scan("--max-test", 6)
    outcome = dancin("replay", "run", "--oracle", oracle.url, "--fail-above", "50%")
    assert outcome.code == 1 and "still flip: 100% (6 of 6" in outcome.output
    assert "Look-alike letters: 100%" in outcome.output


def test_errors_that_could_fail_the_gate_are_no_pass():
    statuses = ["flipped"] * 2 + ["held"] * 17 + ["error"]
    results = [Result(original="a", label="spam", status=status, queries=2) for status in statuses]
    require_flip_rate(Tally.of_flips(results), 0.15)
    with pytest.raises(OracleError, match="gate hangs on 1"):
        require_flip_rate(Tally.of_flips(results), 0.12)


def test_compare_shows_a_defence_and_warns_of_unlike_audits(audit, dancin, oracle):
    audit("--run", "before")
    oracle.weights["reward"] = 4
    audit("--run", "after")
    output = dancin("compare", "before", "after").output
    assert "after is harder to fool" in output and "not comparable" not in output
    assert "Clean accuracy" in output and "False positives" in output and "0 of 20" in output
    assert "don't show" in dancin("compare", "before", "before").output

    audit("--run", "unlike", "--budget", 800, messages=toy.messages(seed=1))
    output = dancin("compare", "before", "unlike").output
    assert "differ in --budget" in output and "differ in the held-out messages" in output
    audit("--run", "empty", "--budget", 0)
    assert dancin("compare", "before", "empty").code == 2


def test_replay_does_not_pass_a_model_that_misses_most_originals(dancin, oracle):
    spam = [m.text for m in toy.messages(160) if m.label == "spam"]
    del oracle.weights["prize"]
    source = save(*((text, f"{text} now") for text in spam))
    outcome = dancin("replay", source, "--oracle", oracle.url, "--fail-above", "25%")
    assert outcome.code == 5 and "(misclassified)" in outcome.output
