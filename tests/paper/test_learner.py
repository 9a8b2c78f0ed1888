from statistics import fmean

import pytest
import torch

from attacker.core.limits import Limits
from attacker.generators.paper.autoencoder import pretrain
from attacker.generators.paper.learner import chosen_network, load_generator
from attacker.generators.paper.network import Seq2Seq, pad
from attacker.generators.paper.settings import PaperSettings
from attacker.generators.paper.vocabulary import END
from shared.errors import InputError
from tests.paper.toy import (
    REMEDIES,
    TINY,
    ToyOracle,
    same_weights,
    stored,
    texts,
    toy_learner,
    toy_task,
    train,
)


@pytest.mark.parametrize("changes", [{}, {"step_rewards": True}])
def test_reward_and_flips_rise_on_a_toy_oracle(autoencoder, changes):
    log = train(toy_learner(autoencoder, **changes), ToyOracle(), steps=60)
    first, last = log[:5], log[-10:]
    assert fmean(m["flip_rate"] for m in first) < 0.2
    assert fmean(m["flip_rate"] for m in last) > 0.7
    assert fmean(m["reward"] for m in last) > fmean(m["reward"] for m in first) + 0.1
    assert log[0]["kl"] == pytest.approx(0, abs=1e-5)
    assert log[-1]["kl"] > 0.1


@pytest.mark.parametrize(("baseline", "sign"), [(-1.0, 1), (2.0, -1)])
def test_a_step_moves_towards_samples_above_the_baseline(autoencoder, baseline, sign):
    learner = toy_learner(autoencoder, toy_task(messages=["see our prize"]), learning_rate=1e-4)
    learner.progress.baseline = baseline
    (metrics,) = train(learner, ToyOracle(), steps=1)

    def likelihood(network):
        encode = network.vocabulary.encode
        targets = pad([[*encode(metrics["samples"][0].split()), END]], network.device)
        encoding = network.encode([encode(["see", "our", "prize"])])
        return network.log_probabilities(encoding, targets).gather(2, targets[..., None]).sum()

    assert sign * (likelihood(learner.network) - likelihood(learner.reference)) > 0
    assert learner.progress.baseline == pytest.approx(0.99 * baseline + 0.01 * metrics["reward"])


def test_cheating_is_reported_and_the_best_checkpoint_is_from_before_it(autoencoder, caplog):
    limits = Limits(enabled=False, max_edit_rate=0.4)
    task = toy_task(messages=texts(200, "prize", 1))
    learner = toy_learner(autoencoder, task, limits, adversarial_weight=1, validate_every=2)
    oracle, rows = ToyOracle(), []
    while learner.progress.step < 60:
        rows.append(learner.step(oracle, 10_000))
    rates = [row["validation_flip_rate"] for row in rows if "validation_flip_rate" in row]
    assert "reward hacking" in rows[-1]["failures"]
    assert "reward hacking" in caplog.text
    assert learner.progress.best_rating[1] == max(rates) > 0
    state = learner.state()
    assert chosen_network(state, TINY) is state["best"]
    assert chosen_network(state, PaperSettings(checkpoint="last")) is state["last"]
    assert not same_weights(state["best"], state["last"])


@pytest.mark.parametrize("keep_failed", [False, True])
def test_a_failed_checkpoint_is_rated_only_on_request(autoencoder, keep_failed):
    learner = toy_learner(autoencoder, adversarial_weight=1, epochs=10, keep_failed=keep_failed)
    oracle = ToyOracle()
    *_, last_step, last_rating = iter(lambda: learner.step(oracle, 10_000), None)
    assert last_step["failures"]
    assert ("validation_flip_rate" in last_rating) == keep_failed
    assert keep_failed or "best_step" not in last_rating


def test_without_validation_the_best_checkpoint_is_the_last_before_a_failure(autoencoder):
    learner = toy_learner(autoencoder, validation_size=0, adversarial_weight=1, epochs=10)
    oracle = ToyOracle()
    rows = [*iter(lambda: learner.step(oracle, 10_000), None)]
    failed = round(min(learner.progress.failures.values()) * 6)
    assert [row["best_step"] for row in rows if "best_step" in row] == [*range(10, failed, 10)]


