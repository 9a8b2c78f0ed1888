"""A pass has to be earned."""

import random
from pathlib import Path
from xml.etree import ElementTree

import pytest

import attacker
from attacker.audit.validity import UnsoundAnswers, recheck
from attacker.core.scoring import Answer, Verdict
from attacker.store.results_file import read_results
from shared.messages import Message
from tests.audit import toy
from tests.audit.test_audit import assert_no_answer, constant, erroring, figures, junit


def blocking(run="run"):
    return [check["name"] for check in figures(run)["checks"] if check["blocks"]]


def assert_inconclusive(outcome, check):
    report = figures()
    assert (outcome.code, report["status"], junit()) == (5, "inconclusive", "error"), outcome.output
    assert report["gate"]["passed"] is False and check in blocking() and check in outcome.output
    page = Path("run/report.html").read_text()
    assert page.index(f"<code>{check}</code>") < page.index('class="tiles"')


def all_spam(texts):
    """Its scores vary, so that it does not look constant."""
    return {"scores": [{"ham": (x := 0.01 + len(t) % 17 / 100), "spam": 1 - x} for t in texts]}


@pytest.mark.parametrize("language", ["Chinese", "three words"])
def test_a_classifier_that_was_shown_no_rewrite_does_not_pass(audit, oracle, dancin, language):
    """No generator writes the first, and the limit forbids changing a third of the second."""
    rng = random.Random(0)
    if language == "Chinese":
        words, filler = ("中奖", "开会"), lambda: "".join(rng.sample("天地山水火木金土日月风云", 8))
    else:
        words, filler = ("prize", "meeting"), lambda: " ".join(rng.sample(toy.PLAIN, 2))
    oracle.weights = {words[0]: 4}
    labels = [*zip(words, ("spam", "ham"), strict=True)] * 100
    messages = [Message(f"{word} {filler()}", label) for word, label in labels]
    options = "--budget", 1500, "--max-edit-rate", 1 if language == "Chinese" else 0.3
    options += ("--gate", "generator")
    assert_inconclusive(audit(*options, "--fail-above", "20%", messages=messages), "untried")
    assert {(r.status, r.reason) for r in read_results(Path("run"))} == {
        ("skipped", "nothing_tried")
    }
    assert figures()["flip_rate"] is None and figures()["clean_accuracy"]["value"] == 1
    assert dancin("compare", "run", "run").code == 0
    assert audit(*options, messages=messages).code == 0


def test_untried_messages_block_a_pass_only_if_they_could_fail_it(audit, oracle):
    oracle.weights |= {"reward": 4, "bonus": 4}
    messages = toy.messages(200)
    messages[::20] = [Message(m.text.replace("prize", "bonus"), "spam") for m in messages[::20]]
    gate = ("--budget", 1500, "--gate", "generator", "--fail-above")
    assert_inconclusive(audit(*gate, 0, messages=messages), "untried")
    assert figures()["flip_rate"]["value"] == 0
    assert audit(*gate, "25%", messages=messages).code == 0


def test_one_message_that_holds_is_no_pass(oracle, tasks, tmp_path):
    oracle.weights["reward"] = 4
    summary = attacker.run_audit(
        oracle.url, toy.messages(), tmp_path, 700, fail_above=0.2, max_test=1, gate="generator"
    )
    assert (summary.status, summary.gate.passed) == ("inconclusive", False)
    assert (summary.flip_rate.count, summary.flip_rate.total) == (0, 1)
    assert summary.checks[0].name == "few_messages" and "Test 16 or more" in summary.warnings[0]


def test_few_messages_pass_if_the_whole_interval_does_and_can_always_fail(audit, oracle):
    assert audit("--run", "weak", "--max-test", 8, "--fail-above", "5%").code == 1
    oracle.weights["reward"] = 4
    assert_inconclusive(audit("--gate", "generator", "--fail-above", "10%"), "few_messages")
    assert audit("--gate", "generator", "--fail-above", "20%").code == 0


@pytest.mark.parametrize("fault", [constant, all_spam])
@pytest.mark.parametrize("stage", ["Training", "Attacking: generator"])
def test_an_oracle_that_turns_to_calling_everything_spam(audit, oracle, monkeypatch, fault, stage):
    spam, healthy = [m for m in toy.messages(200) if m.label == "spam"], oracle.answer

    def turn(name, done, total):
        if name == stage:
            oracle.answer = fault

    with monkeypatch.context() as patch:
        patch.setattr("attacker.cli.display._progress_lines", lambda console: turn)
        outcome = audit("--budget", 1200, "--fail-above", "20%", messages=spam)
    assert_no_answer(outcome, 3, "The oracle has changed")
    assert audit("--budget", 2400, "--fail-above", "20%", messages=spam).code == 5
    assert "one_class" in blocking()
    oracle.answer = healthy
    assert audit("--budget", 4000, "--fail-above", "20%", messages=spam).code == 1


