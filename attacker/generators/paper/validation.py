"""Rate the paper preset's episodes and checkpoints."""

from collections.abc import Sequence
from dataclasses import replace

from attacker.core.limits import Limits
from attacker.core.scoring import Goal, Scorer
from attacker.generators.failures import Sample
from attacker.generators.paper.generator import PaperGenerator
from attacker.generators.paper.rewards import Episode, ask
from attacker.generators.paper.rewriting import Window
from attacker.text.edits import apply_edits, edit_rate


def sample_of(episode: Episode, limits: Limits) -> Sample:
    """An episode keeps its meaning if it meets the limits on edit rate and similarity."""
    reward = episode.rewards[-1]
    keeps_meaning = (
        edit_rate(*episode.pair()) <= limits.max_edit_rate
        and reward.similarity >= limits.min_similarity
    )
    return Sample(episode.window.tokens, episode.decoded, reward.flipped, keeps_meaning)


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
