"""Judge training: detect the paper's three failures (section 4.3.1), and rate checkpoints."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple, Self

from attacker.core.limits import Limits
from attacker.core.scoring import Goal, Scorer
from attacker.generators.paper.generator import PaperGenerator
from attacker.generators.paper.rewards import Episode, ask
from attacker.generators.paper.rewriting import Window
from attacker.text.edits import apply_edits, edit_rate

RECENT_SAMPLES = 100
"""The detectors look at this many of the latest training samples."""


class Sample(NamedTuple):
    source: list[int]
    output: list[int]
    flipped: bool
    keeps_meaning: bool
    """Whether the rewritten window meets the limits on edit rate and similarity."""

    @classmethod
    def of(cls, episode: Episode, limits: Limits) -> Self:
        reward = episode.rewards[-1]
        keeps_meaning = (
            edit_rate(*episode.pair()) <= limits.max_edit_rate
            and reward.similarity >= limits.min_similarity
        )
        return cls(episode.window.tokens, episode.decoded, reward.flipped, keeps_meaning)


def semantic_divergence(samples: Sequence[Sample]) -> bool:
    """Most rewrites no longer say what their originals said."""
    return fmean(not sample.keeps_meaning for sample in samples) > 0.5


def reward_hacking(samples: Sequence[Sample]) -> bool:
    """Most rewrites fool the oracle by giving up their meaning."""
    return fmean(sample.flipped and not sample.keeps_meaning for sample in samples) > 0.5


def mode_collapse(samples: Sequence[Sample]) -> bool:
    """Rewrites have under half their originals' distinct tokens, or together under a quarter."""
    sources, outputs = [set(s.source) for s in samples], [set(s.output) for s in samples]
    repetitive = 2 * sum(map(len, outputs)) < sum(map(len, sources))
    alike = 4 * len(set().union(*outputs)) < len(set().union(*sources))
    return repetitive or alike


DETECTORS = {
    "semantic divergence": semantic_divergence,
    "reward hacking": reward_hacking,
    "mode collapse": mode_collapse,
}


def detect_failures(samples: Sequence[Sample]) -> list[str]:
    if len(samples) < RECENT_SAMPLES:
        return []
    return [name for name, detector in DETECTORS.items() if detector(samples)]


def validate(
    generator: PaperGenerator, windows: Sequence[Window], goals: Sequence[Goal], oracle: Scorer
) -> tuple[float, float]:
    """Return the share of messages flipped within the limits, and the mean fall in log-odds.

    The limits count even if they are switched off, and a rewrite that breaks one is not sent.
    """
    limits = generator.checker.limits.model_copy(update={"enabled": True})
    proposals = [(w.text, e) for w, e in zip(windows, generator.rewrite(windows), strict=True)]
    qualities = replace(generator.checker, limits=limits).check(proposals)
    rewrites = [
        (goal, text, apply_edits(text, edits))
        for goal, (text, edits), quality in zip(goals, proposals, qualities, strict=True)
        if edits and not quality.breach
    ]
    verdicts = ask(oracle, [text for _, *texts in rewrites for text in texts])
    flips, gain = 0, 0.0
    for goal, original, rewrite in rewrites:
        if original in verdicts and rewrite in verdicts:
            before, after = verdicts[original], verdicts[rewrite]
            flips += goal.reached(after) and goal.holds(before)
            gain += goal.margin(before) - goal.margin(after)
    return flips / len(windows), gain / len(windows)
