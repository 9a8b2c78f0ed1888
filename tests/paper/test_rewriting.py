"""Rewrites are real text."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from attacker.generators.paper.rewriting import Window
from attacker.generators.paper.vocabulary import END, UNKNOWN, Vocabulary

VOCABULARY = Vocabulary(["win", "a", "prize", "now", "gift"])


def rewrite(text, output, size=30):
    window = Window(text, VOCABULARY, size)
    return window.rewrite(window.changes([*VOCABULARY.encode(output.split()), END]))


@pytest.mark.parametrize(
    ("text", "output", "expected"),
    [
        (" WIN  a\tPrize\r\nnow ", "win a prize now", " WIN  a\tPrize\r\nnow "),
        ("WIN  a\tPrize\nnow", "now a gift now", "NOW  a\tGift\nnow"),
        ("win Zoë's prize", "win ? gift", "win Zoë's gift"),
        ("win 🎁 prize", "win gift prize", "win 🎁 prize"),
        ("win 🎁 prize", "win prize", "win 🎁 prize"),
        ("win a prize", "win ? prize", "win prize"),
        ("win a prize", "win a ? prize", "win a prize"),
        ("win a prize\nnow", "win now", "win\nnow"),
        ("win\n  a prize", "win prize", "win\n  prize"),
        ("Win prize", "now win a prize now", "now Win a prize now"),
        ("", "win", ""),
    ],
)
def test_only_the_changed_words_change(text, output, expected):
    assert rewrite(text, output) == expected


def test_everything_past_the_window_survives():
    assert rewrite("win a prize  NOW\n<b>", "gift", size=2) == "gift prize  NOW\n<b>"
    window = Window("win a prize  NOW", VOCABULARY, 2)
    assert window.without_tail("gift prize  NOW") == "gift"


def test_placeholders_and_control_characters_never_enter_the_vocabulary():
    words = ["<unk>", "<pad>,", "a\x1b[0m", "b", "a"] * 2 + ["b", "once"]
    assert Vocabulary.build([words], 10).words == ["b", "a"]
    assert Vocabulary.build([words], 1).words == ["b"]


PIECES = ["win", "A", "Prize", "NOW", "zoë", "你好", " ", " ", "  ", "\n", "\t", "\r\n", "\x1c"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(st.sampled_from(PIECES), max_size=25).map("".join),
    st.lists(st.integers(UNKNOWN, len(VOCABULARY) - 1), max_size=8),
    st.randoms(use_true_random=False),
)
def test_any_subset_of_any_decode_gives_real_text(text, output, random):
    window = Window(text, VOCABULARY, 6)
    changes = [c for c in window.changes([*output, END]) if random.random() < 0.8]
    result = window.rewrite(changes)

    def unknown(string):
        return [word for word in string.split() if word.lower() not in VOCABULARY.words]

    kinds = [change.kind for change in changes]
    assert len(result.split()) == len(text.split()) + kinds.count("insert") - kinds.count("delete")
    assert unknown(result) == unknown(text)
    assert re.findall("[\n\r]", result) == re.findall("[\n\r]", text)
    assert result.endswith("".join(text.split(maxsplit=6)[6:]))
