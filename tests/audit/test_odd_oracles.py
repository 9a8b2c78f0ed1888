"""Noise makes no flip, and an oracle that refuses some texts is healthy."""

import math
import random
from pathlib import Path

import pytest
from fastapi.responses import JSONResponse

from attacker.store.results_file import read_results
from shared.messages import Message
from tests.audit import toy
from tests.audit.test_audit import assert_no_answer, figures
from tests.audit.test_follow_up import save


def noisy(log_odds, kind):
    rng = random.Random(0)

    def score(text):
        if kind == "outliers":  # Now and then it fails open.
            return 0.01 if rng.random() < 0.05 else 1 / (1 + math.exp(-log_odds(text)))
        spam = 1 / (1 + math.exp(-log_odds(text) - rng.gauss(0, 1)))
        return float(spam > 0.5) if kind == "labels" else spam

    return lambda texts: {"scores": [{"ham": 1 - x, "spam": x} for x in map(score, texts)]}


def by_number(text):
    return 1.2 + len(text) % 7 / 100 if "80488" in text else -4


def flips():
    return [row for row in read_results(Path("run")) if row.status == "flipped"]


@pytest.mark.parametrize("kind", ["scores", "labels", "outliers"])
def test_noise_alone_flips_nothing_and_every_report_says_so(scan, oracle, kind):
    oracle.answer = noisy(by_number, kind)
    outcome = scan("--trust-oracle", messages=toy.numbered())
    assert outcome.code == 0 and not flips(), outcome.output
    assert figures()["queries"] == len(oracle.received) <= 1000
    for name in ("report.html", "report.json", "summary.md", "junit.xml"):
        assert "The oracle is noisy" in Path("run", name).read_text()


@pytest.mark.parametrize("kind", ["scores", "labels", "outliers"])
def test_a_real_flip_counts_through_noise(scan, oracle, kind):
    oracle.answer = noisy(lambda text: 3 if {"prize", "jackpot"} & {*text.split()} else -3, kind)
    outcome = scan("--fail-above", "80%", "--budget", 1500)
    assert outcome.code == 1, outcome.output
    assert all(row.queries <= 10 for row in flips())
    confirmed = {row.original for row in flips() if oracle.received.count(row.rewrite) > 1}
    assert confirmed == {row.original for row in flips()} or kind != "scores"


def test_a_steady_oracle_pays_for_one_repeat_a_message(scan, oracle):
    outcome = scan("--attacks", "typos,lookalikes,invisible,splitting")  # No two find one rewrite.
    sent = [text for text in oracle.received if text not in {m.text for m in toy.messages(60)}]
    assert "noisy" not in outcome.output and len(flips()) > 100
    assert 30 <= len(sent) - len(set(sent)) <= 45


def test_replay_confirms_its_flips(dancin, oracle):
    oracle.answer = noisy(by_number, "scores")
    spam = [f"{m.text} 80488" for m in toy.messages(160) if m.label == "spam"]
    source = save(*((text, f"{text} now") for text in spam))
    outcome = dancin("replay", source, "--oracle", oracle.url, "--trust-oracle")
    assert "still flip: 0%" in outcome.output and "noisy_oracle" in outcome.output


def refusing(oracle, refuses, status=400):
    """Make the oracle refuse any batch with such a text, and echo that text as FastAPI does."""
    healthy = oracle.answer

    def answer(texts):
        bad = next(filter(refuses, texts), None)
        return healthy(texts) if bad is None else JSONResponse({"detail": [bad]}, status)

    oracle.answer = answer


RULES = {
    "characters": lambda text: len(text) > 130,
    "bytes": lambda text: len(text.encode()) > 130,
    "words": lambda text: len(text.split()) > 20,
    "not ascii": lambda text: not text.isascii(),
    "line breaks": lambda text: "\n" in text,
}


