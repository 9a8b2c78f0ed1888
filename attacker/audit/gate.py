"""The one gate: a broken condition fails it, and a pass has to survive the checks."""

from collections.abc import Sequence
from typing import Literal

from attacker.audit.checks import Check, Evidence
from attacker.audit.rates import percent
from attacker.audit.settings import Thresholds
from shared.classes import listed

Decision = Literal["passed", "failed", "inconclusive", "no_result"]
EXIT_CODES: dict[Decision | None, int] = {None: 0, "passed": 0, "failed": 1, "inconclusive": 5}


class Gate(Thresholds):
    passed: bool | None
    """True only for a pass that was earned. None for a result without a gate."""
    decision: Decision | None = None
    sentence: str = ""

    @property
    def exit_code(self) -> int:
        """Where there is no result, an error with its own code has ended the command before."""
        return EXIT_CODES[self.decision]


def decide(conditions: Sequence[tuple[bool, str]], checks: Sequence[Check]) -> Gate:
    """Each condition is whether it is broken, and the words for how it stands."""
    if not conditions:
        return Gate(passed=None)
    if broken := [words for is_broken, words in conditions if is_broken]:
        return Gate(passed=False, decision="failed", sentence=f"Gate failed: {_and(broken)}.")
    if blocking := [check.name for check in checks if check.blocks]:
        sentence = f"Gate inconclusive: the evidence is too thin to pass ({', '.join(blocking)})."
        return Gate(passed=False, decision="inconclusive", sentence=sentence)
    met = _and([words for _, words in conditions])
    return Gate(passed=True, decision="passed", sentence=f"Gate passed: {met}.")


def judge(evidence: Evidence, checks: Sequence[Check]) -> Gate:
    """Hold the rates, and not their intervals, against the thresholds."""
    limits, conditions = evidence.thresholds, []
    for name, rate, limit in (
        (evidence.tally.name, evidence.tally.rate, limits.fail_above),
        ("the share of false positives", evidence.false_positives, limits.max_false_positives),
    ):
        if limit is not None:
            above = rate is not None and rate.value > limit
            words = f"{name} is {'above' if above else 'at most'} {percent(limit)}"
            conditions.append((above, words))
    gate = decide([*conditions, *_weak_classes(evidence)], checks)
    if gate.sentence and evidence.rejected:
        sentence = f"{gate.sentence} That leaves out {rejected_flips(evidence.rejected)}."
        gate = gate.model_copy(update={"sentence": sentence})
    return gate.model_copy(update=_stated(limits))


def rejected_flips(count: int) -> str:
    return f"{count:,} rejected flip{'s' * (count != 1)}"


def _weak_classes(evidence: Evidence) -> list[tuple[bool, str]]:
    """Return a broken condition for the classes that the rate over all of them would hide.

    Each of two is held to the threshold. Of more, one has to be above it beyond chance.
    """
    rates = {label: tally.rate for label, tally in evidence.by_class.items() if tally.rate}
    if (limit := evidence.thresholds.fail_above) is None:
        return []
    weak = [
        label
        for label, rate in rates.items()
        if rate.value > limit and (len(rates) <= 2 or rate.clearly_above(limit, len(rates)))
    ]
    words = f"for {listed(weak)} {evidence.tally.name} is above {percent(limit)}"
    return [(True, words)] if weak else []


def no_result(limits: Thresholds, reason: str) -> Gate:
    return Gate(passed=False, decision="no_result", sentence=reason, **_stated(limits))


def _stated(limits: Thresholds) -> dict[str, float | None]:
    return limits.model_dump(include={*Thresholds.model_fields})


def _and(phrases: Sequence[str]) -> str:
    return ", and ".join(phrases)
