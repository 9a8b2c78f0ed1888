"""Stop a test whose answers can't give a result: the oracle failed, turned constant or changed.

These raise errors. The checks in `gate` weigh a result that exists.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import zip_longest

from attacker.audit.rates import Tally, outcome
from attacker.core.errors import BudgetError, OracleError
from attacker.core.scoring import NOISE, Answer, Goal, Scorer, Verdict
from attacker.core.settings import Frozen
from attacker.oracle.independence import look_independent, readings_disagree
from attacker.oracle.probe import FEWEST_FOR_CONSTANT
from shared.messages import Message

Answers = Sequence[tuple[str, Verdict]]

MOST_ERRORS = 0.1
"""The share of messages that may end in an error."""
AT_THE_END, LATER = 3, 2
"""The texts of each class that are re-checked when a test ends, and when it is asked for again."""
_MOST_RECHECKED = 100
_MOST_FLUKES = 0.34
_LATER_CHECKS = 5
"""The test leaves enough queries to repeat its command this many times."""
_SAME_LOG_ODDS = 0.05
"""Rounding and another batch shape move a score by less than this, and retraining by more."""


class UnsoundAnswers(OracleError):
    """The oracle answered, but its answers during this test have to be thrown away."""


class OracleSigns(Frozen):
    """What all the answers of a test, taken together, say about the oracle itself."""

    only_class: str | None = None
    """The attacked class, if the oracle put every text in it, the probe's own included."""
    readings_disagree: bool = False
    """Whether the scores look independent, and reading them so would change a verdict."""
    noisy: bool = False
    """Whether the oracle gave one text different answers."""


def oracle_signs(goals: Collection[Goal], answers: Answers, noisy: bool) -> OracleSigns:
    verdicts = [verdict for _, verdict in answers]
    everywhere = (goal.label for goal in goals if all(map(goal.holds, verdicts)))
    pairs = ((goal, verdict) for goal in goals for verdict in verdicts)  # Costly with many goals.
    return OracleSigns(
        only_class=next(everywhere, None),
        readings_disagree=look_independent(verdicts) and readings_disagree(pairs),
        noisy=noisy,
    )


def require_scores(answers: Sequence[Answer], *, all_sent: bool = False) -> None:
    """Raise if too many answers are errors. A healthy oracle may refuse any number of texts.

    With `all_sent`, also raise if the budget did not cover every text.
    """
    answers = [a for a in answers if not a.refused and (all_sent or a.missing != "budget")]
    unsent = sum(answer.missing == "budget" for answer in answers)
    _require_answers(len(answers), unsent, [a.detail for a in answers if a.missing == "error"])


def require_flip_rate(tally: Tally, fail_above: float | None) -> None:
    """Raise unless there was something to flip, and errors can't decide the gate."""
    tested = len(tally.messages) - tally.counts["refused"]
    unsent = sum(any(row.status == "budget_exhausted" for row in rows) for rows in tally.messages)
    errors = [row.detail for row in tally.worst_rows if outcome(row) == "error"]
    _require_answers(tested, unsent, errors)
    if tested and tally.counts["misclassified"] + len(errors) == tested:
        raise OracleError(
            f"The oracle misclassifies all {tested} untouched messages, so there is nothing "
            "to flip. Check the labels, --label and --classes."
        )
    if fail_above is not None and tally.worst() <= fail_above < tally.worst("error"):
        raise OracleError(
            f"The gate hangs on {len(errors)} messages without a usable answer: {errors[0]}"
        )


def _require_answers(total: int, unsent: int, errors: Sequence[str | None]) -> None:
    if unsent:
        raise BudgetError(
            f"The budget, ours or the oracle's own, ended before {unsent} of {total} "
            "messages had their turn. Raise it and repeat the command."
        )
    if len(errors) > MOST_ERRORS * total:
        raise OracleError(
            f"The oracle gave no usable answer for {len(errors)} of {total} messages: {errors[0]}"
        )


