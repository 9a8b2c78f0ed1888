"""Reward sampled rewrites with the oracle's score, the judge's cosine and the remedies' terms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import torch
from torch import Tensor, nn

from attacker.core.generator import State
from attacker.core.scoring import Goal, Scorer, Verdict
from attacker.generators.paper.network import copy_to_cpu, pad, seeded
from attacker.generators.paper.rewriting import Window
from attacker.generators.paper.settings import PaperSettings
from attacker.generators.paper.vocabulary import END, PAD, START, Vocabulary
from attacker.quality.checker import Measure, Pair

DISCRIMINATOR_SIZE = 64
DISCRIMINATOR_LEARNING_RATE = 0.002


def fooling_probability(margin: float) -> float:
    """Return the paper's Q-minus, from the log-odds of the message's class over its rival."""
    odds = math.exp(-abs(margin))
    return (odds if margin > 0 else 1) / (1 + odds)


def added_repetition(original: str, rewrite: str) -> float:
    """Return the rise in the share of repeated words. Real text repeats itself too."""

    def repeated_share(text: str) -> float:
        words = text.lower().split()
        return 1 - len(set(words)) / len(words) if words else 0.0

    return max(0.0, repeated_share(rewrite) - repeated_share(original))


def reward_terms(
    settings: PaperSettings, fooling: float, similarity: float, repetition: float, realness: float
) -> dict[str, float]:
    """Return the weighted terms whose sum is the reward. The first two are equation 4."""
    terms = {
        "adversarial": settings.adversarial_weight * fooling,
        "similarity": (1 - settings.adversarial_weight) * similarity,
    }
    if settings.repetition_weight:
        terms["repetition"] = -settings.repetition_weight * repetition
    if settings.discriminator_weight:
        terms["discriminator"] = settings.discriminator_weight * realness
    return terms


def step_advantages(rewards: Sequence[float], steps: Sequence[int], length: int) -> list[float]:
    """Credit each decoding step with the change in reward that it caused (REGS, Li et al., 2017).

    A partial decode is scored with the rest of the original after it. So `rewards[k]` belongs to
    the original with its first k changes, `steps[k]` made the next change, and copying earns 0.
    """
    advantages = [0.0] * length
    for step, (before, after) in zip(steps, pairwise(rewards), strict=True):
        advantages[step] += after - before
    return advantages


class Discriminator(nn.Module):
    """Tells real text from generated text, by a max-pooled convolution that stays on the CPU."""

    def __init__(self, vocabulary: Vocabulary, seed: int) -> None:
        super().__init__()
        self.vocabulary = vocabulary
        with seeded(seed):
            self.embedding = nn.Embedding(len(vocabulary), DISCRIMINATOR_SIZE, padding_idx=PAD)
            self.convolution = nn.Conv1d(DISCRIMINATOR_SIZE, DISCRIMINATOR_SIZE, 3, padding=1)
            self.output = nn.Linear(DISCRIMINATOR_SIZE, 1)
        self.optimizer = torch.optim.Adam(self.parameters(), DISCRIMINATOR_LEARNING_RATE)

    def forward(self, texts: Sequence[str]) -> Tensor:
        """Return each text's log-odds of being real, as (texts,)."""
        rows = [[START, *self.vocabulary.encode(text.split()), END] for text in texts]
        tokens = pad(rows, torch.device("cpu"))
        features = self.convolution(self.embedding(tokens).transpose(1, 2)).relu()
        logits: Tensor = self.output((features * (tokens != PAD)[:, None]).amax(dim=2))
        return logits[:, 0]

    @torch.no_grad()
    def realness(self, texts: Sequence[str]) -> list[float]:
        return self.forward(texts).sigmoid().tolist()

    def learn(self, pairs: Sequence[Pair]) -> None:
        """Take one gradient step on `(real, generated)` pairs, leaving out exact copies."""
        texts = [
            text for real, generated in pairs if real != generated for text in (real, generated)
        ]
        if not texts:
            return
        labels = torch.tensor([1.0, 0.0]).repeat(len(texts) // 2)
        self.optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(self.forward(texts), labels).backward()
        self.optimizer.step()

    def state(self) -> State:
        weights, optimizer = self.state_dict(), self.optimizer.state_dict()
        return {"weights": copy_to_cpu(weights), "optimizer": copy_to_cpu(optimizer)}

    def restore(self, state: State) -> None:
        self.load_state_dict(state["weights"])
        self.optimizer.load_state_dict(copy_to_cpu(state["optimizer"]))


class BudgetEndedError(Exception):
    """Abandons a step before it has changed anything, so that more budget can repeat it."""


def ask(oracle: Scorer, texts: Sequence[str]) -> dict[str, Verdict]:
    """Return the verdict on each distinct text. A text whose query failed is left out."""
    distinct = list(dict.fromkeys(texts))
    answers = oracle.score(distinct) if distinct else []
    if any(answer.missing == "budget" for answer in answers):
        raise BudgetEndedError
    return {t: a.verdict for t, a in zip(distinct, answers, strict=True) if a.verdict is not None}


@dataclass(frozen=True)
class Reward:
    terms: dict[str, float]
    similarity: float
    flipped: bool

    @property
    def total(self) -> float:
        return sum(self.terms.values())


@dataclass
class Episode:
    """One sampled decode of one message."""

    window: Window
    goal: Goal
    decoded: list[int]
    step_rewards: bool
    rewards: list[Reward] = field(default_factory=list)
    """The reward for each of `texts`. The list stays empty if a query failed."""

    def __post_init__(self) -> None:
        self.changes = self.window.changes(self.decoded)
        counts = range(0 if self.step_rewards else len(self.changes), len(self.changes) + 1)
        self.texts = [self.window.rewrite(self.changes[:count]) for count in counts]
        """The texts that the oracle scores. The last is the whole rewrite."""

    def pair(self, index: int = -1) -> Pair:
        """Return the window as it is in the original and in `texts[index]`."""
        cut = self.window.without_tail
        return cut(self.window.text), cut(self.texts[index])

    def advantages(self, baseline: float, width: int) -> list[float]:
        """Return each decoding step's advantage, padded with 0. After a failed query all are 0."""
        totals = [reward.total for reward in self.rewards]
        if not totals:
            return [0.0] * width
        if self.step_rewards:
            return step_advantages(totals, [change.step for change in self.changes], width)
        return [totals[-1] - baseline] * len(self.decoded) + [0.0] * (width - len(self.decoded))


def reward_episodes(
    episodes: Sequence[Episode],
    oracle: Scorer,
    judge: Measure,
    discriminator: Discriminator | None,
    settings: PaperSettings,
) -> list[Episode]:
    """Return the episodes whose queries were all answered, with their rewards filled in."""
    verdicts = ask(oracle, [text for episode in episodes for text in episode.texts])
    answered = [e for e in episodes if all(text in verdicts for text in e.texts)]
    if not answered:
        return []
    scored = [(episode, index) for episode in answered for index in range(len(episode.texts))]
    pairs = [episode.pair(index) for episode, index in scored]
    rewrites = [rewrite for _, rewrite in pairs]
    realness = discriminator.realness(rewrites) if discriminator else [0.0] * len(pairs)
    for (episode, index), pair, similarity, real in zip(
        scored, pairs, judge(pairs), realness, strict=True
    ):
        verdict = verdicts[episode.texts[index]]
        fooling = fooling_probability(episode.goal.margin(verdict))
        terms = reward_terms(settings, fooling, similarity, added_repetition(*pair), real)
        episode.rewards.append(Reward(terms, similarity, episode.goal.reached(verdict)))
    return answered
