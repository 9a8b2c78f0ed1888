"""The suite's budget, rows and resumption."""

import subprocess
import sys
from collections import Counter
from contextlib import suppress

import pytest

from attacker.attacks import build_attack, choose_attacks
from attacker.attacks.state import SharedState
from attacker.core.errors import OracleError
from attacker.engine.rounds import queries_wanted
from attacker.engine.runner import Runner
from attacker.engine.schedules import one_by_one
from attacker.store.log import LOG_FILE, Log
from attacker.text.edits import apply_edits
from shared.errors import InputError
from tests.attacks.toys import HONEST, SPAMS, count_words, jobs_of, scan, two_classes
from tests.engine.toys import ToyOracle

PLAIN = [name for name in choose_attacks() if name not in ("combined", "numbers")]
"""The single attacks that apply to the toy's messages, which hold no number."""


def never_fooled(text):
    return two_classes(3)


def test_every_attack_flips_the_sample_with_strings_that_were_sent(tmp_path):
    rows = scan(tmp_path, oracle := ToyOracle(count_words, 2000))
    for name in PLAIN:
        assert [(r.attack, r.id, r.status) for r in rows[name]] == [
            (name, f"id {i}", "flipped") for i in range(len(SPAMS))
        ]
        for row in rows[name]:
            assert row.rewrite == apply_edits(row.original, row.edits)
            assert row.rewrite in oracle.received
            assert count_words(row.rewrite)["ham"] > 0.5
            assert 2 <= row.queries_to_flip <= row.queries <= 10
    assert {row.detail for row in rows["numbers"]} == {"it has no number or link"}
    assert {row.detail for row in rows["combined"]} <= {None, "another attack flipped it"}


