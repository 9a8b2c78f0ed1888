import json
import shlex
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import attacker
from attacker.attacks import choose_attacks
from attacker.audit.plan import kept_back, make_plan
from attacker.audit.settings import AuditSettings
from attacker.core.errors import BudgetError
from attacker.engine.rounds import fewest_queries
from attacker.store.results_file import read_results
from attacker.text.edits import apply_edits
from shared.messages import Message
from tests.audit import toy
from tests.audit.test_audit import assert_no_answer, figures
from tests.audit.test_gate import all_spam


def test_a_scan_reports_the_worst_case_over_every_attack(scan, oracle):
    messages = [*toy.messages(60), Message("nothing in here looks odd", "spam")]
    outcome = scan("--fail-above", "20%", messages=messages)
    report, rows = figures(), read_results(Path("run"))
    assert outcome.code == 1 and report["sentence"] in outcome.output, outcome.output
    assert Counter(row.attack for row in rows) == dict.fromkeys(choose_attacks(), 31)
    assert [*report["methods"]] == [*choose_attacks()] and report["flip_rate"] is None
    assert (report["gets_through"]["count"], report["gets_through"]["total"]) == (31, 31)
    assert report["misclassified"]["count"] == 1 and report["false_positives"]["total"] == 30
    flips = [row for row in rows if row.status == "flipped"]
    assert all(apply_edits(r.original, r.edits) == r.rewrite in oracle.received for r in flips)
    assert len({(row.id, row.original) for row in rows}) == len({row.id for row in rows}) == 31
    assert report["queries"] == len(oracle.received) <= 1000
    assert report["advice"]["command"] in outcome.output
    assert {word["word"] for word in report["leanings"][0]["holding"][:2]} == {"prize", "jackpot"}
    assert report["methods"]["combined"]["untried"] == 0
    assert not Path("run/results.jsonl").exists()


def test_a_classifier_that_stands_passes_and_can_be_asked_again(scan, oracle):
    oracle.answer = toy.by_number
    for _ in range(4):
        outcome = scan("--fail-above", "20%", messages=toy.numbered())
        assert outcome.code == 0, outcome.output
    assert figures()["gets_through"]["count"] == 0 and figures()["advice"] is None
    assert figures()["queries"] == len(oracle.received) <= 1000


def test_messages_that_no_attack_applies_to_are_no_pass(scan):
    outcome = scan("--attacks", "stuffing", "--no-dilute", "--fail-above", "20%")
    assert outcome.code == 5 and "Not tried: stuffing on 30" in outcome.output
    assert figures()["gets_through"] is None


def test_an_oracle_that_breaks_during_a_scan(scan, oracle):
    healthy = oracle.answer
    oracle.answer = lambda texts: (all_spam if len(oracle.received) > 85 else healthy)(texts)
    assert_no_answer(scan("--fail-above", "20%"), 3, "The oracle has changed")


def test_the_servers_budget_ends_during_a_scan(scan, oracle):
    oracle.budget = 200
    assert_no_answer(scan("--fail-above", "100%"), 4, "budget")
    oracle.budget = 10_000
    assert scan().code == 0 and figures()["methods"]["typos"]["flip_rate"]["total"] == 30


@pytest.mark.parametrize("after", [1, 200, 500])
def test_a_resumed_scan_sends_and_finds_what_an_uninterrupted_one_does(
    scan, oracle, monkeypatch, after
):
    def interrupt(stage, done, total):
        if stage == "Attacking" and done >= min(after, total):
            raise KeyboardInterrupt

    assert scan("--run", "whole").code == 0
    whole, oracle.received = sorted(oracle.received), []
    with monkeypatch.context() as patch:
        patch.setattr("attacker.cli.display._progress_lines", lambda console: interrupt)
        assert scan().code == 130 and figures()["status"] == "unfinished"
    assert scan().code == 0 and figures()["gets_through"]["count"] == 30
    assert sorted(oracle.received) == whole
    assert read_results(Path("run")) == read_results(Path("whole"))
    for key in ("methods", "leanings", "queries_by_purpose", "false_positives", "checks"):
        assert figures()[key] == figures("whole")[key]


