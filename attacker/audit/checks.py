"""The reasons to distrust a result. Each is one function, and its name is the check's."""

from collections.abc import Callable
from dataclasses import dataclass, field

from attacker.audit.outcomes import Tally
from attacker.audit.rates import Rate, percent, wilson
from attacker.audit.settings import Thresholds
from attacker.core.settings import Frozen
from attacker.engine.mailing import TEXT_ALONE

FEW_MESSAGES = 30
"""With fewer, a pass needs the whole interval under the threshold, and not only the rate."""
MANY_MISCLASSIFIED = 0.1
"""The share of untouched messages from which their absence from a flip rate flatters it."""


class Check(Frozen):
    """A reason to distrust a result, with what would settle it."""

    name: str
    message: str
    blocks: bool
    """Whether it keeps a gate from passing."""


class OracleSigns(Frozen):
    """What the oracle's answers, taken together, say about the oracle itself."""

    only_class: str | None = None
    """The attacked class, if the oracle put every text in it, the probe's own included."""
    readings_disagree: bool = False
    """Its scores look independent, and reading them so would change a verdict."""


@dataclass(frozen=True)
class Evidence:
    """All that the checks and the gate look at. An audit, a scan and a replay each give one."""

    tally: Tally
    thresholds: Thresholds
    false_positives: Rate | None
    signs: OracleSigns
    rechecked: bool
    """False if no query was left to see that the oracle is still the same."""
    trusted: bool
    """`--trust-oracle` was given."""
    unconfirmed: str | None = None
    """Why the latest re-check of a finished result failed."""
    through: Rate | None = None
    """All that gets through, where the tally counts only the generator."""
    gaps: list[str] = field(default_factory=list)
    """A sentence for each thing that was not tried."""
    missing: list[str] = field(default_factory=list)
    """Attacks that would be run today, and that a stored result lacks."""
    limits_off: bool = False
    text_alone: bool = False


Doubt = tuple[str, bool] | None
"""A check's message, and whether it blocks a pass."""


def _could_fail(evidence: Evidence, rate: float) -> bool:
    limit = evidence.thresholds.fail_above
    return limit is not None and rate > limit


def oracle_changed(evidence: Evidence) -> Doubt:
    if evidence.unconfirmed:
        return f"This result may no longer hold. {evidence.unconfirmed}", False
    if not evidence.rechecked:
        return "No query was left to see that the oracle is still the same. Raise --budget.", True
    return None


def one_class(evidence: Evidence) -> Doubt:
    if (label := evidence.signs.only_class) is None:
        return None
    return (
        f"The oracle called every text {label!r}, and a filter that blocks everything is never "
        "fooled. Give it labelled messages of another class too.",
        not evidence.trusted,
    )


def independent_scores(evidence: Evidence) -> Doubt:
    if not evidence.signs.readings_disagree:
        return None
    return (
        "The oracle seems to score each class on its own, and some verdicts differ if it is read "
        "so. If it does, start a new --run with --scores independent.",
        True,
    )


def untried(evidence: Evidence) -> Doubt:
    tally = evidence.tally
    if not (count := tally.counts["untried"]):
        return None
    worst = tally.worst("untried", "error")
    return (
        f"No rewrite was scored for {count} of {tally.counts.total()} messages. Were they flips, "
        f"{tally.name} would be {percent(worst)}. Their rows say why. Try looser "
        f"limits, more queries{', or --gate any' if evidence.through else ''}.",
        _could_fail(evidence, worst),
    )


def errors(evidence: Evidence) -> Doubt:
    tally = evidence.tally
    if not (count := tally.counts["error"]):
        return None
    worst = tally.worst("error")
    return (
        f"An attack on {count} of {tally.counts.total()} messages ended without a usable answer. "
        f"Were they flips, {tally.name} would be {percent(worst)}. Their rows say why.",
        _could_fail(evidence, worst),
    )


