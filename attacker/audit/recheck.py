"""Score a few texts again, so that an oracle that broke or changed is caught."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from attacker.audit.validity import UnsoundAnswers, require_answers
from attacker.core.scoring import NOISE, Goal, Scorer, Verdict

Answers = Sequence[tuple[str, Verdict]]

AT_THE_END, LATER = 3, 2
"""Texts of each class: at the end of a test, and each time that a finished one is asked for."""
_MOST_TEXTS = 100
_LATER_CHECKS = 5
"""How often a finished run's command can be repeated on what the test keeps back."""
_SAME_LOG_ODDS = 0.05
"""Rounding and another batch shape move a score by less; retraining moves it by more."""


def queries_to_keep(classes: int) -> int:
    """For the re-check at the end, its repeat, and some later ones."""
    return 2 * min(AT_THE_END * classes, _MOST_TEXTS) + _LATER_CHECKS * 2 * LATER


def a_few_of_each_class(answers: Iterable[tuple[str, Verdict]], each: int) -> Answers:
    """Spread from the oldest answer to the newest, since a fault may have come and gone.

    The classes take turns, so that the list may be cut short.
    """
    by_class = defaultdict(list)
    for text, verdict in answers:
        by_class[verdict.label].append((text, verdict))
    spread = [
        [group[i] for i in sorted({n * (len(group) - 1) // (each - 1) for n in range(each)})]
        for group in by_class.values()
    ]
    return [answer for turn in zip_longest(*spread) for answer in turn if answer][:_MOST_TEXTS]


def recheck(
    oracle: Scorer, stored: Answers, each: int, *, noisy: bool, withstood: Answers = ()
) -> bool:
    """Raise if the oracle no longer gives `stored`. False if no query was left to ask it.

    An oracle that is `noisy`, or disagrees with itself, has changed only if it lost a class.
    The rewrites that it `withstood` are asked too, since a weaker oracle shows on those.
    """
    plain = a_few_of_each_class(stored, each)
    sample = [*plain[:2], *withstood, *plain[2:]]
    if oracle.remaining is not None:  # Half is left for asking again.
        sample = sample[: max(2, oracle.remaining // 2)]
    before, now = [verdict for _, verdict in sample], _score_again(oracle, sample)
    if not any(now):
        return False
    if _agree(before, now, _SAME_LOG_ODDS):
        return True
    again = _score_again(oracle, sample)
    if noisy or not _agree(now, again, NOISE):
        asked = [(b, v) for b, v in zip(before * 2, now + again, strict=True) if v]
        if {b.label for b, _ in asked} == {b.label for b, v in asked if v.label == b.label}:
            return True
    moved = sum(not _agree([b], [v], _SAME_LOG_ODDS) for b, v in zip(before, now, strict=True))
    raise UnsoundAnswers(
        f"The oracle has changed: it answers {moved} of {len(sample)} texts differently than "
        "before. Give each model a new --run."
    )


def _score_again(oracle: Scorer, sample: Answers) -> list[Verdict | None]:
    answers = oracle.score([text for text, _ in sample], fresh=True)
    require_answers([(a.missing or "", a.detail) for a in answers if a.missing != "budget"])
    return [answer.verdict for answer in answers]


def _agree(first: Sequence[Verdict | None], second: Sequence[Verdict | None], slack: float) -> bool:
    """A text that lies on the boundary may change its class within the slack. The log-odds of a
    score of 0 or 1 are a bound that moves as other answers come in, so equal scores agree."""
    return all(
        a.scores == b.scores or abs(Goal(a.label).margin(a) - Goal(a.label).margin(b)) <= slack
        for a, b in zip(first, second, strict=True)
        if a and b
    )