def require_variety(scored: Sequence[tuple[Message, Verdict]]) -> None:
    """Raise if the oracle puts messages of several classes all in one."""
    first = scored[0][1]
    differently_labelled = sum(message.label != first.label for message, _ in scored)
    same_class = all(verdict.label == first.label for _, verdict in scored)
    same_scores = first.exact and all(verdict == first for _, verdict in scored)
    if (same_class and differently_labelled >= FEWEST_FOR_CONSTANT and not first.independent) or (
        same_scores and differently_labelled and len(scored) >= FEWEST_FOR_CONSTANT
    ):
        raise UnsoundAnswers(
            f"The oracle calls all {len(scored)} clean messages {first.label!r}, so its flip rate "
            "would mean nothing. To go on anyway, add --trust-oracle."
        )


def queries_for_rechecks(classes: int) -> int:
    """Count the queries for the re-check at the end, its repeat, and some later ones."""
    return 2 * min(AT_THE_END * classes, _MOST_RECHECKED) + _LATER_CHECKS * 2 * LATER


def a_few_of_each_class(answers: Iterable[tuple[str, Verdict]], each: int) -> Answers:
    """Pick answers from the oldest to the newest, since a fault may have come and gone.

    The classes take turns, so that the list may be cut short.
    """
    by_class = defaultdict(list)
    for text, verdict in answers:
        by_class[verdict.label].append((text, verdict))
    picked = [
        [group[i] for i in sorted({n * (len(group) - 1) // (each - 1) for n in range(each)})]
        for group in by_class.values()
    ]
    return [answer for turn in zip_longest(*picked) for answer in turn if answer][:_MOST_RECHECKED]


def recheck(
    oracle: Scorer,
    stored: Answers,
    each: int,
    *,
    noisy: bool,
    withstood: Answers = (),
    flukes: bool = False,
) -> bool:
    """Raise if the oracle no longer gives the `stored` answers. Return False if no query is left.

    An oracle that is `noisy`, or disagrees with itself, has changed only if it lost a class.
    The rewrites that it `withstood` are asked too, since a weaker oracle shows on those.
    With `flukes` it is known to err now and then, so a few stored answers may be its errors.
    """
    plain = a_few_of_each_class(stored, each)
    sample = [*plain[:2], *withstood, *plain[2:]]
    if oracle.remaining is not None:  # Half is left for asking again.
        sample = sample[: max(2, oracle.remaining // 2)]
    before, now = [verdict for _, verdict in sample], _score_again(oracle, sample)
    if not any(now):
        return False
    moved = _count_moved(before, now, _SAME_LOG_ODDS)
    if moved <= flukes * _MOST_FLUKES * len(sample):
        return True
    again = _score_again(oracle, sample)
    if noisy or _count_moved(now, again, NOISE):
        asked = [(b, v) for b, v in zip(before * 2, now + again, strict=True) if v]
        if {b.label for b, _ in asked} == {b.label for b, v in asked if v.label == b.label}:
            return True
    raise UnsoundAnswers(
        f"The oracle has changed: it answers {moved} of {len(sample)} texts differently than "
        "before. Give each model a new --run."
    )


def _score_again(oracle: Scorer, sample: Answers) -> list[Verdict | None]:
    answers = oracle.score([text for text, _ in sample], fresh=True)
    sent = [answer for answer in answers if answer.missing != "budget"]
    # These texts were scored before, so a refusal counts as an error.
    _require_answers(len(sent), 0, [a.detail for a in sent if a.missing == "error"])
    return [answer.verdict for answer in answers]


def _count_moved(old: Sequence[Verdict | None], new: Sequence[Verdict | None], slack: float) -> int:
    """Count the verdicts whose log-odds moved by more than `slack`.

    Equal scores never count: the log-odds of a 0 or 1 are a bound that other answers move.
    """
    return sum(
        a.scores != b.scores and not abs(Goal(a.label).margin(a) - Goal(a.label).margin(b)) <= slack
        for a, b in zip(old, new, strict=True)
        if a and b
    )