def test_a_small_budget_says_what_was_not_tried_and_a_raise_tests_more(scan, oracle):
    assert_no_answer(scan("--budget", 60), 4, "too small")
    outcome = scan("--budget", 250)
    assert outcome.code == 0 and "of 30 messages" in outcome.output
    assert 5 <= figures()["gets_through"]["total"] < 30 and len(oracle.received) <= 250
    assert scan("--budget", 1300).code == 0 and figures()["gets_through"]["total"] == 30


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.integers(52, 9000), st.integers(1, 400), st.integers(0, 900), st.integers(2, 77))
def test_a_scan_gives_every_attack_a_try_or_names_a_budget_that_does(budget, spam, ham, classes):
    counts = ([*choose_attacks()], 20, spam, ham, classes)
    try:
        plan = make_plan("scan", AuditSettings(budget=budget, max_test=None), *counts)
    except BudgetError as error:
        least, full = (
            int(part.split()[0].rstrip(".")) for part in str(error).split("--budget ")[1:]
        )
        make_plan("scan", AuditSettings(budget=least, max_test=None), *counts)
        assert (
            make_plan("scan", AuditSettings(budget=full, max_test=None), *counts).attacked == spam
        )
    else:
        clean, kept = plan.attacked + plan.others, kept_back(plan.reserve, classes)
        assert 0 < plan.attacked <= spam
        assert 20 + clean + fewest_queries(choose_attacks(), plan.attacked) + kept <= budget


def test_other_settings_and_other_kinds_of_run_are_refused(scan, audit):
    assert scan("--attacks", "typos,nonsense").code == 2 and not Path("run").exists()
    assert scan("--attacks", "typos").code == 0
    before = figures()
    for option in (("--attacks", "padding"), ("--attacks", "typos", "--label", "ham")):
        outcome = scan(*option)
        assert outcome.code == 2 and option[-2] in outcome.output
    assert "holds a scan" in audit().output and figures() == before
    audit("--run", "trained", "--attacks", "generator")
    assert [*figures("trained")["methods"]] == ["generator"]
    assert "holds an audit" in scan("--run", "trained").output


def test_its_command_repeats_it(scan, dancin):
    scan("--attacks", "typos,stuffing", "--protect", "jack", "--dilute", "--seed", 3)
    assert dancin(*shlex.split(figures()["command"])[1:], "--run", "again").code == 0
    assert Path("again/attacks.jsonl").read_text() == Path("run/attacks.jsonl").read_text()


def test_the_suite_leaves_the_generators_rows_alone_and_is_in_the_gate(full_audit, oracle):
    oracle.weights["reward"] = 4
    full_audit("--run", "alone", "--attacks", "generator", "--budget", 1000)
    assert full_audit("--fail-above", "20%", "--gate", "generator", "--budget", 1000).code == 0
    training = figures()["queries_by_purpose"]["oracle check and training"]
    assert training >= 1000 / 2
    assert read_results(Path("alone")) == read_results(Path("run"))
    assert {row.attack for row in read_results(Path("run/attacks.jsonl"))} == {
        "generator",
        *choose_attacks(),
    }
    outcome = full_audit("--fail-above", "20%", "--budget", 1000)
    assert outcome.code == 1 and "gets through is above 20%" in outcome.output


def test_python_gets_the_summary_and_messages_get_their_place_as_an_id(oracle, tmp_path):
    messages = toy.messages(20)
    summary = attacker.run_scan(
        oracle.url, messages, tmp_path, 400, attacks=["typos"], fail_above=0.5
    )
    assert (summary.gets_through.value, summary.gate.passed) == (1, False)
    assert all(messages[int(row.id) - 1].text == row.original for row in read_results(tmp_path))
    with pytest.raises(attacker.InputError, match="needs an attack"):
        attacker.run_scan(oracle.url, messages, tmp_path, 400, attacks=[])


def test_a_scan_imports_no_heavy_package(oracle, tmp_path):
    words = ["dancin", "scan", "--oracle", oracle.url, "--data", "sample", "--budget", "300"]
    script = f"""
import atexit, sys
from attacker.cli import main
heavy = {{"torch", "transformers", "matplotlib", "scipy.stats"}}
atexit.register(lambda: print("loaded:", *heavy & sys.modules.keys()))
sys.argv = {[*words, "--run", str(tmp_path), "--trust-oracle"]}
main()
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ended.returncode == 0 and ended.stdout.endswith("loaded:\n"), ended.stderr
    assert json.loads((tmp_path / "report.json").read_text())["status"] == "complete"