@pytest.mark.parametrize("budget", [40, 75, 150])
def test_raising_the_budget_continues_exactly_and_pays_nothing_twice(autoencoder, budget):
    whole, cut = ToyOracle(), ToyOracle(budget)
    uninterrupted, first, second = (toy_learner(autoencoder, epochs=8, **REMEDIES) for _ in "123")
    expected = train(uninterrupted, whole)
    log = train(first, cut)
    assert len(cut.sent) == budget < len(whole.sent)
    second.restore(stored(first.state()))
    cut.budget = None
    assert log + train(second, cut) == expected
    assert cut.sent == whole.sent
    assert same_weights(second.state()["best"], uninterrupted.state()["best"])


def test_a_failed_query_is_no_reward(autoencoder):
    learner = toy_learner(autoencoder, epochs=1)
    log = train(learner, ToyOracle(fails=lambda text: True))
    assert len(log) == 6
    assert not any("reward" in metrics for metrics in log)
    assert same_weights(learner.state()["last"], autoencoder)


def test_it_ends_when_it_samples_nothing_new(autoencoder, caplog):
    learner = toy_learner(autoencoder, toy_task(messages=["prize"]), epochs=10_000)
    with torch.no_grad():
        learner.network.output.bias[END] = 100
    assert len(train(learner, ToyOracle())) == 51
    assert "only repeats" in caplog.text


def test_step_rewards_query_the_original_and_each_partial_rewrite(autoencoder):
    task, oracle = toy_task(messages=["see prize"]), ToyOracle()
    learner = toy_learner(autoencoder, task, step_rewards=True)
    with torch.no_grad():
        learner.network.output.bias[learner.network.vocabulary.encode(["you"])] = 100
    train(learner, oracle, steps=1)
    assert (oracle.sent[0], oracle.sent[-1]) == ("see prize", " ".join(["you"] * 8))
    assert len(oracle.sent) == 1 + 8


def test_low_confidence_training_ranks_by_the_oracle_within_half_the_budget(autoencoder):
    messages = [f"prize {text}" for text in texts(18, "prize", 1)] + texts(2, "prize", 2)
    changes = {"task": toy_task(messages=messages), "easiest_share": 0.1, "validation_size": 0}
    learner, oracle = toy_learner(autoencoder, **changes), ToyOracle()
    train(learner, oracle, steps=1)
    assert sorted(learner.progress.messages) == [18, 19]
    assert set(messages) <= set(oracle.sent)
    oracle = ToyOracle(12)
    assert train(toy_learner(autoencoder, **changes), oracle, steps=1, budget=12)
    assert len(oracle.sent) <= 6 + 1


def test_adapting_takes_over_a_generator_of_another_shape(autoencoder, tmp_path, monkeypatch):
    monkeypatch.setenv("DANCIN_CACHE_DIR", str(tmp_path))
    other = pretrain(toy_task(), PaperSettings(hidden_size=4, embedding_size=4, pretrain_epochs=1))
    parent, child, resumed = toy_learner(autoencoder), toy_learner(other), toy_learner(other)
    train(parent, ToyOracle(), steps=3)
    child.adapt(stored(parent.state()))
    assert same_weights(child.state()["last"], parent.state()["last"])
    resumed.restore(stored(child.state()))
    assert train(resumed, ToyOracle(), steps=2) == train(child, ToyOracle(), steps=2)


def test_a_newer_checkpoint_is_refused(autoencoder):
    with pytest.raises(InputError, match="upgrade"):
        load_generator({"version": 2}, TINY, None, 0, "cpu")
    with pytest.raises(InputError, match="upgrade"):
        Seq2Seq.unpack(autoencoder | {"version": 2}, "cpu")


def test_the_papers_full_size_builds_and_takes_a_step(tmp_path, monkeypatch):
    monkeypatch.setenv("DANCIN_CACHE_DIR", str(tmp_path))
    full = {"embedding_size": 256, "hidden_size": 1024, "tie_embeddings": False, "window": 8}
    packed = pretrain(
        toy_task(), PaperSettings(**full, pretrain_max_steps=1, pretrain_batch_size=2)
    )
    learner = toy_learner(packed)
    train(learner, ToyOracle(), steps=1)
    assert learner.network.encoder.weight_hh_l1_reverse.shape == (4 * 512, 512)
    assert not same_weights(learner.network.pack(), packed)
