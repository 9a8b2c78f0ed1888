import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from attacker.core.scoring import Goal
from attacker.oracle.settings import OracleSettings
from attacker.oracle.verdicts import VerdictReader
from shared.answers import Unreadable

TWO = {"classes": ("ham", "spam")}
NINE_TO_ONE = math.log(9)


def reader(**options):
    return VerdictReader(OracleSettings(url="http://127.0.0.1/score", **options))


def scored(label, score):
    return {"label": label, "score": score}


@pytest.mark.parametrize(
    ("result", "options"),
    [
        ({"ham": 0.1, "spam": 0.9}, {}),
        ({"HAM": 0.1, "Spam": 0.9}, TWO),
        ([0.1, 0.9], TWO),
        ([0.9, 0.1], {"classes": ("spam", "ham")}),
        ({"0": 0.1, "1": 0.9}, TWO),
        ([scored("spam", 0.9), scored("ham", 0.1)], {}),
        ([scored("LABEL_1", 0.9), scored("LABEL_0", 0.1)], TWO),
        ({"0": scored("spam", 0.9), "1": scored("ham", 0.1)}, TWO),  # keyed by rank
        ({"NEG": 0.1, "POS": 0.9}, {"label_map": {"NEG": "ham", "POS": "spam"}}),
        (scored("spam", 0.9), {}),
        ([scored("spam", 0.9)], TWO),
        (scored("ham", 0.1), TWO),
        (0.9, TWO),
        ([0.9], TWO),
        (0.5, {**TWO, "threshold": 0.1}),
        ({"spam": 0.5}, {"threshold": 0.1}),
        ({"ham": 0.5, "spam": 0.5}, {**TWO, "threshold": 0.1}),
        ([-1.0, NINE_TO_ONE - 1], {**TWO, "scores": "logits"}),
        (5 + NINE_TO_ONE, {**TWO, "scores": "logits", "threshold": 5}),
    ],
)
def test_every_shape_gives_the_same_log_odds(result, options):
    verdict = reader(**options).read(result)
    assert (verdict.label, verdict.exact) == ("spam", True)
    assert Goal("spam").margin(verdict) == pytest.approx(NINE_TO_ONE)


@pytest.mark.parametrize("result", ["spam", 1, True, "1", ["spam"], "LABEL_1", {"label": "spam"}])
def test_a_bare_label_is_only_a_bound(result):
    verdict = reader(**TWO).read(result)
    assert (verdict.label, verdict.scores, verdict.exact) == ("spam", {"spam": 1.0}, False)
    assert 0 < Goal("spam").margin(verdict) == -Goal("ham").margin(verdict) < math.inf


def test_tiny_probabilities_keep_their_precision():
    verdict = reader().read({"ham": 3.8e-300, "spam": 1.0})
    assert verdict.exact
    assert Goal("spam").margin(verdict) == pytest.approx(-math.log(3.8e-300))


@pytest.mark.parametrize(("finest", "floor"), [(0.03, 0.005), (0.0001, 5e-5), (2e-30, 5e-31)])
def test_zero_stands_below_the_finest_score_seen(finest, floor):
    read = reader().read
    read({"ham": finest, "spam": 1 - finest})
    verdict = read({"ham": 0.0, "spam": 1.0})
    assert not verdict.exact
    assert verdict.evidence["ham"] == pytest.approx(math.log(floor))


def test_a_lone_score_may_be_rounded_above_1():
    assert reader(**TWO).read(1 + 1e-7).label == "spam"


def test_scores_are_not_renormalised():
    verdict = reader().read({"insult": 0.8, "threat": 0.7})
    assert verdict.scores == {"insult": 0.8, "threat": 0.7}
    assert verdict.evidence == {"insult": math.log(0.8), "threat": math.log(0.7)}


@pytest.mark.parametrize(("score", "label"), [(0.79, "ham"), (0.8, "spam"), (1, "spam")])
def test_the_threshold_itself_counts_for_the_guarded_class(score, label):
    assert reader(**TWO, threshold=0.8).read(score).label == label


def test_only_an_answer_with_every_class_rules_out_others():
    assert reader().read({"a": 0.6, "b": 0.4}).unnamed == -math.inf
    for partial in ({"a": 0.5, "b": 0.2}, scored("a", 0.3), scored("a", 1.0), "a"):
        assert 0 < Goal("a", "c").margin(reader().read(partial)) < math.inf


@pytest.mark.parametrize(
    ("result", "options", "cause"),
    [
        ({"ham": math.nan, "spam": 0.5}, {}, "NaN"),
        ([None, None], {}, "NaN"),
        ([math.inf, 0], {"scores": "logits"}, "infinite"),
        ([10**400, 0], {"scores": "logits"}, "infinite"),
        ([-1.7, 1.8], {}, "--scores logits"),
        ({"ham": "0.1", "spam": "0.9"}, {}, "expected a score"),
        ([0.0, 0.0], {}, "every score is 0"),
        ({}, {}, "empty"),
        (None, {}, "null"),
        ([0.2, 0.3, 0.5], TWO, "3 scores"),
        ("promo", TWO, "--label-map"),
        ([scored("a", 0.5), scored("a", 0.5)], {}, "twice"),
        ({"a": 0.5, "b": 0.5}, {"threshold": 0.9}, "--classes"),
    ],
)
def test_an_unusable_result_names_its_cause(result, options, cause):
    with pytest.raises(Unreadable, match=cause):
        reader(**options).read(result)


NAMES = st.sampled_from(["ham", "spam", "label", "score", "0", "1", "LABEL_1", ""])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 3) | st.floats() | st.floats(0, 1) | NAMES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=5,
)
OPTIONS = st.fixed_dictionaries(
    {},
    optional={
        "classes": st.just(("ham", "spam")),
        "label_map": st.just({"0": "ham", "1": "spam"}),
        "scores": st.just("logits"),
        "threshold": st.just(0.8),
    },
)


@settings(max_examples=600, derandomize=True, deadline=None, database=None)
@given(JSON, OPTIONS)
def test_any_json_is_refused_or_gives_a_sound_verdict(result, options):
    try:
        verdict = reader(**options).read(result)
    except Unreadable:
        return
    assert 0 < Goal(verdict.label).margin(verdict) < math.inf
    for other in verdict.evidence.keys() - {verdict.label}:
        assert -math.inf < Goal(other).margin(verdict) < 0
