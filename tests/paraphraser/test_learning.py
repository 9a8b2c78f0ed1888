import copy
import io
from dataclasses import replace
from statistics import fmean
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from attacker.core.goals import Job
from attacker.core.settings import override
from attacker.generators.paraphraser.generator import Paraphraser
from attacker.generators.paraphraser.reinforce import Reinforcer
from attacker.generators.settings import TrainSettings
from attacker.text.edits import apply_edits
from shared.errors import InputError
from tests.engine.toys import attack_jobs
from tests.paraphraser import toys
from tests.paraphraser.word_oracle import WordOracle, train


def trained(changes, budget=300, device="cpu", **oracle):
    learner = toys.new_learner(changes, device)
    return learner, train(learner, WordOracle(budget, **oracle), budget)


def attack(learner, texts, max_queries=10, **oracle):
    jobs = [Job(text, toys.SPAM, str(i)) for i, text in enumerate(texts)]
    scorer, it = WordOracle(**oracle) if max_queries else None, learner.models
    return attack_jobs(jobs, Paraphraser(it), it.checker, scorer, max_queries)


@pytest.fixture(scope="module")
def learner(tiny):
    return trained(tiny)[0]


def test_training_surveys_then_practises_on_its_own_samples_and_spends_the_budget(tiny):
    learner, oracle = toys.new_learner(tiny), WordOracle(300)
    rows = train(learner, oracle, 300)
    assert [*dict.fromkeys(row["phase"] for row in rows)][:3] == ["originals", "survey", "practice"]
    last = next(row for row in rows if "originals" in row)
    assert {"reward", "reward_progress", "reward_judge", "reward_held_out", "kl"} <= last.keys()
    assert len(last["originals"]) == len(last["before"]) == len(last["after"]) > 0
    assert not oracle.remaining and len({*oracle.sent}) == 300
    held_out, practised_on = learner.practice._split(learner.fitter)
    assert {*last["originals"]} <= {each.sentence.text for each in held_out}
    assert not {each.passage for each in held_out} & {each.passage for each in practised_on}


def practised(tiny, **changes):
    changes = {"updates": 24, "learning_rate": 0.03, "tilt": 0} | changes
    learner, rows = trained(tiny | {f"paraphraser.{k}": v for k, v in changes.items()}, 600)
    return learner, [row for row in rows if row["phase"] == "practice"]


def curve(rows, name):
    return [row[name] for row in rows if name in row]


def test_policy_gradient_raises_the_reward_and_the_anchor_holds_it_back(tiny):
    (_, free), (_, anchored) = practised(tiny, kl_weight=0), practised(tiny, kl_weight=5)
    assert fmean(curve(free, "reward")[-6:]) > 1.3 * fmean(curve(free, "reward")[:3])
    assert fmean(curve(anchored, "kl")[-3:]) < fmean(curve(free, "kl")[-3:]) / 4


def test_a_policy_that_gets_worse_is_not_kept(tiny, monkeypatch):
    update = Reinforcer.update
    monkeypatch.setattr(Reinforcer, "update", lambda it, e, g, rate: update(it, e, g, -rate))
    learner, rows = practised(tiny, updates=16, kl_weight=0)
    first, *later = curve(rows, "reward_held_out")
    assert later and max(later) < first
    assert not any(m.any() for name, m in learner.models.policy.items() if name.endswith(".up"))


def test_rewrites_that_lose_their_meaning_stop_the_policy_but_not_the_survey(tmp_path, caplog):
    settings = toys.write_models(tmp_path, fatal=5.0) | {"paraphraser.group_size": 20}
    learner, oracle = toys.new_learner(settings | {"paraphraser.updates": 8}), WordOracle(600)
    rows = train(learner, oracle, 600)
    assert "semantic divergence" in curve(rows, "failures")[0]
    assert "stopped on semantic divergence" in caplog.text
    assert (len(curve(rows, "kl")), rows[-1]["phase"], oracle.remaining) == (2, "survey", 0)


