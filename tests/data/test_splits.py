import os
import subprocess
import sys
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shared.data import load_messages, split_messages
from shared.data.splits import duplicate_groups
from shared.messages import Message

SAMPLE = load_messages("sample")
OPENING = " ".join(f"word{letter}" for letter in "abcdefghijklmnopqrstuvwxyzABCD")


def test_each_class_is_divided_by_the_shares():
    parts = split_messages(SAMPLE[:280], [0.8, 0.1, 0.1], seed=0)
    counts = [Counter(message.label for message in part) for part in parts]
    assert counts == [{"ham": 192, "spam": 32}, {"ham": 24, "spam": 4}, {"ham": 24, "spam": 4}]


def test_the_seed_decides_and_the_order_of_the_input_does_not():
    first = split_messages(SAMPLE, [1, 1], seed=1)[0]
    assert first != split_messages(SAMPLE, [1, 1], seed=2)[0]
    assert first == split_messages(SAMPLE[::-1], [1, 1], seed=1)[0][::-1]


def test_the_split_is_the_same_under_any_hash_seed():
    code = (
        "from shared.data import *;print(ascii(split_messages(load_messages('sample'), [1, 1], 0)))"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": n}
        )
        for n in "12"
    }
    assert len(outputs) == 1


@pytest.mark.parametrize(
    "alike",
    [
        ["Win a prize"] * 3,
        ["Win a prize", "WIN  A\nPRIZE ", "winaprize"],
        ["Call 555 now", "Call 0123 456 now", "Call now"],
        [f"{OPENING} and one end", f"{OPENING.upper()} and another", OPENING],
        # The first and the last are alike only through the one between them.
        [f"{OPENING} one", f"{OPENING} two", OPENING.replace(" ", "") + "two"],
    ],
)
def test_near_duplicates_stay_together_whatever_their_labels(alike):
    group = [Message(text, label) for text, label in zip(alike, ["spam", "ham", None], strict=True)]
    for seed in range(5):
        parts = split_messages([*group, *SAMPLE[230:250]], [1, 1, 1], seed)
        assert sorted(sum(message in group for message in part) for part in parts) == [0, 0, 3]


@settings(derandomize=True, deadline=None)
@given(
    messages=st.lists(
        st.builds(Message, st.text("ab 1", max_size=4), st.sampled_from([None, "x"]))
    ),
    shares=st.lists(st.integers(0, 9), min_size=1, max_size=4).filter(any),
)
def test_every_message_lands_in_one_part_that_has_a_share(messages, shares):
    parts = split_messages(messages, shares, seed=0)
    assert Counter(message for part in parts for message in part) == Counter(messages)
    assert all(share or not part for part, share in zip(parts, shares, strict=True))
    texts = [{message.text for message in part} for part in parts]
    assert sum(map(len, texts)) == len(set().union(*texts))


@pytest.mark.parametrize("shares", [[], [0, 0], [2, -1]])
def test_impossible_shares_are_refused(shares):
    with pytest.raises(ValueError, match="shares"):
        split_messages(SAMPLE, shares, seed=0)


def test_ascii_and_other_texts_are_compared_alike():
    texts = ["CALL\x1c 0800 STRASSE", "call\u00a0\u0668 straße", "call me"]
    assert sorted(duplicate_groups([*map(Message, texts)], 0)) == [[0, 1], [2]]
