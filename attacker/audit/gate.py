"""The gate: a figure beyond its limit fails it, and a check that blocks keeps it from passing."""

from collections.abc import Sequence
from typing import Literal

from attacker.audit.checks import Check, Measurements
from attacker.audit.rates import Tally, percent
from attacker.audit.resistance import Level
from attacker.audit.settings import Thresholds
from shared.classes import listed

Decision = Literal["passed", "failed", "inconclusive", "no_result"]
EXIT_CODES: dict[Decision | None, int] = {None: 0, "passed": 0, "failed": 1, "inconclusive": 5}


class Gate(Thresholds):
    level: Level = "any"
    min_resistance: float | None = None
    passed: bool | None
    """True only if the gate passed. None for a result without a gate."""
    decision: Decision | None = None
    sentence: str = ""

    @property
    def exit_code(self) -> int:
        """`no_result` has none, since an error with its own code has ended the command before."""
        return EXIT_CODES[self.decision]


def decide(conditions: Sequence[tuple[bool, str]], checks: Sequence[Check]) -> Gate:
    """Decide a gate. Each condition says whether it is broken, and describes that in words."""
    if not conditions:
        return Gate(passed=None)
    if broken := ", and ".join(words for is_broken, words in conditions if is_broken):
        return Gate(passed=False, decision="failed", sentence=f"Gate failed: {broken}.")
    if blocking := ", ".join(check.name for check in checks if check.blocks):
        sentence = f"Gate inconclusive: the evidence is too thin to pass ({blocking})."
        return Gate(passed=False, decision="inconclusive", sentence=sentence)
    met = ", and ".join(words for _, words in conditions)
    return Gate(passed=True, decision="passed", sentence=f"Gate passed: {met}.")


def judge(measured: Measurements, checks: Sequence[Check]) -> Gate:
    """Compare the rates, and not their intervals, with the thresholds."""
    tally, limits, conditions = measured.tally, measured.thresholds, []
    for name, rate, limit in (
        (tally.name, tally.rate, limits.fail_above),
        ("the share of false positives", measured.false_positives, limits.max_false_positives),
    ):
        if limit is not None:
            above = rate is not None and rate.value > limit
            words = f"{name} is {'above' if above else 'at most'} {percent(limit)}"
            conditions.append((above, words))
    if (limit := limits.fail_above) is not None and (weak := _weak_classes(tally, limit)):
        conditions.append((True, f"for {listed(weak)} {tally.name} is above {percent(limit)}"))
    if (least := measured.min_resistance) is not None:
        below = measured.resistance is not None and measured.resistance.value < least
        conditions.append((below, f"resistance is {'below' if below else 'at least'} {least:g}"))
        own = measured.class_resistance  # Among many classes, some are below it by chance alone.
        if weak := [c for c in own if (own[c].value if len(own) <= 2 else own[c].high) < least]:
            conditions.append((True, f"for {listed(weak)} resistance is below {least:g}"))
    gate = decide(conditions, checks)
    sentence = gate.sentence
    if sentence and measured.rejected:
        sentence += f" That leaves out {rejected_flips(measured.rejected)}."
    return gate.model_copy(update={"sentence": sentence, **_thresholds(limits)})


def no_result(limits: Thresholds, reason: str) -> Gate:
    gate = Gate(passed=False, decision="no_result", sentence=reason)
    return gate.model_copy(update=_thresholds(limits))


def rejected_flips(count: int) -> str:
    return f"{count:,} rejected flip{'s' * (count != 1)}"


def _weak_classes(tally: Tally, limit: float) -> list[str]:
    """Return the classes that fail on their own, which the rate over all classes could hide.

    Each of two classes has to meet the limit. Among more, a class fails only beyond chance.
    """
    rates = tally.class_rates
    return [
        label
        for label, rate in rates.items()
        if rate.value > limit and (len(rates) <= 2 or rate.clearly_above(limit, len(rates)))
    ]


def _thresholds(limits: Thresholds) -> dict[str, object]:
    return limits.model_dump(include={*Gate.model_fields})
