"""Whether scores that were read as rivals are really a separate yes or no for each class."""

import math
from collections.abc import Iterable, Sequence

from attacker.core.scoring import Goal, Verdict

OWN_THRESHOLD = 0.5
"""The default threshold of `--scores independent`."""
ROUNDING = 0.005
"""The most by which a probability with two decimals is off."""
SLACK = 0.03
"""How far a softmax may miss a sum of 1 for other reasons, such as half precision."""
MOST_HIDDEN_CLASSES, MOST_HIDDEN_BEHIND_FIXED_NAMES = 10_000, 100
"""The most classes that a top-k list may hide, and the most if its names never vary."""


def readings_disagree(answers: Iterable[tuple[Goal, Verdict]]) -> bool:
    """Whether the scores look independent, and some verdict depends on how they are read."""
    scored = [(goal, verdict) for goal, verdict in answers if _rival_probabilities(verdict)]
    return look_independent([verdict for _, verdict in scored]) and any(
        goal.label in verdict.evidence and _by_top_score(goal, verdict) != _by_own(goal, verdict)
        for goal, verdict in scored
    )


def look_independent(verdicts: Sequence[Verdict]) -> bool:
    """Whether some answer can be neither a softmax nor the top few classes of one."""
    verdicts = [verdict for verdict in verdicts if _rival_probabilities(verdict)]
    fixed = len({frozenset(verdict.scores) for verdict in verdicts}) == 1
    most_hidden = MOST_HIDDEN_BEHIND_FIXED_NAMES if fixed else MOST_HIDDEN_CLASSES
    return any(_no_softmax(verdict, most_hidden) for verdict in verdicts)


def _no_softmax(verdict: Verdict, most_hidden: int) -> bool:
    scores = verdict.scores.values()
    rounding = sum(min(score, ROUNDING) for score in scores)
    missing = 1 - sum(scores)
    if missing < 0:
        return -missing > SLACK + rounding
    # No class that a cut list hides has more than the last one that it shows.
    hidden = 0.0 if verdict.unnamed == -math.inf else most_hidden * (min(scores) or ROUNDING)
    return missing > SLACK + ROUNDING * len(scores) + hidden


def _rival_probabilities(verdict: Verdict) -> bool:
    """Whether the highest of several probabilities won, with no threshold or stated verdict."""
    return (
        not verdict.independent
        and len(verdict.scores) > 1
        and all(
            score == 0 or (score > 0 and math.isclose(weight, math.log(score), abs_tol=1e-6))
            for score, weight in zip(
                verdict.scores.values(), verdict.evidence.values(), strict=False
            )
        )
    )


def _by_top_score(goal: Goal, verdict: Verdict) -> tuple[bool, bool]:
    return goal.holds(verdict), goal.reached(verdict)


def _by_own(goal: Goal, verdict: Verdict) -> tuple[bool, bool]:
    # From the evidence, which has the goal's spelling of the classes.
    least = math.log(OWN_THRESHOLD)
    holds = verdict.evidence[goal.label] >= least
    arrived = goal.target is None or verdict.evidence.get(goal.target, -math.inf) >= least
    return holds, arrived and not holds
