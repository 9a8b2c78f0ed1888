"""Rate a checkpoint by the validation flips that keep their meaning."""

from collections.abc import Sequence
from dataclasses import replace

from attacker.core.scoring import Goal, Scorer
from attacker.generators.paper.episodes import ask
from attacker.generators.paper.generator import PaperGenerator
from attacker.generators.paper.rewriting import Window
from attacker.text.edits import apply_edits


def validate(
    generator: PaperGenerator, windows: Sequence[Window], goals: Sequence[Goal], oracle: Scorer
) -> tuple[float, float]:
    """The share of messages flipped within the quality limits, then the mean gain in log-odds.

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