def few_messages(evidence: Evidence) -> Doubt:
    rate, limit = evidence.tally.rate, evidence.thresholds.fail_above
    if rate is None:
        return f"No message counts towards {evidence.tally.name}.", limit is not None
    if rate.total >= FEW_MESSAGES:
        return None
    return (
        f"Only {rate.total} messages count towards {evidence.tally.name}, too few to conclude "
        f"much. Test {_enough(rate, limit)} or more: see --max-test, --budget and your data.",
        _could_fail(evidence, rate.high),
    )


def close_call(evidence: Evidence) -> Doubt:
    rate, limit = evidence.tally.rate, evidence.thresholds.fail_above
    if rate and limit is not None and rate.total >= FEW_MESSAGES and rate.low < limit < rate.high:
        return (
            f"The gate's {percent(limit)} lies inside the interval, so other messages could give "
            "the other outcome.",
            False,
        )
    return None


def false_positives(evidence: Evidence) -> Doubt:
    rate, limit = evidence.false_positives, evidence.thresholds.max_false_positives
    if rate is None:
        return (
            "False positives were not measured. That takes labelled messages, in --data, of a "
            "class that is not attacked (see --label).",
            limit is not None,
        )
    if limit is not None and rate.total < FEW_MESSAGES and rate.high > limit:
        return (
            f"Only {rate.total} messages of other classes were tested for false positives. Test "
            f"{_enough(rate, limit)} or more.",
            True,
        )
    return None


def misclassified(evidence: Evidence) -> Doubt:
    share, tally = evidence.tally.misclassified, evidence.tally
    if share is None or share.value <= MANY_MISCLASSIFIED:
        return None
    return (
        f"The classifier gets {share.count} of {share.total} messages wrong without any rewrite. "
        + (
            "Check their labels."
            if tally.overall
            else "The flip rate leaves them out, and so flatters."
        ),
        False,
    )


def stronger_attacks(evidence: Evidence) -> Doubt:
    through, rate = evidence.through, evidence.tally.rate
    if through is None or through.value <= (rate.high if rate else 0):
        return None
    return (
        f"The flip rate counts only the generator, while {percent(through.value)} get through "
        "in all. To gate on that, add --gate any.",
        False,
    )


def missing_attacks(evidence: Evidence) -> Doubt:
    if not evidence.missing:
        return None
    return (
        f"This result is older than these attacks: {', '.join(evidence.missing)}. A new --run "
        "tries them.",
        evidence.tally.overall and evidence.thresholds.fail_above is not None,
    )


def not_tried(evidence: Evidence) -> Doubt:
    return (" ".join(evidence.gaps), False) if evidence.gaps else None


def text_alone(evidence: Evidence) -> Doubt:
    return (TEXT_ALONE, False) if evidence.text_alone else None


def safeguards_off(evidence: Evidence) -> Doubt:
    notes = [
        *["With --trust-oracle, a constant oracle would not have been refused."] * evidence.trusted,
        *["The quality limits were off, so rewrites may have lost their meaning."]
        * evidence.limits_off,
    ]
    return (" ".join(notes), False) if notes else None


CHECKS: tuple[Callable[[Evidence], Doubt], ...] = (
    oracle_changed,
    one_class,
    independent_scores,
    text_alone,
    untried,
    errors,
    few_messages,
    close_call,
    false_positives,
    misclassified,
    stronger_attacks,
    missing_attacks,
    not_tried,
    safeguards_off,
)


def run_checks(evidence: Evidence) -> list[Check]:
    """Those that found something, the blocking ones first."""
    found = [
        Check(name=check.__name__, message=doubt[0], blocks=doubt[1])
        for check in CHECKS
        if (doubt := check(evidence))
    ]
    return sorted(found, key=lambda check: not check.blocks)


def _enough(rate: Rate, limit: float | None) -> int:
    """The fewest messages with which the same share would do."""
    totals = range(rate.total + 1, FEW_MESSAGES)
    settling = (n for n in totals if limit and wilson(round(rate.value * n), n)[1] <= limit)
    return next(settling, FEW_MESSAGES)
