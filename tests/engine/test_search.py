import pytest

from attacker.core.scoring import Goal
from attacker.text.edits import apply_edits
from tests.engine.toys import (
    CHECKER,
    EASY,
    HARD,
    Swapper,
    ToyOracle,
    attack_jobs,
    filter_spam,
    jobs_for,
)

FLIP = EASY.replace("prize", "gift")


def attack(oracle, *texts, max_queries=10, generator=None, **options):
    jobs = jobs_for(*texts)
    return attack_jobs(jobs, generator or Swapper(), CHECKER, oracle, max_queries, **options)


def test_a_flip_is_the_exact_string_that_the_oracle_scored():
    oracle = ToyOracle()
    [result] = attack(oracle, EASY)
    assert (result.status, result.queries) == ("flipped", 3)
    assert result.rewrite == oracle.received[-1] == apply_edits(EASY, result.edits) == FLIP
    assert (result.scores_before["spam"], result.scores_after["spam"]) == (0.9, 0.1)
    assert (result.edit_rate, result.similarity) == (0.1, 0.9)


def test_a_mixed_batch_keeps_its_order_and_each_message_its_own_count():
    results = attack(ToyOracle(), HARD, " \n", "lunch at noon", EASY)
    assert [(result.status, result.queries, result.rewrite) for result in results] == [
        ("held", 4, None),
        ("skipped", 0, None),
        ("skipped", 1, None),
        ("flipped", 3, FLIP),
    ]


@pytest.mark.parametrize(("cap", "status"), [(1, "skipped"), (2, "held"), (3, "flipped")])
def test_the_cap_includes_the_first_scoring(cap, status):
    oracle = ToyOracle()
    [result] = attack(oracle, EASY, max_queries=cap)
    assert (result.status, result.queries, len(oracle.received)) == (status, cap, cap)


@pytest.mark.parametrize("budget", [0, 1, 2])
def test_a_budget_that_ends_first_never_reads_as_held(budget):
    [result] = attack(ToyOracle(budget=budget), EASY)
    assert (result.status, result.queries, result.rewrite) == ("budget_exhausted", budget, None)


@pytest.mark.parametrize("failing", [EASY, FLIP])
def test_a_failed_query_is_an_error_with_its_cause(failing):
    oracle = ToyOracle(lambda text: None if text == failing else filter_spam(text))
    failed, other = attack(oracle, EASY, HARD)
    assert (failed.status, failed.detail) == ("error", "it answered with HTML")
    assert other.status == "held"


def test_without_queries_the_generator_answers_alone():
    [result] = attack(None, EASY, max_queries=0)
    assert (result.status, result.queries, result.scores_before) == ("unverified", 0, None)
    assert result.rewrite == EASY.replace("shop", "store")


def test_an_unverified_rewrite_is_cut_back_to_the_limits():
    greedy = Swapper({"claim": "get", "your": "a", "prize": "gift", "shop": "store"})
    [result] = attack(None, EASY, max_queries=0, generator=greedy)
    assert result.rewrite == "get a gift at the shop down the road today"


def test_no_query_is_spent_on_a_rewrite_that_breaks_a_limit():
    oracle = ToyOracle()
    breaches = Swapper({"prize": "not"}, {"prize": "500"}, {"claim your prize at": "w x y z"})
    [result] = attack(oracle, EASY, generator=breaches)
    assert (result.status, oracle.received) == ("skipped", [EASY])


def test_a_cached_flip_is_confirmed_live():
    oracle = ToyOracle()
    oracle.score([EASY, FLIP])
    [result] = attack(oracle, EASY, generator=Swapper({"prize": "gift"}))
    assert (result.status, result.queries) == ("flipped", 1)
    assert oracle.received == [EASY, FLIP, FLIP]


def test_a_cached_flip_that_the_retrained_model_rejects_is_held():
    oracle = ToyOracle()
    oracle.score([EASY, FLIP])
    oracle.classify = lambda text: {"ham": 0.1, "spam": 0.9}
    assert attack(oracle, EASY)[0].status == "held"


def test_fresh_scores_ignore_the_cache():
    oracle = ToyOracle()
    oracle.score([EASY])
    assert attack(oracle, EASY, fresh=True)[0].queries == 3


def test_with_a_target_any_other_class_is_no_flip():
    def classify(text):
        top = "news" if "store" in text else "ham" if "gift" in text else "spam"
        return {name: 0.8 if name == top else 0.1 for name in ("ham", "news", "spam")}

    jobs = jobs_for(EASY, goal=Goal("spam", "ham"))
    [result] = attack_jobs(jobs, Swapper(), CHECKER, ToyOracle(classify), 10)
    assert (result.rewrite, result.target_label) == (FLIP, "ham")
