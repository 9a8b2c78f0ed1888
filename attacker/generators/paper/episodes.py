"""Score sampled rewrites: ask the oracle, the judge and the discriminator, and add up rewards."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from attacker.core.limits import Limits
from attacker.core.scoring import Goal, Scorer, Verdict
from attacker.generators.paper.discriminator import Discriminator
from attacker.generators.paper.failures import Sample
from attacker.generators.paper.reinforce import (
    added_repetition,
    fooling_probability,
    reward_terms,
    step_advantages,
)
from attacker.generators.paper.rewriting import Window
from attacker.generators.paper.settings import PaperSettings
from attacker.quality.checker import Measure, Pair
from attacker.text.edits import edit_rate


class BudgetEndedError(Exception):
    """Abandons a step before it has changed anything, so that more budget can repeat it."""


def ask(oracle: Scorer, texts: Sequence[str]) -> dict[str, Verdict]:
    """The verdict on each distinct text. A text whose query failed is left out."""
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
    """One for each of `texts`, or none if a query failed."""

    def __post_init__(self) -> None:
        self.changes = self.window.changes(self.decoded)
        counts = range(0 if self.step_rewards else len(self.changes), len(self.changes) + 1)
        self.texts = [self.window.rewrite(self.changes[:count]) for count in counts]
        """What the oracle scores, ending with the whole rewrite."""

    def pair(self, index: int = -1) -> Pair:
        """The window, before and in `texts[index]`."""
        cut = self.window.without_tail
        return cut(self.window.text), cut(self.texts[index])

    def advantages(self, baseline: float, width: int) -> list[float]:
        """One for each decoding step, padded with 0. A failed query teaches nothing."""
        totals = [reward.total for reward in self.rewards]
        if not totals:
            return [0.0] * width
        if self.step_rewards:
            return step_advantages(totals, [change.step for change in self.changes], width)
        return [totals[-1] - baseline] * len(self.decoded) + [0.0] * (width - len(self.decoded))

    def sample(self, limits: Limits) -> Sample:
        reward = self.rewards[-1]
        keeps_meaning = (
            edit_rate(*self.pair()) <= limits.max_edit_rate
            and reward.similarity >= limits.min_similarity
        )
        return Sample(self.window.tokens, self.decoded, reward.flipped, keeps_meaning)


def reward_episodes(
    episodes: Sequence[Episode],
    oracle: Scorer,
    judge: Measure,
    discriminator: Discriminator | None,
    settings: PaperSettings,
) -> list[Episode]:
    """The episodes whose queries were all answered, with their rewards filled in."""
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
