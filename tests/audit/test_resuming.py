"""Wherever a scan is interrupted, resuming it gives the result of an uninterrupted scan."""

import os
import signal
from collections import defaultdict

import pytest

from attacker.audit.pipeline import run_scan
from attacker.audit.settings import AuditSettings
from attacker.engine.training import Hooks
from attacker.generators.settings import TrainSettings
from attacker.oracle.settings import OracleSettings
from attacker.store.results_file import read_results
from tests.audit import toy
from tests.audit.test_odd_oracles import refusing

STAGES = (
    "Probing the oracle",
    "Scoring the clean messages",
    "Attacking",
    "Scoring honest messages",
    "Checking that the oracle is still the same",
)
RECHECKS = "re-checks of the oracle"


@pytest.fixture
def scan(oracle, tmp_path):
    """The budget ends among the honest messages."""
    spam = [m for m in toy.messages(20) if m.label == "spam"]
    ham = [m for m in toy.messages(1000, seed=1) if m.label == "ham"]
    settings = AuditSettings(budget=500, attacks=("typos", "padding", "combined"), fail_above=0.2)

    def run(folder, progress=lambda *_: None, messages=spam + ham, **options):
        hooks, run = Hooks(progress=progress), tmp_path / folder
        target = OracleSettings(url=oracle.url, patience=0, backoff=0, **options)
        summary = run_scan(target, messages, run, settings, TrainSettings(), hooks=hooks)
        figures = summary.model_dump(exclude={"date", "queries", "advice"})
        return figures | {"rows": read_results(run)}

    return run


def interrupting(stop):
    def progress(*step):
        if step == stop:
            raise KeyboardInterrupt

    return progress


def test_every_stage_counts_up_to_its_total(scan):
    steps = defaultdict(list)
    scan("run", lambda stage, *counts: steps[stage].append(counts))
    assert tuple(steps) == STAGES
    for counts in steps.values():
        assert [done for done, _ in counts] == sorted(done for done, _ in counts)
        assert all(0 < done <= total for done, total in counts if total)
        assert counts[-1][0] == counts[-1][1]
    assert 128 < steps["Scoring honest messages"][-1][0] < 480


@pytest.mark.parametrize("stage", STAGES)
def test_a_scan_that_is_interrupted_between_steps(scan, oracle, stage):
    steps = []
    whole = scan("whole", lambda *step: steps.append(step))
    sent, oracle.received = sorted(oracle.received), []
    own = [step for step in steps if step[0] == stage]
    for stop in dict.fromkeys([own[0], own[len(own) // 2], own[-1]]):
        with pytest.raises(KeyboardInterrupt):
            scan("run", interrupting(stop))
    assert scan("run") == whole
    assert sorted(oracle.received) == sent


@pytest.mark.parametrize("stage", STAGES)
def test_a_scan_that_gets_ctrl_c_while_the_oracle_answers(scan, oracle, stage):
    whole, answer, due = scan("whole"), oracle.answer, []

    def answer_and_interrupt(texts):
        if due:
            oracle.answer = answer
            os.kill(os.getpid(), signal.SIGINT)
        return answer(texts)

    oracle.answer = answer_and_interrupt
    with pytest.raises(KeyboardInterrupt):
        scan("run", lambda name, *_: due.extend([name] * (name == stage)))
    resumed = scan("run")
    if stage == STAGES[-1]:  # That test had finished, so the repeated command re-checks it.
        for figures in (whole, resumed):
            del figures["queries_by_purpose"][RECHECKS]
    assert resumed == whole


def test_a_refused_message_is_not_paid_for_again(scan, oracle):
    """Texts go singly, since the cost of finding a refused one in a batch depends on timing."""
    options = {"messages": toy.messages(20), "batch_size": 1}
    refusing(oracle, {m.text for m in options["messages"][:4]}.__contains__)
    whole = scan("whole", **options)
    assert "refused" in [check["name"] for check in whole["checks"]]
    with pytest.raises(KeyboardInterrupt):
        scan("run", interrupting((STAGES[-1], 0, 0)), **options)
    assert scan("run", **options) == whole
