"""The suite's budget, rows and resumption."""

from collections import Counter

import pytest

from attacker.attacks import ATTACKS
from attacker.core.errors import OracleError
from attacker.engine.suite import choose_attacks, queries_wanted, recall, run_attack
from attacker.text.edits import apply_edits
from shared.errors import InputError
from tests.attacks.toys import HONEST, SPAMS, count_words, jobs_of, scan, two_classes
from tests.engine.toys import ToyOracle

PLAIN = [name for name in choose_attacks() if not ATTACKS[name].combines]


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
    assert {row.detail for row in rows["combined"]} == {"another attack flipped it"}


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
    assert {row.status for name in rows for row in rows[name]} == {"held"}


@pytest.mark.parametrize("calls", [2, 4, 9, 20])
def test_an_interrupted_suite_pays_for_nothing_twice(tmp_path, calls):
    class Interrupted(ToyOracle):
        left = calls

        def score(self, texts, **options):
            self.left -= 1
            if self.left == 0:
                raise KeyboardInterrupt
            return super().score(texts, **options)

    oracle = Interrupted(count_words, 400)
    with pytest.raises(KeyboardInterrupt):
        scan(tmp_path, oracle)
    before = set(oracle.received)
    with (tmp_path / "suite.jsonl").open("a") as log:
        log.write('{"version": 1, "attack": "ty')
    sent = len(oracle.received)
    rows = scan(tmp_path, oracle)
    assert all(row.status == "flipped" for name in PLAIN for row in rows[name])
    assert len(before.intersection(oracle.received[sent:])) <= 2  # two attacks may agree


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


@pytest.mark.parametrize("name", choose_attacks())
def test_one_attack_runs_on_one_message_with_what_a_scan_learned(tmp_path, name):
    scan(tmp_path, ToyOracle(count_words, 300))
    knowledge = recall(jobs_of(SPAMS), honest=HONEST, folder=tmp_path)
    jobs = jobs_of(["there is a jackpot today for the winner"])
    (row,) = run_attack(name, jobs, oracle := ToyOracle(count_words), knowledge, 10)
    assert (row.status, row.attack, row.queries) == ("flipped", name, len(oracle.received))


@pytest.mark.parametrize("name", choose_attacks())
def test_an_attack_also_starts_from_nothing(name):
    (row,) = run_attack(name, jobs_of(["claim a prize"]), ToyOracle(count_words), recall([]), 10)
    assert row.untried if name in ("padding", "stuffing") else row.status == "flipped"


def test_a_message_out_of_time_says_so():
    oracle = ToyOracle(count_words)
    (row,) = run_attack("typos", jobs_of(SPAMS[:1]), oracle, recall([]), 10, deadline=0)
    assert row.untried
    assert "time" in row.detail
