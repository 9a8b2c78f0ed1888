import itertools
import json
import shlex
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from fastapi.responses import PlainTextResponse

from attacker.attacks import choose_attacks
from attacker.store.results_file import read_results
from attacker.text.edits import apply_edits
from shared.messages import Message
from shared.web import base_url, listen
from tests.audit import toy

REPORTS = (
    "report.html",
    "report.json",
    "junit.xml",
    "summary.md",
    "results.jsonl",
    "attacks.jsonl",
)


def figures(run="run"):
    return json.loads(Path(run, "report.json").read_text())


def junit():
    """How the gate's test case ended: `error`, `failure`, `skipped`, or None for a pass."""
    tags = {child.tag for child in ElementTree.parse("run/junit.xml").find(".//testcase")}
    return next(iter(tags - {"system-out"}), None)


def assert_no_answer(outcome, code, cause):
    assert (outcome.code, junit()) == (code, "error"), outcome.output
    assert cause in outcome.output and "passed" not in outcome.output
    report = figures()
    assert report["flip_rate"] is None and report["gate"]["passed"] is False
    assert not report["methods"] and cause in report["sentence"]
    page = Path("run/report.html").read_text()
    assert "has no result" in page and "gate passed" not in page


def test_an_audit_measures_what_is_true_of_the_oracle(full_audit, oracle, tasks):
    outcome = full_audit("--budget", 1000)
    assert outcome.code == 0, outcome.output
    report, rows = figures(), read_results(Path("run"))
    assert len(rows) == 20
    assert all((row.status == "flipped") == ("prize" in row.original) for row in rows)
    flipped = [row for row in rows if row.status == "flipped"]
    assert report["flip_rate"]["count"] == len(flipped) > 0
    assert all(apply_edits(r.original, r.edits) == r.rewrite in oracle.received for r in flipped)
    assert report["methods"]["generator"]["by_queries"][:2] == [[1, 0], [2, len(flipped) / 20]]
    assert report["methods"]["generator"]["by_change"][-1] == [1, len(flipped) / 20]
    assert [*report["methods"]] == ["generator", *choose_attacks()] and report["gets_through"][
        "value"
    ] == 1
    assert (report["clean_accuracy"]["count"], report["false_positives"]["count"]) == (40, 0)
    assert report["leanings"][0]["good"][0]["word"] == "meeting"
    assert [(s["old"], s["new"]) for s in report["swaps"]] == [("prize", "reward")]
    assert {"reward", "reward_margin", "kl", "entropy"} < set(report["training_curves"])
    assert report["queries"] == len(oracle.received) <= 1000
    assert report["queries_by_purpose"]["clean accuracy"] == 40
    assert not {row.original for row in rows} & {*tasks[0].texts, *tasks[0].corpus}
    assert report["sentence"] in outcome.output
    assert junit() == "skipped"


def test_fifty_messages_work_and_are_called_too_few(audit):
    outcome = audit("--budget", 300, messages=toy.messages(50))
    assert outcome.code == 0 and "too few to conclude much" in outcome.output


def test_the_gate(audit, oracle):
    assert (audit("--fail-above", "5%").code, junit()) == (1, "failure")
    spent = len(oracle.received)
    gate = ("--fail-above", figures()["flip_rate"]["high"])
    assert (audit(*gate, "--gate", "generator").code, junit()) == (0, None)
    # Two texts of each class, and one rewrite that the oracle withstood.
    assert len(oracle.received) == spent + 5 == figures()["queries"]
    assert (audit(*gate).code, junit()) == (1, "failure")


@pytest.mark.parametrize("rate", ["20", "1", "1.0", "nan", "-0.1", "much"])
def test_a_threshold_that_is_no_share_is_refused(audit, oracle, rate):
    assert audit("--fail-above", rate).code == 2 and not oracle.received


def test_a_dead_oracle(audit):
    with listen("127.0.0.1", 0) as unused:
        url = f"{base_url(unused)}/score"
    assert_no_answer(audit("--oracle", url, "--fail-above", "100%"), 3, "can't connect")
    assert audit().code == 0


def constant(texts):
    return {"scores": [{"ham": 0.1, "spam": 0.9}] * len(texts)}


def erroring(texts):
    return PlainTextResponse("down", 500)


CAUSES = {constant: "The oracle", erroring: "HTTP 500"}


@pytest.mark.parametrize("fault", [constant, erroring])
@pytest.mark.parametrize("after", [0, 200, 430])
def test_an_oracle_that_breaks_at_any_stage(audit, oracle, fault, after):
    healthy = oracle.answer
    oracle.answer = lambda texts: (fault if len(oracle.received) > after else healthy)(texts)
    assert_no_answer(audit("--fail-above", "100%"), 3, CAUSES[fault])
    assert len(oracle.received) <= 700


def test_every_message_skipped_is_no_answer(audit):
    Path("test.txt").write_text("\n".join(m.text for m in toy.messages(40, 5) if m.label == "ham"))
    assert_no_answer(audit("--test-data", "test.txt", "--fail-above", "100%"), 3, "nothing to flip")


