"""Attacks in turn, and the trained run's default: the generator, then `phrases`."""

from dataclasses import replace

import pytest

from attacker.attacks.generator import GeneratorAttack, trained_attack
from attacker.attacks.in_turn import InTurn, Stage
from attacker.core.limits import Limits
from attacker.engine.runner import Runner
from attacker.engine.schedules import one_by_one
from tests.attacks.test_phrases import linear
from tests.engine.toys import CHECKER, EASY, Swapper, ToyOracle, jobs_for

REFUSING = replace(CHECKER, limits=Limits(min_similarity=1))


def stage(name, *groups, checker=CHECKER, share=1):
    attack = GeneratorAttack(Swapper(*groups), checker)
    attack.name = name
    return Stage(attack, share)


def useless(count, word="shop"):
    return [{word: word + "s" * i} for i in range(1, count + 1)]


def run(attack, max_queries=10, oracle=None):
    return one_by_one(Runner(attack, oracle or ToyOracle(), max_queries), jobs_for(EASY))[0]


@pytest.mark.parametrize(
    ("first", "max_queries", "sent"),
    [(99, 10, [3, 3, 3]), (1, 10, [1, 4, 4]), (99, 3, [1, 1, 0]), (99, 2, [1, 0, 0])],
)
def test_each_stage_leaves_queries_for_the_later_ones(first, max_queries, sent):
    words, counts = ("shop", "road", "today"), (first, 99, 99)
    stages = [stage(word, *useless(n, word)) for word, n in zip(words, counts, strict=True)]
    row = run(InTurn(stages), max_queries, oracle := ToyOracle())
    assert [sum(f"{word}s" in text for text in oracle.received) for word in words] == sent
    assert (row.status, row.attack, row.queries) == ("held", "shop", max_queries)


def test_each_stage_has_its_own_check_and_the_flip_names_its_maker():
    first = stage("first", {"prize": "award"}, *useless(99), checker=REFUSING)
    row = run(InTurn([first, stage("second", {"prize": "gift"})]))
    assert (row.status, row.attack, row.queries) == ("flipped", "second", 2)


def test_without_an_oracle_the_first_stage_writes():
    row = run(InTurn([stage("first", {"shop": "store"}), stage("second")]), 0)
    assert (row.status, row.attack) == ("unverified", "first") and "store" in row.rewrite


def test_phrases_follows_a_generator_that_has_a_surrogate():
    classify, known = linear({"shop": 1, "road": 1, "hello": -3})
    generator = Swapper(*useless(99, "today"))

    def row(phrases):
        return run(trained_attack(generator, CHECKER, phrases=phrases), 10, ToyOracle(classify))

    assert row(True).status == "held"
    generator.surrogate = known.surrogate
    assert (row(True).attack, row(True).tactic) == ("phrases", "phrases: greeting")
    assert (row(False).status, row(False).queries) == ("held", 10)


@pytest.mark.parametrize(("hello", "maker"), [(-3, "phrases"), (0, "generator")])
def test_a_rough_rewrite_is_sent_only_after_phrases_has_failed(hello, maker):
    classify, generator = linear({"shop": 1, "road": 1, "hello": hello})
    generator.in_two_passes = lambda: (Swapper({}), Swapper({"shop": "hut", "road": "way"}))
    row = run(trained_attack(generator, CHECKER, phrases=True), 10, ToyOracle(classify))
    assert (row.status, row.attack) == ("flipped", maker)
