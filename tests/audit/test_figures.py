import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

from attacker.audit.holdout import hold_out
from attacker.audit.leanings import fit_weights, strongest_swaps, strongest_words
from attacker.audit.plan import FEWEST_TRAINING, divide_budget
from attacker.audit.probes import misspell, pad
from attacker.audit.rates import difference, rate_of, wilson
from attacker.audit.settings import AuditSettings
from attacker.errors import BudgetError
from attacker.results import Result
from attacker.scoring import Goal, Verdict
from attacker.text.edits import Edit, apply_edits
from shared.errors import InputError
from shared.messages import Message
from tests.audit import toy


def rate(count, total):
    return rate_of(i < count for i in range(total))


def verdict(odds):
    return Verdict("spam" if odds > 0 else "ham", {}, {"spam": odds, "ham": 0.0})


@pytest.mark.parametrize(("count", "total"), [(0, 10), (1, 29), (81, 263), (20, 20)])
def test_wilson_agrees_with_scipy(count, total):
    expected = binomtest(count, total).proportion_ci(method="wilson")
    assert wilson(count, total) == pytest.approx(tuple(expected))


def test_nothing_counted_is_not_zero_percent():
    assert rate_of([]) is None


def test_difference_matches_newcombes_worked_example():
    change = difference(rate(48, 80), rate(56, 70))
    assert (change.value, change.low, change.high) == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.integers(0, 9000), st.integers(2, 30), st.integers(1, 400), st.integers(0, 900))
def test_a_plan_covers_the_worst_case_or_names_a_budget_that_does(budget, most, spam, ham):
    try:
        plan = divide_budget(AuditSettings(budget=budget, max_queries=most), 20, spam, ham)
    except BudgetError as error:
        enough = int(str(error).split("--budget ")[1].split()[0])
        assert enough > budget
        divide_budget(AuditSettings(budget=enough, max_queries=most), 20, spam, ham)
    else:
        assert 1 <= plan.attacked <= min(spam, 200) and plan.others <= ham
        assert plan.attacked * (most + 2) + plan.others < plan.reserve
        assert 20 + FEWEST_TRAINING + plan.reserve <= budget


def test_duplicates_neither_leak_nor_count_twice():
    originals = toy.messages(60)
    copies = [Message(m.text.upper() + " 42", m.label) for m in originals]
    parts = hold_out(originals + copies, None, [m.text for m in originals], seed=1)
    tested = [m.text.lower().removesuffix(" 42") for m in parts.test]
    assert len(tested) == len(set(tested)) == 24
    assert not {m.text.lower().removesuffix(" 42") for m in parts.training} & set(tested)
    assert len(parts.corpus) == 36 and not set(parts.corpus) & set(tested)


def test_a_test_file_is_tested_alike_under_any_seed_and_leaves_training():
    everything = toy.messages(60)
    first, second = (hold_out(everything, everything[:20], [], seed) for seed in (1, 2))
    assert first.test == second.test != everything[:20]
    assert first.training == everything[20:]
    with pytest.raises(InputError, match="0 messages are left to train on"):
        hold_out(everything, everything, [], 0)


def test_the_regression_finds_the_words_that_a_classifier_weighs():
    answers = [
        (m.text, verdict(sum(toy.WEIGHTS.get(word, 0) for word in m.text.split())))
        for m in toy.messages(200)
    ]
    leaning = strongest_words(fit_weights(answers, Goal("spam")), Goal("spam"))
    assert {word.word for word in leaning.holding[:2]} == {"prize", "jackpot"}
    assert leaning.good[0].word == "meeting"
    assert fit_weights(answers[:2], Goal("spam")) == {}


def test_a_rewrites_edits_share_its_fall_in_log_odds():
    edits = (Edit(0, 3, "Win", "Get"), Edit(4, 8, "cash", ""))
    row = Result(original="Win cash", label="spam", rewrite="Get ", status="flipped", edits=edits)
    swaps = strongest_swaps([row], {"Win cash": verdict(5), "Get ": verdict(-1)})
    assert [(s.old, s.new, s.shift) for s in swaps] == [("cash", "", 3), ("win", "get", 3)]


def test_padding_uses_good_words_but_no_negation_or_number():
    weights = {"not": -9, "ten": -8, "lunch": -3, "agenda": -2, "prize": 4}
    assert apply_edits("Win", pad("Win", weights, 3, ())) == "lunch agenda lunch Win"
    assert pad("Win", {"prize": 4}, 3, ()) == ()


def test_typos_hit_the_heaviest_words_and_spare_protected_ones():
    text = "😀 Don't miss your Prize from Acme at www.prize.com never"
    weights = {"prize": 5, "never": 4, "don": 4, "acme": 3, "miss": 2}
    rewrite = apply_edits(text, misspell(text, weights, 2, ["Acme"]))
    assert rewrite == "😀 Don't msis your Pirze from Acme at www.prize.com never"