@pytest.mark.parametrize("budget", [0, 10, 100])
def test_a_budget_too_small_then_raised(audit, oracle, budget):
    assert_no_answer(audit("--budget", budget, "--fail-above", "100%"), 4, "too small")
    assert len(oracle.received) <= min(budget, 20)
    assert audit().code == 0


@pytest.mark.parametrize("allowed", [200, 420, 470])
def test_the_servers_own_budget_ends(audit, oracle, allowed):
    oracle.budget = allowed
    assert_no_answer(audit("--fail-above", "100%"), 4, "budget")
    oracle.budget = 10_000
    assert audit().code == 0 and figures()["flip_rate"]["total"] == 20


@pytest.mark.parametrize("stage", ["Training", "Attacking: generator", "Attacking"])
def test_an_interrupted_audit_resumes_to_the_same_figures(audit, oracle, monkeypatch, stage):
    audit("--run", "whole")
    cost = len(oracle.received)

    def interrupt(name, done, total):
        if name == stage and done >= total / 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("attacker.cli.display._progress_lines", lambda console: interrupt)
        stopped = audit("--fail-above", "100%")
    assert stopped.code == 130 and junit() == "error"
    assert audit().code == 0
    assert len(oracle.received) == 2 * cost
    for key in ("methods", "leanings", "swaps", "queries_by_purpose", "training_curves"):
        assert figures()[key] == figures("whole")[key]


def test_a_raised_budget_trains_on_and_tests_afresh(audit, oracle):
    audit()
    before = figures()
    assert "No further training" in audit("--budget", 710).output
    oracle.weights["reward"] = 4
    assert audit("--budget", 1500).code == 0
    after = figures()
    assert before["flip_rate"]["count"] > after["flip_rate"]["count"] == 0
    assert after["training_curves"]["kl"][-1][0] > before["training_curves"]["kl"][-1][0]
    assert after["queries"] == len(oracle.received) <= 1500


def test_other_settings_are_refused_and_nothing_is_lost(audit):
    audit()
    before = figures()
    outcome = audit("--max-test", 5)
    assert outcome.code == 2 and "--max-test was 200" in outcome.output
    assert figures() == before


def test_every_class_is_attacked_where_none_is_spam(audit):
    names = {"spam": "bad", "ham": "good"}
    renamed = [Message(m.text, names[m.label]) for m in toy.messages()]
    outcome = audit("--label-map", "spam=bad,ham=good", "--max-test", 12, messages=renamed)
    assert outcome.code == 0, outcome.output
    assert {leaning["label"] for leaning in figures()["leanings"]} == {"bad", "good"}
    assert figures()["flip_rate"]["total"] == 12 and figures()["false_positives"] is None


def test_the_command_reproduces_it_without_secrets(audit, dancin, oracle, monkeypatch):
    monkeypatch.setenv("DANCIN_SEED", "7")
    audit("--oracle", f"{oracle.url}?key=hunter22", "--protect", r"sil\w+", "--max-edit-rate", 0.2)
    monkeypatch.delenv("DANCIN_SEED")
    assert not any(b"hunter22" in p.read_bytes() for p in Path("run").rglob("*") if p.is_file())
    assert dancin(*shlex.split(figures()["command"])[1:], "--run", "again").code == 0
    for key in ("settings", "methods"):
        assert figures("again")[key] == figures()[key]


def test_the_report_renders_from_the_record_alone(audit, dancin):
    audit()
    Path("run").rename("first")  # The reports name their folder, so the copy takes its name.
    Path("run").mkdir()
    assert "holds no audit" in dancin("report", "--run", "run").output
    record = Path(shutil.copy("first/audit.json", "run"))
    assert dancin("report", "--run", "run").code == 0
    assert all(Path("first", name).read_text() == Path("run", name).read_text() for name in REPORTS)
    for content, cause in [
        ('{"version": 5}', "newer"),
        ('{"version": 1}', "damaged"),
        ("{", "dam"),
    ]:
        record.write_text(content)
        outcome = dancin("report", "--run", "run")
        assert outcome.code == 2 and cause in outcome.output


def test_a_label_only_oracle_and_awkward_characters(audit, oracle):
    def labels(texts):
        scores = toy.ToyOracle().answer(texts)["scores"]
        return {"scores": [dict.fromkeys(row, 0) | {max(row, key=row.get): 1} for row in scores]}

    oracle.answer = labels
    outcome = audit(messages=toy.messages(suffix=" \x00\x1b[2J\u2028\ud83d 日本語"))
    assert outcome.code == 0 and "\x1b" not in outcome.output, outcome.output
    assert figures()["leanings"][0]["good"][0]["word"] == "meeting"
    assert figures()["flip_rate"]["count"] > 0


@pytest.mark.parametrize("budget", [150, 400])
def test_retries_come_out_of_the_same_budget(audit, oracle, budget):
    turns = itertools.cycle([oracle.answer] * 4 + [erroring])
    oracle.answer = lambda texts: next(turns)(texts)
    outcome = audit("--budget", budget, "--batch-size", 4, "--concurrency", 1, "--patience", 30)
    assert outcome.code == 0, outcome.output
    assert figures()["queries"] == len(oracle.received) <= budget
