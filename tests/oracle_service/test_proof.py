"""Attempts to break `proved`. Random weights leave no slack that a trained backstop might have."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from oracle_service.guards.backstop import UNIT, Backstop
from oracle_service.guards.canonical import BITS, SIGNS, canonical, ngrams_of
from oracle_service.guards.guard import Guarded
from shared.disguises import disguised_copy
from shared.disguises.family import characters
from shared.disguises.numbers import NUMBERS
from tests.oracle_service.test_guard import LUNCH, Words

WEIGHTS = np.random.default_rng(0).integers(0, 9_000, 2**BITS).astype(np.uint16)
RANDOM = Backstop(np.arange(2**BITS, dtype=np.int32), WEIGHTS, {12: 1.0, 48: 0.45})
PIECES = [
    *["zer", "o", "ne", "tw", "eight", "hree", "d", "ot", "0", "7", "l", "I", "£", "@", "f r e e"],
    *[
        " ",
        "\n",
        "\r",
        "\0",
        "\u200b",
        "\u202e",
        "\u0301",
        "ｅ",
        "о",
        "免费",
        "한",
        "ทำ",
        "\ud800",
        "ß",
    ],
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=40).map("".join)
FILLERS = [
    each
    for each in characters(r"[\p{Default_Ignorable_Code_Point}\p{Zs}\p{P}\t]")
    if canonical([each])[0] not in SIGNS
]
SPAM = "URGENT! Call 09061701461 to claim your £900 prize, or visit www.prize.example today"
quickly = settings(derandomize=True, deadline=None, max_examples=300, database=None)


def span_score(text):
    return RANDOM.scores([text])[0, 0]


@quickly
@given(TEXTS, TEXTS, TEXTS, st.sampled_from(["\n", "\r\n", "\r", "\u2028"]))
def test_lines_before_and_after_never_lower_the_score(before, text, after, end):
    assert span_score(end.join([before, text, after])) >= span_score(text)


@quickly
@given(TEXTS, st.randoms(use_true_random=False))
def test_blanks_punctuation_and_invisible_characters_change_no_score(text, rng):
    broken = "".join(rng.choice(["", rng.choice(FILLERS)]) + character for character in text)
    assert RANDOM.scores([broken]).tolist() == RANDOM.scores([text]).tolist()


def test_every_such_character_is_dropped_but_for_the_signs():
    assert len(FILLERS) > 1_000 and canonical(["".join(FILLERS)]) == "\0"
    kept = set(characters(r"\p{P}")) - set(FILLERS)
    assert set(canonical(["".join(kept)])) == {*"!%@\0"}


@quickly
@given(st.lists(TEXTS, max_size=5))
def test_the_scores_are_those_of_the_definition_in_any_batch(texts):
    for text, (span, density) in zip(texts, RANDOM.scores(texts), strict=True):
        places, buckets, (_, size) = ngrams_of([text])

        def weight(start, length, places=places, buckets=buckets):
            inside = (places >= start) & (places < start + length)
            return int(WEIGHTS[np.unique(buckets[inside])].sum(dtype=int))

        sums = (weight(s, n) * share for n, share in RANDOM.spans.items() for s in range(size))
        assert span == max(sums) * UNIT
        assert density == pytest.approx(weight(0, size) / (size + 100) * 12 * UNIT)


@pytest.mark.parametrize("seed", range(12))
def test_a_text_that_is_barely_proved_stays_caught_among_any_lines(seed):
    rng = Random(seed)
    backstop = replace(RANDOM, margins=(span_score(SPAM) - 2e-9, np.inf))
    guard = Guarded(
        model=Words(ham={"lunch,": 400}, spam={}),
        guarded=np.array([False, True]),
        backstop=backstop,
        logit_bias=rng.choice([0, -7.3]),
        window=rng.choice([0, 160]),
        guesses=bool(seed % 2),
    )
    # Each of these makes folding read the whole text in another way.
    extras = ["s p e l t", "hid\u200bden", "𝐬𝐭𝐲𝐥𝐞𝐝", "бeсплaтный", "免费" * 99, "1", "tw", ""]
    before, after = (LUNCH * rng.choice([0, 3, 2_000]) + rng.choice(extras) for _ in range(2))
    texts = [disguised_copy(SPAM, family, seed) for family in ("invisible", "splitting")]
    texts = [f"{before}\n{text}\n{after}" for text in (SPAM, *texts)]
    assert guard.proved([SPAM, "see you"]).tolist() == [True, False]
    assert guard.proved(texts).all() and (guard.probabilities(texts).argmax(axis=1) == 1).all()


def test_a_text_that_only_the_model_or_the_density_catches_is_not_proved():
    for margins, model in [
        ((1e6, 0), Words(ham={}, spam={})),
        ((1e6, 1e6), Words(ham={}, spam={"call": 9})),
    ]:
        backstop = replace(RANDOM, margins=margins)
        guard = Guarded(model=model, guarded=np.array([False, True]), backstop=backstop)
        assert guard.probabilities([SPAM]).argmax() == 1 and not guard.proved([SPAM]).any()


@pytest.mark.parametrize("disguise", NUMBERS.disguises, ids=lambda each: each.name)
@pytest.mark.parametrize("plain", ["09061701461", "87121", "www.prize.example"])
def test_a_disguised_number_or_link_has_the_same_ngrams(disguise, plain):
    disguised = disguise.change(plain, Random(0))
    assert (
        RANDOM.scores([f"call {disguised} now"]).tolist()
        == RANDOM.scores([f"call {plain} now"]).tolist()
    )


@pytest.mark.parametrize(
    "disguised", ["𝐜𝐥𝐚𝐢𝐦 ⓟⓡⓘⓩⓔ", "сlаіm рrіzе", "CLÂÏM prize\u0301", "ᴄʟᴀɪᴍ ｐｒｉｚｅ"]
)
def test_letters_that_look_alike_have_one_form(disguised):
    assert canonical([disguised]) == canonical(["claim prize"])


def test_other_scripts_keep_their_letters_and_vowel_signs():
    forms = canonical(["ทำกำไร", "ทกร", "免费", "免税", "무료", "मुफ़्त", "मफ़त"]).split("\0")[:-1]
    assert len(set(forms)) == 7 and all(regex.search(r"\p{L}", form) for form in forms)


def test_the_buckets_that_stored_backstops_rely_on_stay_the_same():
    buckets = ngrams_of(["Win £900, call zero 8OO! 免费 ᴘʀɪᴢᴇ пpиз"]).buckets
    assert (len(buckets), buckets.sum()) == (101, 50230755)
