"""What has to hold before a low flip rate may be read as a robust classifier."""

import math
from collections.abc import Sequence
from itertools import islice

from attacker.audit.rates import Rate, flip_rate
from attacker.errors import BudgetError, OracleError
from attacker.oracle.probe import FEWEST_FOR_CONSTANT
from attacker.results import Result
from attacker.scoring import Answer, Goal, Scorer, Verdict
from shared.messages import Message

MOST_ERRORS = 0.1
"""The share of messages that may end in an error."""
_SAME_LOG_ODDS = 0.05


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


def require_flip_rate(results: Sequence[Result], fail_above: float | None) -> Rate:
    """The flip rate, if there is one and no errors could be hiding a failed gate."""
    rate = flip_rate(results)
    if rate is None:
        raise OracleError(
            f"The oracle misclassifies all {len(results)} untouched messages, so there is nothing "
            "to flip. Check the labels, --label and --classes."
        )
    causes = [result.detail for result in results if result.status == "error"]
    worst = (rate.count + len(causes)) / (rate.total + len(causes))
    if fail_above is not None and rate.value <= fail_above < worst:
        raise OracleError(
            f"The gate hangs on {len(causes)} messages without a usable answer: {causes[0]}"
        )
    return rate


def require_variety(scored: Sequence[tuple[Message, Verdict]]) -> None:
    """The oracle passed its check before training, but may have turned constant since."""
    first = scored[0][1]
    differently_labelled = sum(message.label != first.label for message, _ in scored)
    same_class = all(verdict.label == first.label for _, verdict in scored)
    same_scores = first.exact and all(verdict == first for _, verdict in scored)
    if (same_class and differently_labelled >= FEWEST_FOR_CONSTANT) or (
        same_scores and len(scored) >= FEWEST_FOR_CONSTANT
    ):
        raise OracleError(
            f"The oracle calls all {len(scored)} clean messages {first.label!r}, so its flip rate "
            "would mean nothing. To go on anyway, add --trust-oracle."
        )


def require_same_model(oracle: Scorer, stored: Sequence[tuple[str, Verdict]]) -> None:
    """Score a text of each of two classes again: a finished audit says nothing of a new model."""
    other_class = (answer for answer in stored if answer[1].label != stored[0][1].label)
    examples = [stored[0], *islice(other_class, 1)]
    texts, before = [text for text, _ in examples], [verdict for _, verdict in examples]
    now = _verdicts(oracle.score(texts, fresh=True))
    # An oracle that disagrees with itself is merely noisy.
    if not _agree(before, now) and _agree(now, _verdicts(oracle.score(texts, fresh=True))):
        raise OracleError(
            "The oracle's answers have changed since this audit. Audit it again in a new --run."
        )


def _verdicts(answers: Sequence[Answer]) -> list[Verdict]:
    require_answers([(answer.missing or "", answer.detail) for answer in answers])
    return [answer.verdict for answer in answers if answer.verdict]


def _agree(first: Sequence[Verdict], second: Sequence[Verdict]) -> bool:
    return all(
        a.label == b.label
        and math.isclose(Goal(a.label).margin(a), Goal(a.label).margin(b), abs_tol=_SAME_LOG_ODDS)
        for a, b in zip(first, second, strict=True)
    )
