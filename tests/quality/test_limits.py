import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from attacker.core.limits import Limits
from attacker.quality.checker import QualityChecker
from attacker.quality.memo import Memo
from attacker.text.edits import Edit, apply_edits, edit_rate
from attacker.text.passages import PASSAGE_WORDS, changed_passages, passage_spans

PADDING = " and so on" * 5


def constant(value):
    return lambda pairs: [value] * len(pairs)


def breach(text, old, new, **limits):
    start = text.index(old)
    checker = QualityChecker(Limits(**limits), constant(1.0))
    return checker.check([(text + PADDING, (Edit(start, start + len(old), old, new),))])[0].breach


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        ("see https://example.com/deals now", "deals", "offers"),
        ("see http : / / shop . example . com now", "shop", "store"),
        ("see http : / / example . com / g 73 / index . php ? id = 5 now", "?", ";"),
        ("see http : / / example . com / ? part = a now", "part", "lot"),
        ("see example.org now", "example", "sample"),
        ("write to sales@example.com", "sales", "deals"),
        ("write to sales @ example . com", "sales", "deals"),
        ("only $ 20 today", "$", "-"),
        ("only 20 dollars today", "dollars", "cents"),
        ("only twenty today", "twenty", "some"),
        ("call 555 - 0100 today", "-", ","),
        ("a few days", "few", "3"),
    ],
)
def test_addresses_numbers_and_amounts_are_protected(text, old, new):
    assert breach(text, old, new) == "protected"


def test_the_users_patterns_are_protected_and_the_rest_is_free():
    assert breach("try Acme Pro now", "Pro", "Max", protect=["Acme \\w+"]) == "protected"
    assert breach("try Acme Pro now", "now", "today", protect=["Acme \\w+"]) is None


def test_a_bad_pattern_is_named():
    with pytest.raises(ValidationError, match="not a regular expression"):
        Limits(protect=["("])


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        ("it is not bad", " not", ""),
        ("it is good", "is", "isn't"),
        ("we don ' t sell", "don", "do"),
    ],
)
def test_negations_neither_come_nor_go(text, old, new):
    assert breach(text, old, new) == "negation"


def test_the_edit_rate_counts_words():
    assert edit_rate("a b c d", "a x c d e") == 0.5
    assert breach("a b c d e", "a b c", "x y z", max_edit_rate=0.1) == "edit_rate"


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ((0.80, 0.5), None),
        ((0.79, 0.9), "similarity"),
        ((0.90, 0.6), "contradiction"),
    ],
)
def test_the_first_limit_that_fails_is_named(values, expected):
    rewrite = ("a" + PADDING, (Edit(0, 1, "a", "b"),))
    models = constant(values[0]), constant(("rough", values[1]))
    assert QualityChecker(Limits(), *models).check([rewrite])[0].breach == expected
    (raw,) = QualityChecker(Limits(enabled=False), *models).check([rewrite])
    assert (raw.breach, raw.similarity) == (None, values[0])


def test_a_long_text_is_judged_by_its_worst_passage():
    text = "word " * 1000
    edits = (Edit(0, 4, "word", "term"), Edit(4000, 4004, "word", "junk"))
    checker = QualityChecker(Limits(), lambda pairs: [0.5 if "junk" in b else 1 for _, b in pairs])
    (quality,) = checker.check([(text, edits)])
    assert (quality.similarity, quality.breach) == (0.5, "similarity")


def test_an_edit_across_a_cut_joins_its_passages():
    text = "word " * 200
    cut = passage_spans(text)[1][0]
    edit = Edit(cut - 5, cut + 4, "word word", "term")
    ((before, after),) = changed_passages(text, (edit,))
    assert len(before.split()) == 2 * PASSAGE_WORDS
    assert after == apply_edits(before, [edit])


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.sampled_from(["word ", "end. ", "\n", "长" * 40]), max_size=400))
def test_passages_cover_the_text_and_stay_short(pieces):
    text = "".join(pieces)
    passages = [text[start:end] for start, end in passage_spans(text)]
    assert "".join(passages) == text
    assert all(len(each.split()) <= PASSAGE_WORDS for each in passages)


def test_the_memo_computes_once_and_forgets_the_least_recent():
    calls = []
    memo = Memo(lambda keys: calls.append(keys) or [key * 2 for key in keys], size=2)
    assert memo([1, 2, 1]) == [2, 4, 2]
    assert memo([1, 3]) == [2, 6]
    memo([1, 2])
    assert calls == [[1, 2], [3], [2]]


def test_the_memo_keeps_a_hit_that_another_call_evicts_meanwhile():
    def compute(keys):
        if keys == [2]:
            memo([3, 4])
        return [key * 2 for key in keys]

    memo = Memo(compute, size=2)
    memo([1])
    assert memo([1, 2]) == [2, 4]
