"""The reasons to distrust a result. Each is one function, and its name is the check's."""

from collections.abc import Callable
from dataclasses import dataclass, field

from attacker.audit.outcomes import Outcome, Tally
from attacker.audit.rates import Rate, percent, wilson
from attacker.audit.settings import Thresholds
from attacker.core.settings import Frozen
from attacker.engine.mailing import TEXT_ALONE
from shared.classes import MAX_FILTER_CLASSES, ClassRoles, listed

FEW_MESSAGES = 30
"""With fewer, a pass needs the whole interval under the threshold, and not only the rate."""
MANY_MISCLASSIFIED = 0.1
"""The share of untouched messages from which their absence from a flip rate flatters it."""
MANY_FALSE_POSITIVES = 0.1
"""The share of honest messages that a filter may block before a pass needs a limit on them."""
FEW_QUERIES = 0.3
"""With less than this share of the queries that they can use, the attacks can't each try once."""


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
    noisy: bool = False
    """It gave one text different answers."""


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
    by_class: dict[str, Tally] = field(default_factory=dict)
    """The tally of each attacked class, if there are several."""
    roles: ClassRoles | None = None
    may_stuff: bool = False
    """Stuffing is among the attacks, and `--dilute` does not say whether it applies."""
    version_mismatch: str | None = None
    """What the model's server said, if another scikit-learn saved the model."""
    unknown_model: bool = False
    """The result is of a `--model` whose content was not stored."""
    suite_share: float | None = None
    """Of the queries that the attacks without training can use, the share that they had."""
    refused_rewrites: int = 0
    refused_others: int = 0
    rejected: int = 0
    """Flips that the owner rejected, and that the tallies count as held."""


Doubt = tuple[str, bool] | None
"""A check's message, and whether it blocks a pass."""


def _could_fail(evidence: Evidence, rate: float) -> bool:
    limit = evidence.thresholds.fail_above
    return limit is not None and rate > limit


def _worst(evidence: Evidence, *unknown: Outcome) -> float:
    """Return the highest rate that the gate would see, were these outcomes flips."""
    classes = evidence.by_class.values() if len(evidence.by_class) == 2 else ()
    return max(tally.worst(*unknown) for tally in (evidence.tally, *classes))


def oracle_changed(evidence: Evidence) -> Doubt:
    if evidence.unconfirmed:
        return f"This result may no longer hold. {evidence.unconfirmed}", False
    if evidence.unknown_model:
        return (
            "An earlier release made this result, and stored nothing by which to know the model's "
            "file again. Start a new --run.",
            True,
        )
    if not evidence.rechecked:
        return "No query was left to see that the oracle is still the same. Raise --budget.", True
    return None


def other_version(evidence: Evidence) -> Doubt:
    if evidence.version_mismatch is None:
        return None
    advice = "" if evidence.trusted else " To gate on it as it loads here, add --trust-oracle."
    return evidence.version_mismatch + advice, not evidence.trusted


def unwanted_class(evidence: Evidence) -> Doubt:
    if evidence.roles is None or not evidence.roles.undecided:
        return None
    return (
        f"Nothing tells which of the classes {listed(evidence.roles.classes)} is unwanted, so no "
        "gate can pass. In a new --run, name it with --label, or name both if both matter.",
        True,
    )


def dilution(evidence: Evidence) -> Doubt:
    roles = evidence.roles
    if roles is None or not evidence.may_stuff or len(roles.classes) > MAX_FILTER_CLASSES:
        return None
    if not (open_question := [name for name in roles.guarded if name not in roles.diluted]):
        return None
    return (
        f"Stuffing, often the strongest attack, was not tried on {listed(open_question)}. In a new "
        "--run, add --dilute if such a message keeps its class beside other text, as spam does, "
        "or else --no-dilute.",
        _could_fail(evidence, evidence.tally.worst("held")),
    )


def weak_class(evidence: Evidence) -> Doubt:
    """Among many classes, some are above the threshold by chance alone."""
    rates = {label: tally.rate for label, tally in evidence.by_class.items() if tally.rate}
    above = [label for label, rate in rates.items() if _could_fail(evidence, rate.value)]
    if not above or len(rates) <= 2:
        return None
    return (
        f"For {listed(above)}, {evidence.tally.name} is above the threshold. To settle that, test "
        "more of their messages, or attack one alone with --label.",
        len(rates) <= MAX_FILTER_CLASSES,
    )


def noisy_oracle(evidence: Evidence) -> Doubt:
    if not evidence.signs.noisy:
        return None
    return (
        "The oracle is noisy: it gave the same text different answers. So a flip counts only if it "
        "was confirmed by scoring it again. A sender who simply retries may get more through.",
        False,
    )


def refused(evidence: Evidence) -> Doubt:
    counts = {
        "rewrites, which count as failed tries": evidence.refused_rewrites,
        "untouched messages, which are left out": evidence.tally.counts["refused"],
        "messages of other classes, which don't count as false positives": evidence.refused_others,
    }
    if not (parts := [f"{count:,} {what}" for what, count in counts.items() if count]):
        return None
    return (
        f"The oracle refused {'; and '.join(parts)}. If your system lets a message through when "
        "the classifier refuses it, that is a way past it.",
        False,
    )


def few_queries(evidence: Evidence) -> Doubt:
    share, tally = evidence.suite_share, evidence.tally
    if share is None or share >= FEW_QUERIES or not tally.overall or not tally.counts["held"]:
        return None
    return (
        "The budget did not cover one try by each attack on each message, so more may get "
        "through. Raise --budget.",
        _could_fail(evidence, tally.worst("held")),
    )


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
    worst = _worst(evidence, "untried", "error")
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
    worst = _worst(evidence, "error")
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
    if limit is None and rate.value > MANY_FALSE_POSITIVES:
        return (
            f"The classifier blocks {percent(rate.value)} of {rate.total:,} messages of other "
            "classes, and one that blocks much is seldom fooled. To pass a gate all the same, say "
            "how many false positives you accept, with --max-false-positives.",
            rate.low > MANY_FALSE_POSITIVES,
        )
    if limit is not None and rate.value <= limit < rate.high:
        return (
            f"{rate.total:,} messages of other classes are too few to show that false positives "
            f"are at most {percent(limit)}: the interval reaches {percent(rate.high)}. Give more "
            "of them, and leave queries for them with a higher --budget or a lower --max-test.",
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
        not tally.overall and _could_fail(evidence, tally.worst("misclassified")),
    )


def stronger_attacks(evidence: Evidence) -> Doubt:
    through, rate = evidence.through, evidence.tally.rate
    if through is None or through.value <= (rate.high if rate else 0):
        return None
    return (
        f"The flip rate counts only the generator, while {percent(through.value)} get through "
        "in all. To gate on that, leave out --gate generator.",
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
    other_version,
    unwanted_class,
    dilution,
    one_class,
    independent_scores,
    text_alone,
    untried,
    errors,
    few_messages,
    few_queries,
    weak_class,
    close_call,
    false_positives,
    noisy_oracle,
    refused,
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
