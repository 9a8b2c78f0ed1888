"""Listed swaps: where they apply, how the checker knows them, and their part in an attack."""

import pytest

from attacker.generators.paraphraser.phrasebook import Phrasebook
from attacker.text.edits import apply_edits
from attacker.text.form import Form
from attacker.text.sentences import Sentence, split_sentences
from tests.paraphraser import toys
from tests.paraphraser.test_learning import attack, trained
from tests.paraphraser.word_oracle import WORDS
from training.phrases import read_swaps

BOOK = Phrasebook(
    {
        "huge": ["enormous"],
        "offer": ["deal"],
        "you": ["one"],
        "^ call #": ["ring"],
        "now $": ["right away"],
        "don't miss": ["don't pass up"],
        "i want": ["i'd like"],
        "can i": ["may i"],
    }
)


def rewrites(text, protect=()):
    sentences = split_sentences(text, protect)
    return [apply_edits(text, [s]) for each in sentences for s in BOOK.swaps(each, Form.of(text))]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Call 0800 123 456", ["Ring 0800 123 456"]),
        ("Big news Call 0800 123 456", ["Big news Ring 0800 123 456"]),
        ("We made a call 3 times", []),
        ("Call me", []),
        ("Do it now, please", ["Do it right away, please"]),
        ("It is now open", []),
        ("A huge sale", ["An enormous sale"]),
        ("Here is an offer", ["Here is a deal"]),
        ("Take this OFFER", ["Take this DEAL"]),
        ("So I want it", ["So I'd like it"]),
        ("Can I go?", ["May I go?"]),
        ("Don’t miss it", ["Don't pass up it"]),
        ("please don ' t miss it .", ["please don ' t pass up it ."]),
        ("Well, you're in", []),
        ("so you ' re in .", []),
        ("A counter-offer came", []),
        ("See www.example.com/offer", []),
        ("One line.\nThe offer ends", ["One line.\nThe deal ends"]),
    ],
)
def test_a_swap_keeps_to_its_context_and_fits_the_sentence(text, expected):
    assert rewrites(text) == expected


def test_protected_text_is_never_swapped():
    assert rewrites("a huge offer", ["huge"]) == ["a huge deal"]


def test_the_swaps_behind_a_rewrite_are_found_among_other_changes():
    before = "A huge offer for you, so act now"
    found = BOOK.follow(before, "An enormous offer for you, so hurry right away")
    assert apply_edits(before, found) == "An enormous offer for you, so act right away"
    assert not BOOK.follow(before, "A huge offer for you, so act now: one deal")
    assert not [*BOOK.swaps(Sentence.whole(""), Form())]


def test_lines_that_change_a_fact_or_drop_a_negation_are_left_out():
    lines = [
        "^ call # => ring | call | dial 0800",
        "^ call # => ring | phone",
        "a pair => two | a couple",
        "do not => don't | do",
        "b4 => before",
        "no arrow",
    ]
    assert read_swaps(lines) == {
        "^ call #": ["ring", "phone"],
        "a pair": ["a couple"],
        "do not": ["don't"],
    }


def test_a_listed_swap_is_surveyed_and_flips_what_the_network_cannot(tmp_path):
    telling, honest = WORDS["spam"][0], WORDS["ham"][3]
    assert honest not in toys.VOCABULARY
    models = toys.write_models(tmp_path, free=(-9, -9, -9), swaps={telling: [honest]})
    learner, _ = trained(models | {"paraphraser.policy_gradient": False})
    assert honest in learner.demand
    (row,) = attack(learner, [f"little {telling} table water"])
    assert (row.grade, row.rewrite) == ("paraphrase", f"little {honest} table water")


def test_only_a_free_rewrite_is_doubted_for_having_been_chosen(tmp_path):
    models = toys.write_models(tmp_path, free=(1, 1, 1), swaps={"table": ["desk"]})
    checker = toys.new_learner(models).trained.taught.fidelity
    pairs = [("little table", "little desk"), ("little table", "little house")]
    (listed, free), (chosen_listed, chosen_free) = checker(pairs), checker.of_chosen(pairs)
    assert chosen_listed == listed
    assert chosen_free.gist == free.gist
    assert chosen_free.same < 0.6 < free.same