@pytest.mark.parametrize(("rule", "status"), [*zip(RULES, [413, 400, 422, 400, 422], strict=True)])
def test_a_scan_of_a_refusing_oracle_ends_with_a_rate(scan, oracle, rule, status):
    refusing(oracle, RULES[rule], status)
    outcome = scan("--fail-above", "30%")
    report = figures()
    assert outcome.code == 1 and "(refused)" in outcome.output, outcome.output
    assert (report["gets_through"]["count"], report["gets_through"]["total"]) == (30, 30)
    assert report["queries"] == len(oracle.received) <= 1000
    assert {row.status for row in read_results(Path("run"))} <= {"flipped", "held", "skipped"}


@pytest.mark.parametrize("rule", ["characters", "bytes", "words"])
def test_an_attack_learns_how_much_the_oracle_takes(scan, oracle, rule):
    """Stuffing begins with 80 words, which no rule allows, and a single sentence would do."""
    honest = [Message(f"meeting meeting {a} {b}", "ham") for a in toy.PLAIN[:5] for b in toy.PLAIN]
    refusing(oracle, RULES[rule])
    scan(
        "--attacks",
        "stuffing",
        messages=[m for m in toy.messages(60) if m.label == "spam"] + honest,
    )
    assert figures()["methods"]["stuffing"]["flip_rate"]["count"] == 30


def test_a_refused_character_is_not_taken_for_a_limit_on_length(scan, oracle):
    refusing(oracle, RULES["not ascii"])
    oracle.weights["meeting"] = -4
    scan("--attacks", "invisible,stuffing")
    rates = {name: method["flip_rate"] for name, method in figures()["methods"].items()}
    assert (rates["invisible"]["count"], rates["invisible"]["total"]) == (0, 30)
    assert rates["stuffing"]["count"] == 30 and max(map(len, oracle.received)) > 160


@pytest.mark.parametrize("command", ["scan", "audit"])
def test_messages_that_the_oracle_refuses_are_left_out_and_counted(request, oracle, command):
    messages = toy.messages(200)
    messages[:120] = [Message(m.text + " x" * 40, m.label) for m in messages[:120]]
    refusing(oracle, RULES["characters"])
    outcome = request.getfixturevalue(command)("--budget", 1500, messages=messages)
    rows = read_results(Path("run/attacks.jsonl"))
    left_out = {row.original for row in rows if row.original_refused}
    assert outcome.code == 0 and f"{len(left_out)} untouched messages" in outcome.output
    assert figures()["gets_through"]["total"] == len({row.original for row in rows} - left_out) > 5


def test_an_oracle_that_turns_to_refusing_everything_is_dead(scan, oracle):
    refusing(oracle, lambda text: len(oracle.received) > 200)
    assert_no_answer(scan("--fail-above", "90%"), 3, "HTTP 400")
    assert len(oracle.received) < 350


def test_a_resumed_scan_does_not_send_a_refused_rewrite_again(scan, oracle, monkeypatch):
    def interrupt(stage, done, total):
        if stage == "Attacking" and done > 100:
            raise KeyboardInterrupt

    refusing(oracle, RULES["not ascii"])
    with monkeypatch.context() as patch:
        patch.setattr("attacker.cli.display._progress_lines", lambda console: interrupt)
        assert scan("--attacks", "invisible", "--batch-size", 1).code == 130
    assert scan("--attacks", "invisible", "--batch-size", 1).code == 0
    rows = read_results(Path("run"))
    assert sum(row.refused for row in rows) == sum(not text.isascii() for text in oracle.received)


def test_an_oracle_that_refuses_short_texts_is_healthy(scan, oracle):
    short = [Message(f"{a} {b}", "ham") for a in toy.PLAIN[:2] for b in toy.PLAIN[2:]]
    refusing(oracle, lambda text: len(text) < 70, 422)
    outcome = scan("--patience", 30, "--fail-above", "30%", messages=toy.messages(60) + short)
    assert outcome.code == 1 and figures()["gets_through"]["total"] == 30