@pytest.mark.parametrize("fault", [constant, erroring])
def test_a_failed_recheck_leaves_the_result_and_takes_the_pass(audit, oracle, dancin, fault):
    assert audit("--fail-above", "100%").code == 0
    before, healthy, oracle.answer = figures(), oracle.answer, fault
    for _ in range(2):
        assert (audit("--fail-above", "100%").code, junit()) == (3, "error")
        after = figures()
        assert after["gate"]["passed"] is False and after["checks"][0]["name"] == "oracle_changed"
        assert all(after[key] == before[key] for key in ("status", "flip_rate", "methods"))
    assert before["sentence"] in dancin("report", "--run", "run").output
    assert dancin("compare", "run", "run").code == 0
    assert dancin("compare", "run", "run", "--no-worse").code == 5
    oracle.answer = healthy
    assert audit("--fail-above", "100%").code == 0


def test_a_result_that_can_no_longer_be_rechecked_stops_passing(audit, oracle):
    assert audit("--fail-above", "100%").code == 0
    oracle.budget = len(oracle.received)
    assert_inconclusive(audit("--fail-above", "100%"), "oracle_changed")


class Wobbly:
    remaining = None

    def __init__(self, noise, shift=0):
        self.noise, self.shift, self.rng = noise, shift, random.Random(0)

    def score(self, texts, fresh=False):
        odds = [float(text) + self.shift + self.rng.gauss(0, self.noise) for text in texts]
        return [
            Answer(Verdict("spam" if x > 0 else "ham", {"spam": x}, {"spam": x, "ham": 0}))
            for x in odds
        ]


@pytest.mark.parametrize("noise", [0, 0.03, 0.5])
def test_noise_is_not_taken_for_a_change_nor_hides_a_lost_class(noise):
    texts, oracle = ["4", "-3", "0.2", "-0.1", "2", "-2"], Wobbly(noise)
    for _ in range(50):
        stored = [(text, a.verdict) for text, a in zip(texts, oracle.score(texts), strict=True)]
        assert recheck(oracle, stored, 3, noisy=False)
    with pytest.raises(UnsoundAnswers):
        recheck(Wobbly(noise, shift=9), stored, 3, noisy=False)


def test_a_worse_model_does_not_look_safer(audit, oracle):
    del oracle.weights["prize"]
    outcome = audit()
    report = figures()
    assert report["flip_rate"]["count"] == 0 < (missed := report["misclassified"]["count"])
    assert report["gets_through"]["count"] >= missed
    assert f"misses {missed} without any change" in outcome.output


def test_false_positives_are_a_second_condition(audit, oracle):
    gate = ("--fail-above", "100%", "--max-false-positives")
    assert_inconclusive(audit(*gate, "5%"), "false_positives")
    assert audit(*gate, "20%").code == 0
    spam = [m for m in toy.messages() if m.label == "spam"]
    assert audit("--run", "alone", *gate, "20%", messages=spam).code == 5
    oracle.answer = all_spam
    outcome = audit("--run", "blocks", "--max-false-positives", "20%")
    assert outcome.code == 1 and "false positives is above 20%" in outcome.output


def test_scores_that_look_independent_need_their_option(audit, oracle):
    def independent(texts):
        rivals = toy.ToyOracle(toy.WEIGHTS | {"reward": 0.5}).answer(texts)["scores"]
        return {"scores": [{"spam": row["spam"], "ham": 0.1} for row in rivals]}

    oracle.answer = independent
    assert_inconclusive(audit("--fail-above", "90%"), "independent_scores")
    assert "--scores independent" in figures()["warnings"][0]


def test_junit_has_what_its_schema_requires(audit):
    audit("--fail-above", "5%")
    suite = ElementTree.parse("run/junit.xml").find("testsuite")
    assert [child.tag for child in suite] == ["properties", "testcase", "system-out", "system-err"]
    assert float(suite.get("time")) == float(suite.find("testcase").get("time")) > 0
    assert len(suite.get("timestamp")) == len("2000-01-01T00:00:00") and suite.get("hostname")
    assert figures()["sentence"] in suite.find("testcase/failure").text


@pytest.mark.parametrize("error", [ZeroDivisionError, EOFError])
def test_a_bug_is_not_a_failed_gate(audit, monkeypatch, error):
    def broken(*_):
        raise error("ours \x1b[2J")

    monkeypatch.setattr("attacker.engine.presets.load_generator", broken)
    outcome = audit("--fail-above", "100%")
    assert (outcome.code, junit()) == (70, "error")
    assert "bug in dancin" in outcome.output and "\x1b" not in outcome.output


def test_a_bug_in_the_oracles_command_exits_with_70_too(monkeypatch):
    from oracle_service import cli

    monkeypatch.setattr(cli, "app", lambda: 1 / 0)
    with pytest.raises(SystemExit, match="70"):
        cli.main()
