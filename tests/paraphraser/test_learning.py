import io
from dataclasses import replace
from statistics import fmean
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from attacker.core.goals import Job
from attacker.core.settings import override
from attacker.generators.paraphraser.attempt import MessageAttack
from attacker.generators.paraphraser.decoding import decode
from attacker.generators.paraphraser.generator import Paraphraser
from attacker.generators.paraphraser.reinforce import leave_one_out
from attacker.generators.paraphraser.rewriting import TokenWeights, Way, request
from attacker.generators.settings import TrainSettings
from attacker.text.edits import Edit, apply_edits
from attacker.text.form import Form
from attacker.text.sentences import Sentence
from shared.errors import InputError
from tests.engine.toys import attack_jobs
from tests.paraphraser import toys
from tests.paraphraser.word_oracle import WordOracle, train


def trained(changes, budget=300, device="cpu", **oracle):
    learner = toys.new_learner(changes, device)
    return learner, train(learner, WordOracle(budget, **oracle), budget)


def attack(learner, texts, max_queries=10, **oracle):
    jobs = [Job(text, toys.SPAM, str(i)) for i, text in enumerate(texts)]
    scorer, it = WordOracle(**oracle) if max_queries else None, learner.trained
    return attack_jobs(jobs, Paraphraser(it), it.checker, scorer, max_queries)


@pytest.fixture(scope="module")
def learner(tiny):
    return trained(tiny)[0]


def test_the_baseline_leaves_out_the_sample_itself_and_failed_queries():
    rewards = torch.tensor([[3, 0, 0], [4, torch.nan, 1], [2, torch.nan, torch.nan]])
    assert leave_one_out(rewards).tolist() == [[3, -1.5, -1.5], [3, 0, -3], [0, 0, 0]]


def test_training_surveys_rehearses_goes_live_and_spends_the_budget(tiny):
    _, rows = trained(tiny)
    phases = list(dict.fromkeys(row["phase"] for row in rows))
    assert phases == ["originals", "survey", "rehearsal", "live"]
    assert {"reward", "reward_fall", "reward_fidelity", "kl", "entropy"} <= rows[-2].keys() | rows[
        -1
    ].keys()


def test_policy_gradient_raises_the_reward_and_the_anchor_holds_it_back(tiny):
    def practise(kl_weight):
        changes = {"paraphraser.kl_weight": kl_weight, "paraphraser.learning_rate": 0.1}
        learner, _ = trained(tiny | changes | {"paraphraser.policy_gradient": False})
        rng, it = np.random.default_rng(0), learner.reinforcer
        return [it.step(learner._exercises(rng), it.predicted, rng) for _ in range(30)]

    def mean(rows, name):
        return fmean(row[name] for row in rows)

    free, anchored = practise(0), practise(5)
    assert mean(free[-10:], "reward") > 1.3 * mean(free[:6], "reward")
    assert mean(anchored[-3:], "kl") < mean(free[-3:], "kl") / 4


def test_a_resumed_learner_ends_where_an_uninterrupted_one_does(tiny, learner):
    first, oracle = toys.new_learner(tiny), WordOracle(300)
    train(first, oracle, 300, steps=8)
    torch.save(first.state(), stored := io.BytesIO())
    second = toys.new_learner(tiny)
    second.restore(torch.load(io.BytesIO(stored.getvalue()), weights_only=True))
    train(second, oracle, 300)
    assert learner.trained.policy.bias.any()
    torch.testing.assert_close(
        second.state()["trained"]["policy"], learner.state()["trained"]["policy"]
    )


def test_decoding_agrees_with_the_whole_network_and_ignores_the_batch(learner):
    it, way = learner.trained, Way(1, 0.7, 1)
    weights = TokenWeights.of(it.taught, it.surrogate, it.surrogate.contrast(toys.SPAM, {}))
    texts = [*toys.messages(12, 5), "a rare word"]
    requests = [request(Sentence.whole(text), Form(), weights, "chat", way) for text in texts]
    together = decode(it.taught.network, it.policy, requests)
    alone = [decode(it.taught.network, it.policy, [each])[0] for each in requests]
    assert [each.text for each in together] == [each.text for each in alone]
    asked, decoded = next(
        (a, d)
        for a, d in zip(requests, together, strict=True)
        if d.text and it.taught.network.tokenize([d.text])["input_ids"][0][1:] == d.tokens.tolist()
    )
    states = it.taught.network.forced([asked.prompt], [decoded.text])[0][0]
    torch.testing.assert_close(states, decoded.states, atol=1e-4, rtol=0)


