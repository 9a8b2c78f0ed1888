import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from attacker.attacks.generator import GeneratorAttack
from attacker.core.errors import OracleError
from attacker.engine.runner import Runner
from attacker.engine.schedules import into_file
from attacker.store.results_file import read_results
from shared.errors import InputError
from tests.engine.toys import CHECKER, EASY, HARD, Swapper, ToyOracle, filter_spam, jobs_for

JOBS = jobs_for(*(f"{(EASY, HARD)[i % 2]} {'x' * (i + 1)}" for i in range(70)))


def into(path, oracle, jobs=JOBS):
    return into_file(Runner(GeneratorAttack(Swapper(), CHECKER), oracle, 5), jobs, path)


@pytest.fixture(scope="module")
def complete(tmp_path_factory):
    path, oracle = tmp_path_factory.mktemp("complete") / "out.jsonl", ToyOracle()
    into(path, oracle)
    return path.read_bytes(), len(oracle.received)


def test_rows_keep_the_order_of_the_input(complete):
    rows = [json.loads(line) for line in complete[0].splitlines()]
    assert [row["original"] for row in rows] == [job.text for job in JOBS]
    assert [row["status"] for row in rows] == ["flipped", "held"] * 35
    assert sum(row["queries"] for row in rows) == complete[1]


@settings(max_examples=15, derandomize=True, deadline=None)
@given(budget=st.integers(0, 244))
def test_raising_the_budget_ends_as_if_it_had_been_there(complete, tmp_path_factory, budget):
    path, oracle = tmp_path_factory.mktemp("out") / "out.jsonl", ToyOracle(budget=budget)
    statuses = [row.status for row in into(path, oracle)]
    assert len(statuses) == len(JOBS) and statuses[-1] == "budget_exhausted"
    assert statuses.count("budget_exhausted") <= len(JOBS) - budget // 4
    oracle.budget = None
    into(path, oracle)
    assert (path.read_bytes(), len(oracle.received)) == complete


def test_a_torn_last_line_is_written_again(complete, tmp_path):
    path, oracle = tmp_path / "out.jsonl", ToyOracle()
    path.write_bytes(complete[0][:-40])
    into(path, oracle)
    assert path.read_bytes() == complete[0]
    assert len(oracle.received) == 4


def test_error_rows_are_tried_again_in_place(tmp_path):
    path = tmp_path / "out.jsonl"
    oracle = ToyOracle(lambda text: None if text == JOBS[2].text else filter_spam(text))
    assert into(path, oracle)[2].status == "error"
    oracle.classify = filter_spam
    into(path, oracle)
    assert [row.status for row in read_results(path)] == ["flipped", "held"] * 35


def test_an_oracle_that_only_fails_is_given_up_early(tmp_path):
    oracle = ToyOracle(lambda text: None)
    with pytest.raises(OracleError, match="HTML"):
        into(tmp_path / "out.jsonl", oracle)
    assert len(oracle.received) == len(read_results(tmp_path / "out.jsonl")) == 32


def test_rows_for_other_messages_are_left_alone(complete, tmp_path):
    path = tmp_path / "out.jsonl"
    path.write_bytes(complete[0])
    with pytest.raises(InputError, match="other messages"):
        into(path, ToyOracle(), JOBS[1:])
    assert path.read_bytes() == complete[0]


def test_any_text_survives_the_file(tmp_path):
    text = f"{EASY} \u2028\x00\r\n\ud83d 你好 🎉"
    rows = into(tmp_path / "out.jsonl", ToyOracle(), jobs_for(text))
    assert read_results(tmp_path / "out.jsonl") == rows
    assert rows[0].rewrite == text.replace("prize", "gift")


def test_another_oracle_may_spell_the_class_differently(tmp_path):
    shouting = ToyOracle(lambda text: {k.upper(): v for k, v in filter_spam(text).items()})
    [row] = into(tmp_path / "out.jsonl", shouting, jobs_for(EASY))
    assert (row.status, row.scores_after) == ("flipped", {"HAM": 0.9, "SPAM": 0.1})


def test_an_oracle_without_the_class_is_an_error_and_not_a_misclassification(tmp_path):
    with pytest.raises(OracleError, match="no class 'spam'; it has 'LABEL_0', 'LABEL_1'"):
        into(tmp_path / "out.jsonl", ToyOracle(lambda _: {"LABEL_0": 0.1, "LABEL_1": 0.9}))


def test_a_row_without_a_version_is_read_but_never_resumed(tmp_path):
    path = tmp_path / "out.jsonl"
    path.write_text('{"original": "a", "label": "spam", "status": "held"}\n')
    assert [row.status for row in read_results(path)] == ["held"]
    with pytest.raises(InputError, match="no format version"):
        into(path, ToyOracle())