def test_a_resumed_learner_ends_where_an_uninterrupted_one_does(tiny, learner):
    first, oracle = toys.new_learner(tiny), WordOracle(300)
    while not first.practice.progress.updates:
        first.step(oracle, 300)
    torch.save(first.state(), stored := io.BytesIO())
    second = toys.new_learner(tiny)
    second.restore(torch.load(io.BytesIO(stored.getvalue()), weights_only=True))
    for each, scorer in ((first, copy.deepcopy(oracle)), (second, oracle)):
        each.step(scorer, 300)
    torch.testing.assert_close(
        first.practice.reinforcer.adapter, second.practice.reinforcer.adapter
    )
    train(second, oracle, 300)
    torch.testing.assert_close(second.state()["policy"], learner.state()["policy"])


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
    learner, _ = trained(toys.write_models(tmp_path, slip=-3.5), classes=classes)
    rows = attack(learner, toys.messages(3, 1), classes=classes)
    assert [row.status == "flipped" and row.grade for row in rows] == [expected[1] or False] * 3


def test_a_rewrite_that_readers_would_surely_reject_is_not_even_rough(tmp_path):
    learner, _ = trained(toys.write_models(tmp_path, slip=5.0))
    assert [row.rewrite for row in attack(learner, toys.messages(3, 1))] == [None] * 3


def test_the_first_of_two_passes_sends_nothing_rough(tmp_path):
    learner, _ = trained(toys.write_models(tmp_path, slip=-3.5))
    jobs, checker = [Job(toys.messages(1, 1)[0], toys.SPAM, "0")], learner.models.checker
    first, second = (
        attack_jobs(jobs, each, checker, WordOracle(), 10)[0]
        for each in Paraphraser(learner.models).in_two_passes()
    )
    assert (first.queries, first.rewrite, second.grade) == (1, None, "rough")


def test_a_limit_that_the_user_sets_is_obeyed(tiny):
    assert override(TrainSettings(), tiny).resolved().limits.max_edit_rate == 1
    learner, _ = trained(tiny | {"limits.max_edit_rate": 0.3})
    assert learner.models.rules.limits.max_edit_rate == 0.3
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

    limits = learner.models.rules.limits.model_copy(update={"min_similarity": 0.5})
    rules = replace(learner.models.rules, limits=limits, similarity=similarity)
    strict = SimpleNamespace(models=replace(learner.models, rules=rules))
    filler = "water house garden table window. " * 14
    spam = toys.messages(24, 2)
    text = "".join(f"{each}{' london' * (i > 3)}. {filler}" for i, each in enumerate(spam))
    (row,) = attack(strict, [text], max_queries=4)
    sent = row.rewrite or row.closest.text
    assert sent != text
    assert all(f"{each} london." in sent for each in spam[4:])


def test_garbled_english_is_not_reworded(learner):
    (row,) = attack(learner, ["prize vlagra amblen clalis bonus vallum phentermlne"])
    assert (row.status, row.reason) == ("skipped", "nothing_tried")


def test_weights_that_are_not_there_are_named(tiny):
    with pytest.raises(InputError, match=r"paraphraser\.weights=99"):
        toys.new_learner(tiny | {"paraphraser.weights": "99"})


@pytest.mark.cuda
def test_it_trains_on_a_gpu_in_mixed_precision_and_loads_on_a_cpu(tiny):
    learner, rows = trained(tiny, device="cuda")
    assert learner.models.network.dtype == torch.bfloat16
    assert all(each.is_cuda for each in learner.models.policy.values())
    assert all(np.isfinite(row["kl"]) for row in rows if "kl" in row)
    on_cpu = toys.new_learner(tiny)
    on_cpu.restore(learner.state())
    for each in (learner, on_cpu):
        assert {row.status for row in attack(each, toys.messages(4, 1))} == {"flipped"}
