"""What has to hold before a test has a result at all. `checks` weighs one that it has."""

from collections.abc import Collection, Sequence

from attacker.audit.checks import OracleSigns
from attacker.audit.outcomes import Tally
from attacker.core.errors import BudgetError, OracleError
from attacker.core.results import Result
from attacker.core.scoring import Answer, Goal, Verdict
from attacker.oracle.independence import look_independent, readings_disagree
from attacker.oracle.probe import FEWEST_FOR_CONSTANT
from shared.messages import Message

MOST_ERRORS = 0.1
"""The share of messages that may end in an error."""


class UnsoundAnswers(OracleError):
    """The oracle answered, but what it said during this test can't be built on."""


def require_answers(endings: Sequence[tuple[str, str | None]]) -> None:
    """`endings` holds each message's status, or why its answer is missing, and the detail."""
    if unsent := sum(status in ("budget", "budget_exhausted") for status, _ in endings):
        raise BudgetError(
            f"The budget, ours or the oracle's own, ended before {unsent} of {len(endings)} "
            "messages had their turn. Raise it and repeat the command."
        )
    causes = [detail for status, detail in endings if status == "error"]
    if len(causes) > MOST_ERRORS * len(endings):
        raise OracleError(
            f"The oracle gave no usable answer for {len(causes)} of {len(endings)} messages: "
            f"{causes[0]}"
        )


def require_scores(answers: Sequence[Answer]) -> None:
    """Apply `require_answers` to single queries. A healthy oracle may refuse any number."""
    require_answers([(a.missing or "", a.detail) for a in answers if not a.refused])


def require_flip_rate(results: Sequence[Result], fail_above: float | None) -> None:
    """There was something to flip, and no errors that a repeat might mend decide the gate."""
    results = [result for result in results if not result.original_refused]
    require_answers([(result.status, result.detail) for result in results])
    tally = Tally.of_flips(results)
    if results and tally.counts["misclassified"] + tally.counts["error"] == len(results):
        raise OracleError(
            f"The oracle misclassifies all {len(results)} untouched messages, so there is nothing "
            "to flip. Check the labels, --label and --classes."
        )
    if fail_above is not None and tally.worst() <= fail_above < tally.worst("error"):
        causes = [result.detail for result in results if result.status == "error"]
        raise OracleError(
            f"The gate hangs on {len(causes)} messages without a usable answer: {causes[0]}"
        )


def require_variety(scored: Sequence[tuple[Message, Verdict]]) -> None:
    """The oracle passed its probe, but may have turned constant since."""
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


def oracle_signs(goals: Collection[Goal], verdicts: Sequence[Verdict], noisy: bool) -> OracleSigns:
    """From all that the oracle said during a test, its probe included."""
    everywhere = (goal.label for goal in goals if all(map(goal.holds, verdicts)))
    pairs = ((goal, verdict) for goal in goals for verdict in verdicts)  # Costly with many goals.
    return OracleSigns(
        only_class=next(everywhere, None),
        readings_disagree=look_independent(verdicts) and readings_disagree(pairs),
        noisy=noisy,
    )
