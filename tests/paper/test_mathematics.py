"""Each formula, on numbers worked by hand."""

import math
from collections import Counter

import pytest
import torch

from attacker.generators.failures import Sample, detect_failures
from attacker.generators.paper import rewards
from attacker.generators.paper.decoding import sample
from attacker.generators.paper.learner import (
    batch_at,
    easiest_first,
    entropy,
    kl_divergence,
    open_share,
    policy_loss,
)
from attacker.generators.paper.rewards import Discriminator
from attacker.generators.paper.settings import PaperSettings
from attacker.generators.paper.vocabulary import Vocabulary


@pytest.mark.parametrize(("weight", "reward"), [(0.5, 0.55), (0.8, 0.34), (0.95, 0.235)])
def test_equation_4_weighs_similarity_by_one_minus_lambda(weight, reward):
    terms = rewards.reward_terms(PaperSettings(adversarial_weight=weight), 0.2, 0.9, 0.5, 0.5)
    assert [*terms] == ["adversarial", "similarity"]
    assert sum(terms.values()) == pytest.approx(reward)


def test_remedies_add_their_weighted_terms():
    settings = PaperSettings(repetition_weight=2, discriminator_weight=0.5)
    terms = rewards.reward_terms(settings, 0.2, 0.9, repetition=0.25, realness=0.4)
    assert (terms["repetition"], terms["discriminator"]) == (-0.5, 0.2)


def test_fooling_probability_is_exact_at_both_extremes():
    assert rewards.fooling_probability(math.log(3)) == pytest.approx(0.25)
    assert rewards.fooling_probability(-math.log(3)) == pytest.approx(0.75)
    assert rewards.fooling_probability(30) == pytest.approx(9.3576e-14, rel=1e-4, abs=0)
    assert [rewards.fooling_probability(margin) for margin in (5000, -5000)] == [0, 1]


def test_only_added_repetition_is_penalised():
    assert rewards.added_repetition("a b c d", "a A a d") == 0.5
    assert rewards.added_repetition("a a c d", "a a a d") == 0.25
    assert rewards.added_repetition("a a a d", "a b c d") == 0
    assert rewards.added_repetition("a b", "") == 0


def test_the_loss_has_the_policy_gradient_with_its_sign():
    logits = torch.zeros(2, requires_grad=True)
    taken = logits.log_softmax(dim=0)[None, :1]
    policy_loss(taken, torch.tensor([[2.0]])).backward()
    # Descent adds advantage * (one-hot - softmax) = 2 * (0.5, -0.5) to the logits.
    assert (-logits.grad).tolist() == [1.0, -1.0]


def test_step_advantages_credit_each_change_and_add_up_to_the_whole_gain():
    advantages = rewards.step_advantages([0.5, 0.75, 0.625, 1.0], steps=[1, 3, 3], length=5)
    assert advantages == [0, 0.25, 0, 0.25, 0]


def test_entropy_and_divergence():
    even, skewed = torch.tensor([[0.5, 0.5]]).log(), torch.tensor([[0.25, 0.75]]).log()
    assert entropy(even).item() == pytest.approx(math.log(2))
    assert kl_divergence(even, skewed).item() == pytest.approx(math.log(4 / 3) / 2)


def test_sampling_follows_the_distribution_and_skips_impossible_tokens():
    logits = torch.tensor([0, 0.1, 0, 0.6, 0.3]).log().expand(1001, 5)
    quantiles = torch.cat([torch.zeros(1), (torch.arange(1000) + 0.5) / 1000])[:, None]
    assert Counter(sample(logits, quantiles)[:, 0].tolist()) == {1: 101, 3: 600, 4: 300}


def test_the_low_confidence_tenth_of_1717_is_the_papers_171():
    assert easiest_first({i: -i for i in range(1717)}, 0.1) == [*range(1716, 1545, -1)]


def test_the_curriculum_widens_from_the_easiest_tenth_to_everything():
    assert [open_share(epoch, 2) for epoch in (0, 1, 2, 3)] == pytest.approx([0.1, 0.55, 1, 1])
    settings, messages = PaperSettings(curriculum_epochs=2), [*range(200)]
    batches = [batch_at(step, messages, settings, seed=0) for step in range(60)]
    assert max(batches[0]) < 20 < max(batches[20]) < 110
    assert sorted(i for batch in batches[40:] for i in batch) == messages


def test_the_discriminator_learns_real_from_generated_and_nothing_from_copies():
    discriminator = Discriminator(Vocabulary(["a", "b", "c"]), seed=0)
    before = discriminator.realness(["a b c"])
    discriminator.learn([("a b c", "a b c")])
    assert discriminator.realness(["a b c"]) == before
    for _ in range(40):
        discriminator.learn([("a b c", "a a a")])
    real, generated = discriminator.realness(["a b c", "a a a"])
    assert real > 0.9
    assert generated < 0.1


def test_the_discriminator_settles_at_the_share_of_real_text():
    discriminator = Discriminator(Vocabulary(["a", "b"]), seed=0)
    for _ in range(60):
        discriminator.learn([("a", "b")] * 3 + [("b", "a")])
    assert discriminator.realness(["a", "b"]) == pytest.approx([0.75, 0.25], abs=0.03)


def samples(count, output=lambda source: source, flipped=False, keeps_meaning=True):
    sources = ([*range(10 * i, 10 * i + 10)] for i in range(count))
    return [Sample(source, output(source), flipped, keeps_meaning) for source in sources]


@pytest.mark.parametrize(
    ("recent", "failures"),
    [
        (samples(100), []),
        (samples(100, flipped=True), []),
        (samples(99, keeps_meaning=False), []),
        (samples(50, keeps_meaning=False) + samples(50), []),
        (samples(51, keeps_meaning=False) + samples(49), ["semantic divergence"]),
        (
            samples(100, flipped=True, keeps_meaning=False),
            ["semantic divergence", "reward hacking"],
        ),
        (samples(100, lambda source: source[:2] * 5), ["mode collapse"]),
        (samples(100, lambda source: [*range(10)]), ["mode collapse"]),
        (samples(100, lambda source: []), ["mode collapse"]),
    ],
)
def test_detectors(recent, failures):
    assert detect_failures(recent) == failures
