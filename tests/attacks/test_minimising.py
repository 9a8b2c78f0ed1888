"""The search for the smallest flip, and the limits that keep a flip worth acting on."""

import math
from itertools import combinations
from random import Random

import pytest

from attacker.attacks.moves import Move, Room, cheapest
from attacker.core.results import BLIND
from attacker.store.log import LOG_FILE, Log
from tests.attacks.toys import (
    BAD,
    HONEST,
    SPAMS,
    LabelOracle,
    count_words,
    scan,
    texts_with,
    two_classes,
)
from tests.engine.toys import ToyOracle


def hiding(word, cost):
    return Move((), None, ((word, -1),), cost)


def test_the_knapsack_finishes_with_the_cheapest_move_and_upgrades_only_if_it_must():
    moves = [hiding("a", 1), hiding("a", 5), hiding("b", 4), hiding("c", 2)]
    gains, loads = [3, 5, 6, 1], lambda _: ()
    assert sorted(cheapest(moves, loads, gains, 4, Room())) == [0, 3]
    assert sorted(cheapest(moves, loads, gains, 9, Room())) == [0, 2]
    assert sorted(cheapest(moves, loads, gains, math.inf, Room())) == [1, 2, 3]
    assert sorted(cheapest(moves, loads, gains, math.inf, Room(cost=3))) == [0, 3]


@pytest.mark.parametrize("seed", range(30))
def test_the_knapsack_keeps_every_limit(seed):
    rng = Random(seed)
    moves = [hiding(rng.choice("abcdef"), rng.randint(1, 5)) for _ in range(12)]
    loads = [(("limit", rng.choice([0, 0.5])),) for _ in moves]
    gains, room = [rng.uniform(-1, 5) for _ in moves], Room(rng.randint(1, 15))
    chosen = cheapest(moves, loads.__getitem__, gains, rng.choice([3, 8, math.inf]), room)
    assert sum(moves[i].cost for i in chosen) <= room.cost
    assert sum(loads[i][0][1] for i in chosen) <= 1 and all(gains[i] > 0 for i in chosen)
    assert all(moves[i].terms != moves[j].terms for i, j in combinations(chosen, 2))


def least_characters(rows):
    flips = ([r for r in each if r.rewrite] for each in zip(*rows.values(), strict=True))
    return [min(round(r.change * len(r.original)) for r in found) for found in flips]


@pytest.mark.parametrize("kind", [ToyOracle, LabelOracle])
def test_the_least_change_is_found(tmp_path, kind):
    """Each message has two bad words, and one character hides one word, or joins two."""
    assert max(least_characters(scan(tmp_path, kind(count_words)))) <= 2


def test_a_mix_flips_with_one_character_for_each_word_that_counts(tmp_path):
    def weigh(text):
        words = text.split()
        return two_classes(3 * ("prize" in words) + 3 * ("80488" in words) - 0.1 * len(words))

    rows = scan(
        tmp_path, ToyOracle(weigh), [f"{text} prize 80488" for text in texts_with("xy", 12)]
    )
    assert least_characters({"combined": rows.pop("combined")}) == [2] * 12
    assert min(row.change or 1 for found in rows.values() for row in found) > 0.1


def steps(folder):
    return [step for each in Log(folder / LOG_FILE).steps.values() for step in each]


def test_a_blind_try_depends_on_neither_the_oracle_nor_the_honest_messages(tmp_path):
    tries = []
    for name, classify, honest, seed in [
        ("a", count_words, HONEST, 0),
        ("b", lambda text: two_classes(1 + len(text) % 5), [], 1),
    ]:
        scan(tmp_path / name, ToyOracle(classify), honest=honest, seed=seed)
        tries.append(
            [(s.attack, s.job, s.edits) for s in steps(tmp_path / name) if s.tactic == BLIND]
        )
    assert len(tries[0]) == 6 * len(SPAMS) and sorted(tries[0]) == sorted(tries[1])


def test_added_text_never_buries_the_message(tmp_path):
    texts = [" ".join(texts_with(BAD, 3, seed)) for seed in range(6)]
    scan(tmp_path, ToyOracle(lambda text: two_classes(5 + 50 / len(text))), texts)
    sent = [step for step in steps(tmp_path) if step.attack != "phrases"]
    added = [sum(len(new.split()) for start, end, new in s.edits if start == end) for s in sent]
    assert max(added) == 30
