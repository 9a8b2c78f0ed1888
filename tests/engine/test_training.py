"""The trainer, with a learner whose state records everything that it was shown."""

import copy
import signal
import threading

import pytest

import attacker
from attacker.engine import presets, training
from attacker.engine.training import Hooks
from attacker.store.run import Run
from shared.data.splits import without_duplicates
from tests.engine.tiny import HAM, MESSAGES, SPAM
from tests.oracle import fakes


class Recorder:
    def __init__(self, task):
        self.task, self.seen, self.origin = task, [], None

    def step(self, oracle, budget):
        for half in "ab":
            texts = [f"{text} {len(self.seen)}{half}" for text in self.task.texts[:4]]
            before, answers = oracle.remaining, oracle.score(texts)
            self.seen.append((before, [a.verdict and a.verdict.scores["ham"] for a in answers]))
        return {"reward": len(self.seen)}

    def state(self):
        return copy.deepcopy({"seen": self.seen, "origin": self.origin})

    def restore(self, state):
        self.seen, self.origin = state["seen"], state["origin"]

    def adapt(self, state):
        self.origin = state["seen"]


@pytest.fixture(autouse=True)
def tasks(monkeypatch):
    tasks = []

    def new_learner(run, task, parent):
        tasks.append(task)
        return Recorder(task)

    monkeypatch.setattr(presets, "new_learner", new_learner)
    return tasks


def train(oracle, path, budget=100, **options):
    run = attacker.train(oracle.url, MESSAGES, path, budget, device="cpu", **options).run
    return run.load_checkpoint(), run.metrics()


def at_step(number, action):
    return Hooks(on_step=lambda row, learner: row["step"] == number and action())


def crash():
    raise MemoryError


def test_training_spends_its_budget_exactly_and_logs_each_step(oracle, tmp_path):
    told = []
    checkpoint, rows = train(oracle, tmp_path, 97, hooks=Hooks(lambda *args: told.append(args)))
    assert len(oracle.received) == checkpoint.queries == 97
    assert [row["step"] for row in rows] == [*range(1, 11)]
    assert [row["queries"] for row in rows] == [*range(27, 97, 8), 97]
    assert told[-1] == ("Training", 97, 97)


@pytest.mark.parametrize(("step", "seconds"), [(1, 0), (4, 0), (10, 0), (10, 1000)])
def test_a_crash_at_any_step_costs_nothing_and_changes_nothing(
    oracle, tmp_path, monkeypatch, step, seconds
):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", seconds)
    expected = train(oracle, tmp_path / "straight")
    with pytest.raises(MemoryError):
        train(oracle, tmp_path / "crashed", hooks=at_step(step, crash))
    assert train(oracle, tmp_path / "crashed") == expected
    assert len(oracle.received) == 200


def test_ctrl_c_saves_the_step_and_then_interrupts(oracle, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        train(oracle, tmp_path, hooks=at_step(3, lambda: signal.raise_signal(signal.SIGINT)))
    checkpoint = Run.open(tmp_path).load_checkpoint()
    assert (checkpoint.step, checkpoint.queries) == (3, len(oracle.received))


def test_ctrl_c_does_not_wait_for_work_that_costs_no_queries(oracle, tmp_path, monkeypatch):
    def slow_step(self, oracle, budget):
        signal.raise_signal(signal.SIGINT)
        self.task.report("Reading", 1, 1000)
        pytest.fail("it went on")

    monkeypatch.setattr(Recorder, "step", slow_step)
    with pytest.raises(KeyboardInterrupt):
        train(oracle, tmp_path)


def test_a_short_training_without_one_verdict_is_not_a_trained_run(oracle, tmp_path):
    hooks = Hooks(lambda stage, *_: stage == "Training" and setattr(oracle, "always", fakes.nan))
    with pytest.raises(attacker.OracleError):
        train(oracle, tmp_path, 20, hooks=hooks)
    assert not Run.open(tmp_path).trained


def test_another_thread_can_stop_it(oracle, tmp_path):
    stop = threading.Event()
    hooks = Hooks(on_step=lambda *_: stop.set(), stop=stop)
    assert train(oracle, tmp_path, hooks=hooks)[0].step == 1


def test_repeating_is_free_and_a_raised_budget_continues(oracle, tmp_path):
    first = train(oracle, tmp_path, settings={"seed": 5})
    assert train(oracle, tmp_path) == train(oracle, tmp_path, 50) == first
    checkpoint, rows = train(oracle, tmp_path, 140)
    assert rows[:10] == first[1] and checkpoint.step == 15
    assert len(oracle.received) == 140
    assert Run.open(tmp_path).settings.seed == 5


def test_only_the_attacked_class_is_trained_on_and_never_as_corpus(oracle, tmp_path, tasks):
    train(oracle, tmp_path, corpus=[SPAM[0].upper(), "more text"], settings={"label": "Spam"})
    assert tasks[0].texts == SPAM and {goal.label for goal in tasks[0].goals} == {"spam"}
    assert tasks[0].corpus == ["more text", *HAM]


def test_a_message_cut_short_is_still_left_out_of_the_corpus():
    words = [f"w{i}" for i in range(60)]
    assert without_duplicates([" ".join(words), "w0 w1"], [" ".join(words[:30])]) == ["w0 w1"]


def test_a_parent_is_adapted_once_and_lends_its_settings(oracle, tmp_path):
    parent, _ = train(oracle, tmp_path / "old", settings={"seed": 7})
    train(oracle, tmp_path / "new", 60, parent=tmp_path / "old")
    (tmp_path / "old").rename(tmp_path / "gone")
    child, _ = train(oracle, tmp_path / "new", 80)
    assert child.learner["origin"] == parent.learner["seen"]
    assert Run.open(tmp_path / "new").settings.seed == 7
    with pytest.raises(attacker.InputError, match="has the paraphraser preset"):
        train(oracle, tmp_path / "x", parent=tmp_path / "gone", settings={"preset": "paper"})


def test_an_oracle_that_turns_to_errors_stops_training(oracle, tmp_path):
    hooks = at_step(1, lambda: setattr(oracle, "always", fakes.nan))
    with pytest.raises(attacker.OracleError):
        train(oracle, tmp_path, 5000, hooks=hooks)
    assert len(oracle.received) < 500


def test_swapped_classes_stop_it_before_any_step(oracle, tmp_path, tasks):
    oracle.score = lambda text: dict(
        zip(("spam", "ham"), fakes.spam_scores(text).values(), strict=True)
    )
    with pytest.raises(attacker.OracleError, match="swapped"):
        train(oracle, tmp_path)
    assert not tasks and len(oracle.received) <= 20


def test_the_oracles_own_budget_ends_it_with_a_checkpoint(oracle, tmp_path, caplog):
    hooks = at_step(2, lambda: setattr(oracle, "always", fakes.budget_exhausted))
    assert train(oracle, tmp_path, hooks=hooks)[0].step == 3
    assert "own budget has ended" in caplog.text


def test_a_budget_of_nothing_is_not_a_trained_run(oracle, tmp_path):
    with pytest.raises(attacker.BudgetError):
        train(oracle, tmp_path, 0)
    assert not Run.open(tmp_path).trained


def test_a_learner_that_asks_nothing_new_does_not_run_forever(
    oracle, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(Recorder, "step", lambda self, oracle, _: oracle.score(["same"]) and {})
    monkeypatch.setattr(training, "IDLE_STEPS", 5)
    assert train(oracle, tmp_path)[0].step == 6
    assert "collapsed" in caplog.text
