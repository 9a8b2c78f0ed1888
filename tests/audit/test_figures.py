import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from attacker.attacks import choose_attacks
from attacker.audit.plan import FEWEST_ATTACKED, FEWEST_TRAINING, hold_out, make_plan
from attacker.audit.rates import difference, paired_difference, rate_of, wilson
from attacker.audit.settings import AuditSettings
from attacker.audit.words import influential_words, strongest_swaps
from attacker.core.errors import BudgetError
from attacker.core.goals import Job
from attacker.core.results import Result
from attacker.core.scoring import Goal, Verdict
from attacker.surrogate import Observation
from attacker.text.edits import Edit
from shared.errors import InputError
from shared.messages import Message
from tests.audit import toy


def rate(count, total):
    return rate_of(i < count for i in range(total))


def verdict(odds):
    return Verdict("spam" if odds > 0 else "ham", {}, {"spam": odds, "ham": 0.0})


def test_wilson_at_the_edges():
    assert wilson(0, 10) == (0, pytest.approx(1.96**2 / (10 + 1.96**2), abs=1e-4))
    assert wilson(20, 20)[1] == 1 and wilson(0, 0) == (0, 1)


def test_pairs_show_a_change_that_independent_samples_would_not():
    change = paired_difference([(True, True)] * 46 + [(False, True)] * 8 + [(False, False)] * 46)
    assert (change.value, change.p_value) == pytest.approx((0.08, 2 * 0.5**8))
    assert change.significant and change.low > 0
    assert not difference(rate(46, 100), rate(54, 100)).significant
    assert not paired_difference([(True, True)] * 40).significant and not paired_difference([])


def test_nothing_counted_is_not_zero_percent():
    assert rate_of([]) is None


def test_difference_matches_newcombes_worked_example():
    change = difference(rate(48, 80), rate(56, 70))
    assert (change.value, change.low, change.high) == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.integers(0, 9000), st.integers(2, 30), st.integers(1, 400), st.integers(0, 900))
def test_a_plan_covers_the_worst_case_or_names_a_budget_that_does(budget, most, spam, ham):
    counts = (choose_attacks(), 20, spam, ham, 2)
    try:
        plan = make_plan("audit", AuditSettings(budget=budget, max_queries=most), *counts)
    except BudgetError as error:
        enough = int(str(error).split("--budget ")[1].split()[0])
        assert enough > budget
        make_plan("audit", AuditSettings(budget=enough, max_queries=most), *counts)
    else:
        assert 1 <= plan.attacked <= min(spam, 200) and plan.others <= ham
        assert plan.attacked * (most + 2) + plan.others < plan.reserve
        one_try_each = plan.attacked * (most + 2 + len(choose_attacks())) + plan.others
        assert plan.attacked <= FEWEST_ATTACKED or one_try_each < plan.reserve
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
        Observation(
            m.text, m.text, verdict(sum(toy.WEIGHTS.get(word, 0) for word in m.text.split()))
        )
        for m in toy.messages(200)
    ]
    jobs = [Job("a prize", Goal("spam"), "0")]
    leaning = influential_words(answers, jobs)[0]
    assert {word.word for word in leaning.holding[:2]} == {"prize", "jackpot"}
    assert leaning.good[0].word == "meeting"
    assert influential_words(answers[:2], jobs)[0].holding == []


def test_a_rewrites_edits_share_its_fall_in_log_odds():
    edits = (Edit(0, 3, "Win", "Get"), Edit(4, 8, "cash", ""))
    row = Result(original="Win cash", label="spam", rewrite="Get ", status="flipped", edits=edits)
    swaps = strongest_swaps([row], {"Win cash": verdict(5), "Get ": verdict(-1)})
    assert [(s.old, s.new, s.shift) for s in swaps] == [("cash", "", 3), ("win", "get", 3)]