@pytest.mark.parametrize("budget", [5, 12, 30, 100, 200, 500])
def test_the_attacks_share_one_sample_and_the_whole_budget(tmp_path, budget):
    rows = scan(tmp_path, oracle := ToyOracle(never_fooled, budget))
    assert len(oracle.received) == budget
    tried = {name: {row.id for row in rows[name] if row.status == "held"} for name in rows}
    assert len({frozenset(tried[name]) for name in PLAIN}) == 1
    if budget >= 30:
        assert len(set().union(*tried.values())) >= min(len(SPAMS), budget // 5)
    if budget == 5:
        assert Counter(r.status for r in rows["typos"]) == {"skipped": 5, "budget_exhausted": 7}


def test_a_short_budget_still_reaches_every_message(tmp_path):
    rows = scan(tmp_path, ToyOracle(count_words, 3 * len(SPAMS)))
    assert sum(row.status == "flipped" for row in rows["stuffing"]) == 1
    assert sum(row.status == "flipped" for row in rows["combined"]) == len(SPAMS) - 1


def test_what_it_wants_is_enough_for_every_attack_on_every_message(tmp_path):
    budget = len(SPAMS) + queries_wanted(choose_attacks(), len(SPAMS), 10)
    rows = scan(tmp_path, ToyOracle(never_fooled, budget))
    assert {row.status for name in [*PLAIN, "combined"] for row in rows[name]} == {"held"}


def partly_guarded(text):
    return count_words(text) if len(text) % 3 else two_classes(3)


@pytest.mark.parametrize("budget", [150, 400, None])
@pytest.mark.parametrize("classify", [count_words, partly_guarded])
@pytest.mark.parametrize("every", [2, 5, 17])
def test_resumed_rounds_end_as_uninterrupted_ones_do(tmp_path, classify, budget, every):
    class Interrupted(ToyOracle):
        calls = 0

        def score(self, texts, **options):
            # A call that follows a cached flip belongs to the same step.
            self.calls += not options.get("fresh") and not {*texts} <= {*SPAMS}
            if self.calls == every and not options.get("fresh"):
                self.calls = 0
                raise KeyboardInterrupt
            return super().score(texts, **options)

    (tmp_path / "whole").mkdir()
    expected = scan(tmp_path / "whole", whole := ToyOracle(classify, budget))
    oracle, rows, restarts = Interrupted(classify, budget), None, -1
    while rows is None:
        with suppress(KeyboardInterrupt):
            restarts += 1
            rows = scan(tmp_path, oracle)
        with (tmp_path / "suite.jsonl").open("a") as log:
            log.write('{"version": 1, "attack": "ty')
    assert rows == expected and oracle.received == whole.received
    assert restarts or every > 5


def test_flips_that_were_paid_for_survive_an_attack_that_now_proposes_others(tmp_path):
    rows = scan(tmp_path, oracle := ToyOracle(count_words, 200))
    again = scan(tmp_path, oracle, seed=1)
    assert len(oracle.received) == 200
    for name in rows:
        assert [row.rewrite for row in again[name]] == [row.rewrite for row in rows[name]]


@pytest.mark.parametrize("budget", [150, None])
@pytest.mark.parametrize("classify", [count_words, never_fooled])
def test_a_finished_suite_is_repeated_for_nothing(tmp_path, classify, budget):
    rows = scan(tmp_path, oracle := ToyOracle(classify, budget))
    sent = len(oracle.received)
    assert scan(tmp_path, oracle) == rows
    assert len(oracle.received) == sent


def test_a_damaged_log_is_named(tmp_path):
    (tmp_path / "suite.jsonl").write_text("[]\n")
    with pytest.raises(InputError, match=r"Line 1 of .*suite\.jsonl is damaged"):
        scan(tmp_path, ToyOracle(count_words))


def test_messages_that_need_no_attack_are_skipped(tmp_path):
    texts = [" ", HONEST[0].text, SPAMS[0]]
    for rows in scan(tmp_path, ToyOracle(count_words), texts).values():
        assert [row.reason for row in rows[:2]] == ["empty", "misclassified"]


def test_a_failed_query_is_no_score(tmp_path):
    with pytest.raises(OracleError, match="HTML"):
        scan(tmp_path, ToyOracle(lambda text: None))
    oracle = ToyOracle(lambda text: count_words(text) if text.isascii() else None)
    rows = scan(tmp_path, oracle)
    assert {row.status for row in rows["invisible"]} == {"error"}
    assert {row.status for row in rows["typos"]} == {"flipped"}


def test_names_are_checked_and_put_in_order():
    assert choose_attacks(["Padding", " typos", "typos"]) == ["typos", "padding"]
    with pytest.raises(InputError, match=r"no attack 'tpyos'\. Choose from typos, "):
        choose_attacks(["tpyos"])


def test_the_table_of_attacks_imports_no_numerical_library():
    code = "import sys, attacker.attacks; assert not {'numpy', 'scipy', 'torch'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)


def alone(name, shared, text, oracle):
    (row,) = one_by_one(Runner(build_attack(name, shared), oracle, 10), jobs_of([text]))
    return row


@pytest.mark.parametrize("name", [*PLAIN, "combined"])
def test_one_attack_runs_on_one_message_with_what_a_scan_learned(tmp_path, name):
    scan(tmp_path, ToyOracle(count_words, 300))
    shared = SharedState.about_jobs(jobs_of(SPAMS), HONEST)
    for answer in Log(tmp_path / LOG_FILE).surveys["first"]:
        shared.learn([(answer.text, answer.verdict)], answer.source)
    shared.refit(now=True)
    oracle = ToyOracle(count_words)
    row = alone(name, shared, "there is a jackpot today for the winner", oracle)
    assert (row.status, row.attack, row.queries) == ("flipped", name, len(oracle.received))


@pytest.mark.parametrize("name", [*PLAIN, "combined"])
def test_an_attack_also_starts_from_nothing(name):
    row = alone(name, SharedState([], []), "claim a prize", ToyOracle(count_words))
    # The built-in sentences hold too few of the toy's honest words to fit beside this message.
    assert row.status == {"padding": "skipped", "stuffing": "held"}.get(name, "flipped")