def test_flips_are_graded_and_keep_facts_and_line_breaks(learner):
    texts = [f"Subject: {text}\nsee a.example/x for £5" for text in toys.messages(6, 1)]
    results = attack(learner, texts)
    assert [(row.status, row.grade) for row in results] == [("flipped", "paraphrase")] * 6
    for row in results:
        assert row.rewrite == apply_edits(row.original, row.edits)
        assert row.rewrite.startswith("Subject: ")
        assert "\nsee a.example/x for £5" in row.rewrite


@pytest.mark.parametrize(
    ("classes", "expected"),
    [(("spam", "ham"), ("flipped", "rough")), (("spam", "ham", "news"), ("held", None))],
)
def test_rough_rewrites_count_for_spam_but_not_for_many_classes(tmp_path, classes, expected):
    learner, _ = trained(toys.write_models(tmp_path, free=(-9, 9, 9)), classes=classes)
    rows = attack(learner, toys.messages(3, 1), classes=classes)
    assert [row.status == "flipped" and row.grade for row in rows] == [expected[1] or False] * 3


@pytest.mark.parametrize("opinions", [False, True])
def test_no_greeting_is_tried_against_a_classifier_of_opinions(learner, monkeypatch, opinions):
    monkeypatch.setattr(type(learner.trained), "faces_opinions", opinions)
    text, oracle = toys.messages(1, 1)[0], WordOracle()
    attempt = SimpleNamespace(text=text, goal=toys.SPAM, before=oracle.verdict(text))
    plans = MessageAttack(learner.trained, attempt).planner.plans(rough=True)
    assert any(plan.opener.text or plan.closer.text for plan in plans) != opinions


def test_the_grader_looks_past_a_greeting_and_a_sign_off(learner):
    text, grader = "win a big prize now. it is all free.", learner.trained.checker.grader
    edits = Edit(0, 3, "win", "hey there, get"), Edit(36, 36, "", " take care")
    pairs = [("win a big prize now.", "get a big prize now."), ("it is all free.",) * 2]
    assert grader.changes(text, edits) == (pairs, 1.2)


def test_a_limit_that_the_user_sets_is_obeyed(tiny):
    assert override(TrainSettings(), tiny).resolved().limits.max_edit_rate == 1
    learner, _ = trained(tiny | {"limits.max_edit_rate": 0.3})
    assert learner.trained.rules.limits.max_edit_rate == 0.3
    texts = [f"{text}. {'water house ' * 10}" for text in toys.messages(4, 1)]
    rates = [row.edit_rate for row in attack(learner, texts) if row.rewrite]
    assert rates and max(rates) <= 0.3


def test_a_very_long_message_gets_a_rewrite_and_another_language_none(learner):
    long = ". ".join(toys.messages(830, 2))
    assert attack(learner, [long], max_queries=0)[0].edits
    (row,) = attack(learner, ["今天赢取大奖请马上回复"])
    assert (row.status, row.reason) == ("skipped", "nothing_tried")


def test_passages_that_break_a_limit_cost_a_long_message_only_their_own_rewrites(learner):
    def similarity(pairs):
        return [float("london" not in before) for before, _ in pairs]

    limits = learner.trained.rules.limits.model_copy(update={"min_similarity": 0.5})
    rules = replace(learner.trained.rules, limits=limits, similarity=similarity)
    strict = SimpleNamespace(trained=replace(learner.trained, rules=rules))
    filler = "water house garden table window. " * 14
    spam = toys.messages(24, 2)
    text = "".join(f"{each}{' london' * (i > 3)}. {filler}" for i, each in enumerate(spam))
    (row,) = attack(strict, [text], max_queries=2)
    assert row.status == "held"
    assert row.closest.text != text
    assert all(f"{each} london." in row.closest.text for each in spam[4:])


def test_garbled_english_is_greeted_but_not_reworded(learner):
    text = "prize vlagra amblen clalis bonus vallum phentermlne"
    (row,) = attack(learner, [text], max_queries=0)
    assert row.edits and text in row.rewrite


def test_weights_that_are_not_there_are_named(tiny):
    with pytest.raises(InputError, match=r"paraphraser\.weights=99"):
        toys.new_learner(tiny | {"paraphraser.weights": "99"})


@pytest.mark.cuda
def test_it_trains_on_a_gpu_in_mixed_precision_and_loads_on_a_cpu(tiny):
    learner, rows = trained(tiny, device="cuda")
    assert learner.trained.taught.network.mixed and learner.trained.policy.bias.is_cuda
    assert all(np.isfinite(row["kl"]) for row in rows if "kl" in row)
    on_cpu = toys.new_learner(tiny)
    on_cpu.restore(learner.state())
    for each in (learner, on_cpu):
        assert {row.status for row in attack(each, toys.messages(4, 1))} == {"flipped"}
