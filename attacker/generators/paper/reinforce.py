"""The mathematics of equations 2 and 4 and of the remedies, as pure functions."""

import math
from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor

from attacker.generators.paper.settings import PaperSettings


def fooling_probability(margin: float) -> float:
    """The paper's Q-minus, from the log-odds that stand in the way of a flip."""
    odds = math.exp(-abs(margin))
    return (odds if margin > 0 else 1) / (1 + odds)


def repeated_share(words: Sequence[object]) -> float:
    """The share of words that repeat an earlier one."""
    return 1 - len(set(words)) / len(words) if words else 0.0


def added_repetition(original: str, rewrite: str) -> float:
    """Real text repeats itself too, so only what the rewrite adds is penalised."""
    before, after = (repeated_share(text.lower().split()) for text in (original, rewrite))
    return max(0.0, after - before)


def reward_terms(
    settings: PaperSettings, fooling: float, similarity: float, repetition: float, realness: float
) -> dict[str, float]:
    """The weighted terms whose sum is the reward. The first two are equation 4."""
    terms = {
        "adversarial": settings.adversarial_weight * fooling,
        "similarity": (1 - settings.adversarial_weight) * similarity,
    }
    if settings.repetition_weight:
        terms["repetition"] = -settings.repetition_weight * repetition
    if settings.discriminator_weight:
        terms["discriminator"] = settings.discriminator_weight * realness
    return terms


def moved_baseline(baseline: float, reward: float, decay: float) -> float:
    return decay * baseline + (1 - decay) * reward


def step_advantages(rewards: Sequence[float], steps: Sequence[int], length: int) -> list[float]:
    """REGS (Li et al., 2017): each step's reward, less the reward before that step.

    A partial decode is scored with the rest of the original after it. So `rewards[k]` is for the
    original with its first k changes made, `steps[k]` made the next one, and copying earns 0.
    """
    advantages = [0.0] * length
    for step, (before, after) in zip(steps, pairwise(rewards), strict=True):
        advantages[step] += after - before
    return advantages


def policy_loss(log_probabilities: Tensor, advantages: Tensor) -> Tensor:
    """Descending this ascends equation 2. Both are (batch, time); padding has advantage 0."""
    return -(advantages * log_probabilities).sum(dim=1).mean()


def entropy(policy: Tensor) -> Tensor:
    """Of log-probabilities (steps, vocabulary), in nats a step."""
    return -(policy.exp() * policy).sum(dim=1).mean()


def divergence(policy: Tensor, reference: Tensor) -> Tensor:
    """KL(policy, reference) of log-probabilities (steps, vocabulary), in nats a step."""
    return (policy.exp() * (policy - reference)).sum(dim=1).mean()
