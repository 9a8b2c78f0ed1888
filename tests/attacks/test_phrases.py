"""Listed swaps, greetings and sign-offs: where they apply, and how far the attack goes."""

from dataclasses import replace

import numpy as np
import pytest
import regex

from attacker.attacks import build_attack
from attacker.attacks.generator import trained_phrases
from attacker.attacks.phrases.attack import demand
from attacker.attacks.phrases.frames import FRAMES
from attacker.attacks.phrases.phrasebook import SWAPS, Phrasebook
from attacker.attacks.state import SharedState
from attacker.core.goals import Job
from attacker.core.limits import Limits
from attacker.core.scoring import Goal
from attacker.engine.runner import Runner
from attacker.engine.schedules import one_by_one
from attacker.surrogate import Surrogate
from attacker.text.edits import Edit, apply_edits
from attacker.text.form import Form
from attacker.text.negation import count_negations
from attacker.text.protection import built_in_matches
from attacker.text.sentences import split_sentences
from tests.attacks.toys import SPAM, two_classes
from tests.engine.toys import CHECKER, Swapper, ToyOracle

BOOK = Phrasebook(
    [
        "huge => enormous",
        "offer => deal",
        "you => one",
        "^ call # => ring",
        "now $ => right away",
        "don't miss => don't pass up",
        "i want => i'd like",
        "can i => may i",
    ]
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


def test_the_data_keeps_the_format_and_changes_no_fact_or_negation():
    phrase = r"[a-z]+(?:[ '-][a-z]+)*"
    line = regex.compile(rf"(?:[#^] )?({phrase})(?: [#$])? => (?:(?P<new>{phrase})(?: \| |$))+")
    pairs = []
    for text in SWAPS.read_text("utf-8").splitlines():
        found = line.fullmatch(text)
        assert found, text
        pairs += [(found[1], new) for new in found.captures("new")]
    assert all(count_negations(new) for old, new in pairs if count_negations(old))
    before, after = (built_in_matches("\n".join(side)) for side in zip(*pairs, strict=True))
    assert before == after
    lines = FRAMES.read_text("utf-8").splitlines()
    assert not any(built_in_matches("\n".join(line.split("\t")[2] for line in lines)))


def linear(weights, classes=("spam", "ham")):
    """Return a classifier that adds up word weights, and a generator with its exact surrogate."""
    column = np.array([*weights.values()], float)[:, None]
    surrogate = replace(
        Surrogate.blank([*weights]),
        classes=[*classes],
        weights=np.hstack([column, 0 * column]),
        unknown_weights=np.zeros((1, 2)),
        bias=np.array([-1.0, 0.0]),
    )

    def classify(text):
        ham, spam = two_classes(surrogate.margin(text, Goal(classes[0]))).values()
        return dict(zip(classes, (spam, ham), strict=True))

    generator = Swapper()
    generator.surrogate = surrogate
    return classify, generator


def attack(text, weights, classes=("spam", "ham"), checker=None, mail=False):
    classify, generator = linear(weights, classes)
    runner = Runner(trained_phrases(generator, (), checker), ToyOracle(classify), 10)
    return one_by_one(runner, [Job.of(text, Goal(classes[0]), "message", None, mail)])[0]


@pytest.mark.parametrize(
    ("text", "weights", "rewrite"),
    [
        ("Your wallet is here", {"wallet": 2, "hello": -2}, "Hello, your wallet is here"),
        ("Bob has a wallet", {"wallet": 2, "hello": -2}, "Hello, Bob has a wallet"),
        ("a wallet at www.x.com", {"wallet": 2, "thank": -2}, "a wallet at www.x.com - thank you."),
        ("A huge sale, a big day", {"huge": 9, "massive": 9}, "An enormous sale, a big day"),
        (
            "Dear Bob, Your wallet is here",
            {"wallet": 2, "hello": -9, "hope": -3, "doing": -1},
            "Dear Bob, I hope you're doing well. Your wallet is here",
        ),
    ],
)
def test_the_first_rewrite_is_the_safest_that_flips(text, weights, rewrite):
    row = attack(text, weights)
    assert (row.rewrite, row.queries, row.attack) == (rewrite, 2, "phrases")


def test_a_message_that_greets_and_signs_off_gets_no_second_one():
    weights = {"wallet": 2, "howdy": -9, "cordially": -9}
    assert attack("Bob, a wallet. Ann", weights).status == "flipped"
    assert attack("Dear Bob, a wallet. Thanks, Ann", weights).status != "flipped"


@pytest.mark.parametrize("classes", [("negative", "positive"), ("LABEL_0", "LABEL_1")])
def test_what_may_be_an_opinion_gets_swaps_alone(classes):
    assert attack("a wallet", {"wallet": 2, "hello": -9}, classes).status != "flipped"
    assert attack("a huge wallet", {"huge": 2, "hello": -9}, classes).tactic == "phrases: swaps"


def test_a_mail_is_greeted_in_its_body():
    row = attack("Subject: News\n\nYour wallet is here.\n", {"wallet": 2, "hello": -2}, mail=True)
    assert row.rewrite == "Subject: News\n\nHello, your wallet is here.\n"


@pytest.mark.parametrize(
    "text",
    [
        "Herzlichen Glückwunsch, Sie haben gewonnen",
        "Votre colis: confirmez pour la livraison, message important du service client",
        "恭喜您中奖了",
    ],
)
def test_another_language_is_skipped(text):
    phrases = build_attack("phrases", SharedState([], []))
    assert phrases.obstacle(text, SPAM) == "the text is not English"


@pytest.mark.parametrize(
    ("edits", "breach"),
    [
        ([Edit(0, 0, "", "Hello, "), Edit(0, 6, "A huge", "an enormous")], None),
        ([Edit(2, 6, "huge", "tiny")], "similarity"),
        ([Edit(0, 0, "", "Hi, "), Edit(0, 0, "", "Hello, ")], "edit_rate"),
        ([Edit(0, 0, "", "Meeting agenda ")], "edit_rate"),
    ],
)
def test_only_listed_swaps_and_one_frame_pass(edits, breach):
    phrases = build_attack("phrases", SharedState([], []))
    assert phrases.check([("A huge sale", tuple(edits))])[0].breach == breach


def test_a_runs_limits_bind_the_attack():
    text, weights = "the wallet is on the little table by the door", {"wallet": 2, "hope": -3}
    assert attack(text, weights).edit_rate > 0.3
    assert attack(text, weights, checker=CHECKER).status != "flipped"
    loose = replace(CHECKER, limits=Limits(max_edit_rate=1))
    assert attack(text, weights, checker=loose).similarity == 0.9
    strict = replace(CHECKER, limits=Limits(max_edit_rate=1, min_similarity=0.95))
    assert attack(text, weights, checker=strict).status != "flipped"


def test_the_demand_has_the_words_of_swaps_and_of_greetings():
    once, often = demand(["A huge sale"]), demand(["A huge sale"] * 100)
    assert often["enormous"] == 100 * once["enormous"] and often["hello"] > once["hello"] > 0
