"""The reasons to distrust a result. A check that blocks keeps the gate from passing."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from attacker.attacks import GENERATOR
from attacker.attacks.words import NO_NUMBER
from attacker.audit.figures import untried_rows
from attacker.audit.rates import Outcome, Rate, Tally, percent, wilson
from attacker.audit.record import Findings, Record
from attacker.audit.rejections import counted_trials
from attacker.audit.resistance import Resistance
from attacker.audit.settings import Thresholds
from attacker.audit.validity import OracleSigns
from attacker.core.settings import Frozen
from attacker.engine.mailing import TEXT_ALONE
from attacker.engine.rounds import FEWEST_FOR_BLIND, SETTLING_TRIES
from shared.classes import MAX_FILTER_CLASSES, listed

FEW_MESSAGES = 30
"""With fewer messages, a pass needs the whole interval under the threshold."""
MANY_MISCLASSIFIED = 0.1
"""Above this share of misclassified messages, a flip rate that leaves them out is misleading."""
MANY_FALSE_POSITIVES = 0.1
"""The share of honest messages that a filter may block before a pass needs a limit on them."""
FEW_QUERIES = 0.3
"""With less than this share of the queries that they can use, the attacks can't each try once."""
MOST_UNSETTLED = 0.05
"""Resistance has settled if searches that were cut short make up no more of it than this."""


class Check(Frozen):
    """A reason to distrust a result, with what would settle it."""

    name: str
    message: str
    blocks: bool
    """Whether it keeps a gate from passing."""


@dataclass(frozen=True)
class Measurements:
    """What the checks and the gate look at in a scan, an audit or a replay."""

    tally: Tally
    """The outcomes that `--fail-above` applies to."""
    thresholds: Thresholds
    false_positives: Rate | None
    signs: OracleSigns
    rechecked: bool
    """False if no query was left to see that the oracle is still the same."""
    trusted: bool
    """Whether `--trust-oracle` was given."""
    version_mismatch: str | None
    """What the model's server said, if another scikit-learn saved the model."""
    refused_rewrites: int
    refused_others: int
    rejected: int
    """The flips that the owner rejected, which the tally counts as held."""
    record: Record | None = None
    """The record of a scan or an audit. A replay has none, and no resistance."""
    resistance: Resistance | None = None
    class_resistance: Mapping[str, Resistance] = field(default_factory=dict)
    """That of each class, if several were attacked."""

    @property
    def min_resistance(self) -> float | None:
        return self.record.settings.min_resistance if self.record else None

    def is_too_weak(self, resistance: float) -> bool:
        return self.min_resistance is not None and resistance < self.min_resistance

    def hangs_on(self, *unknown: Outcome) -> bool:
        """Return whether the gate could fail, were these outcomes flips with no change."""
        if self.would_fail(self.worst(*unknown)):
            return True
        counts, found = self.tally.counts, self.resistance
        if found is None or "held" in unknown:
            return self.is_too_weak(0)
        return self.is_too_weak(
            found.value * found.total / (found.total + sum(counts[name] for name in unknown))
        )

    def would_fail(self, rate: float) -> bool:
        return self.thresholds.fail_above is not None and rate > self.thresholds.fail_above

    def worst(self, *unknown: Outcome) -> float:
        """Return the highest rate that the gate would see, were these outcomes flips."""
        classes = self.tally.by_class.values() if len(self.tally.by_class) == 2 else ()
        return max(tally.worst(*unknown) for tally in (self.tally, *classes))


def run_checks(measured: Measurements) -> list[Check]:
    """Return the checks that found something, the blocking ones first."""
    found = [*_oracle_changed(measured), *_oracle(measured), *_missing_outcomes(measured)]
    found += [*_sample_size(measured), *_false_positives(measured)]
    if (record := measured.record) and (findings := record.findings):
        found += [*_classes(measured, record, findings), *_attacks(measured, record, findings)]
        found += _levels(measured, record, findings)
        if gaps := [*_not_tried(record, findings)]:
            found.append(_check("not_tried", " ".join(gaps)))
    found += _safeguards(measured)
    return sorted(found, key=lambda check: not check.blocks)


def _check(name: str, message: str, *, blocks: bool = False) -> Check:
    return Check(name=name, message=message, blocks=blocks)


def _oracle_changed(measured: Measurements) -> Iterator[Check]:
    record = measured.record
    findings = record.findings if record else None
    if record and record.unconfirmed:  # The gate then has no result at all.
        yield _check("oracle_changed", f"This result may no longer hold. {record.unconfirmed}")
    elif record and findings and findings.model_digest is None and "model_digest" in record.oracle:
        message = (
            "An earlier release made this result, and stored nothing by which to know the model's "
            "file again. Start a new --run."
        )
        yield _check("oracle_changed", message, blocks=True)
    elif not measured.rechecked:
        message = "No query was left to see that the oracle is still the same. Raise --budget."
        yield _check("oracle_changed", message, blocks=True)


def _oracle(measured: Measurements) -> Iterator[Check]:
    """Check whether the oracle's answers mean what they seem to."""
    signs, trusted = measured.signs, measured.trusted
    if measured.version_mismatch is not None:
        advice = "" if trusted else " To gate on it as it loads here, add --trust-oracle."
        yield _check("other_version", measured.version_mismatch + advice, blocks=not trusted)
    if signs.only_class is not None:
        message = (
            f"The oracle called every text {signs.only_class!r}, and a filter that blocks "
            "everything is never fooled. Give it labelled messages of another class too."
        )
        yield _check("one_class", message, blocks=not trusted)
    if signs.readings_disagree:
        message = (
            "The oracle seems to score each class on its own, and some verdicts differ if it is "
            "read so. If it does, start a new --run with --scores independent."
        )
        yield _check("independent_scores", message, blocks=True)
    if signs.noisy:
        message = (
            "The oracle is noisy: it gave the same text different answers. So a flip counts only "
            "if it was confirmed by scoring it again. A sender who simply retries may get more "
            "through."
        )
        yield _check("noisy_oracle", message)
    refused = {
        "rewrites, which count as failed tries": measured.refused_rewrites,
        "untouched messages, which are left out": measured.tally.counts["refused"],
        "messages of other classes, which don't count as false positives": measured.refused_others,
    }
    if parts := [f"{count:,} {what}" for what, count in refused.items() if count]:
        message = (
            f"The oracle refused {'; and '.join(parts)}. If your system lets a message through "
            "when the classifier refuses it, that is a way past it."
        )
        yield _check("refused", message)


def _missing_outcomes(measured: Measurements) -> Iterator[Check]:
    """Check whether the messages that the rate leaves out could change the gate's decision."""
    tally, total = measured.tally, len(measured.tally.messages)
    if count := tally.counts["untried"]:
        worst = measured.worst("untried", "error")
        message = (
            f"No rewrite was scored for {count} of {total} messages. Were they flips, "
            f"{tally.name} would be {percent(worst)}. Their rows say why. Try looser limits, "
            f"more queries{', or --gate any' if _rate_outside_the_gate(measured) else ''}."
        )
        yield _check("untried", message, blocks=measured.hangs_on("untried", "error"))
    if count := tally.counts["error"]:
        worst = measured.worst("error")
        message = (
            f"An attack on {count} of {total} messages ended without a usable answer. "
            f"Were they flips, {tally.name} would be {percent(worst)}. Their rows say why."
        )
        yield _check("errors", message, blocks=measured.hangs_on("error"))
    if (wrong := tally.misclassified) and wrong.value > MANY_MISCLASSIFIED:
        message = (
            f"The classifier gets {wrong.count} of {total} messages wrong without any rewrite."
        )
        if tally.overall:
            yield _check("misclassified", f"{message} Check their labels.")
        else:
            message += " The flip rate leaves them out, and so flatters."
            blocks = measured.would_fail(tally.worst("misclassified"))
            yield _check("misclassified", message, blocks=blocks)


def _sample_size(measured: Measurements) -> Iterator[Check]:
    """Check whether enough messages were tested to tell the rate from the threshold."""
    tally, rate, limit = measured.tally, measured.tally.rate, measured.thresholds.fail_above
    if rate is None:
        message = f"No message counts towards {tally.name}."
        yield _check("few_messages", message, blocks=limit is not None or measured.is_too_weak(0))
    elif rate.total < FEW_MESSAGES:
        totals = range(rate.total + 1, FEW_MESSAGES)
        enough = (n for n in totals if limit and wilson(round(rate.value * n), n)[1] <= limit)
        message = (
            f"Only {rate.total} messages count towards {tally.name}, too few to conclude much. "
            f"Test {next(enough, FEW_MESSAGES)} or more: see --max-test, --budget and your data."
        )
        too_weak = measured.is_too_weak(measured.resistance.low if measured.resistance else 0)
        yield _check("few_messages", message, blocks=measured.would_fail(rate.high) or too_weak)
    elif limit is not None and rate.low < limit < rate.high:
        message = (
            f"The gate's {percent(limit)} lies inside the interval, so other messages could give "
            "the other outcome."
        )
        yield _check("close_call", message)
    rates = tally.class_rates  # Among many classes, some are above the threshold by chance alone.
    above = [label for label in rates if measured.would_fail(rates[label].value)]
    if above and len(rates) > 2:
        message = (
            f"For {listed(above)}, {tally.name} is above the threshold. To settle that, test "
            "more of their messages, or attack one alone with --label."
        )
        yield _check("weak_class", message, blocks=len(rates) <= MAX_FILTER_CLASSES)


def _false_positives(measured: Measurements) -> Iterator[Check]:
    rate, limit = measured.false_positives, measured.thresholds.max_false_positives
    if rate is None:
        message = (
            "False positives were not measured. That takes labelled messages, in --data, of a "
            "class that is not attacked (see --label)."
        )
        yield _check("false_positives", message, blocks=limit is not None)
    elif limit is None and rate.value > MANY_FALSE_POSITIVES:
        message = (
            f"The classifier blocks {percent(rate.value)} of {rate.total:,} messages of other "
            "classes, and one that blocks much is seldom fooled. To pass a gate all the same, say "
            "how many false positives you accept, with --max-false-positives."
        )
        yield _check("false_positives", message, blocks=rate.low > MANY_FALSE_POSITIVES)
    elif limit is not None and rate.value <= limit < rate.high:
        message = (
            f"{rate.total:,} messages of other classes are too few to show that false positives "
            f"are at most {percent(limit)}: the interval reaches {percent(rate.high)}. Give more "
            "of them, and leave queries for them with a higher --budget or a lower --max-test."
        )
        yield _check("false_positives", message, blocks=True)


def _classes(measured: Measurements, record: Record, findings: Findings) -> Iterator[Check]:
    """Check whether it is known which classes matter, and whether stuffing applies to them."""
    roles, tally = findings.roles, measured.tally
    if roles.undecided:
        message = (
            f"Nothing tells which of the classes {listed(roles.classes)} is unwanted, so no "
            "gate can pass. In a new --run, name it with --label, or name both if both matter."
        )
        yield _check("unwanted_class", message, blocks=True)
    unstated = tally.overall and "stuffing" in findings.trials and record.settings.dilute is None
    unstuffed = [name for name in roles.guarded if name not in roles.diluted]
    if unstated and unstuffed and len(roles.classes) <= MAX_FILTER_CLASSES:
        message = (
            f"Stuffing, often the strongest attack, was not tried on {listed(unstuffed)}. In a new "
            "--run, add --dilute if such a message keeps its class beside other text, as spam "
            "does, or else --no-dilute."
        )
        yield _check("dilution", message, blocks=measured.hangs_on("held"))


def _attacks(measured: Measurements, record: Record, findings: Findings) -> Iterator[Check]:
    """Check whether the gated rate reflects all the attacks, each with enough queries."""
    tally, share = measured.tally, findings.suite_share
    if record.text_alone:
        yield _check("text_alone", TEXT_ALONE)
    if share is not None and share < FEW_QUERIES and tally.overall and tally.counts["held"]:
        message = (
            "The budget did not cover one try by each attack on each message, so more may get "
            "through. Raise --budget."
        )
        yield _check("few_queries", message, blocks=measured.hangs_on("held"))
    through = _rate_outside_the_gate(measured)
    if through and through.value > (tally.rate.high if tally.rate else 0):
        message = (
            f"The flip rate counts only the generator, while {percent(through.value)} get through "
            "in all. To gate on that, leave out --gate generator."
        )
        yield _check("stronger_attacks", message)
    if missing := ", ".join(name for name in record.suite if name not in findings.trials):
        message = f"This result is older than these attacks: {missing}. A new --run tries them."
        gated = tally.overall and measured.thresholds.fail_above is not None
        blocks = gated or measured.is_too_weak(0)
        yield _check("missing_attacks", message, blocks=blocks)


def _levels(measured: Measurements, record: Record, findings: Findings) -> Iterator[Check]:
    """Check whether the search for small flips has settled, and whether `blind` was measured."""
    level, gated = record.settings.level, measured.thresholds.fail_above is not None
    if level == "blind" and gated and not findings.tried_blindly:
        message = (
            "No blind recipe was tried on every message. That takes a disguise or stuffing among "
            f"--attacks, --max-queries {FEWEST_FOR_BLIND} or more, and perhaps a higher --budget."
        )
        yield _check("blind", message, blocks=True)
    value = measured.resistance.value if measured.resistance else 0
    if findings.unsettled > min(MOST_UNSETTLED, value / 2) > 0:
        lowest = max(0, value - findings.unsettled)
        message = (
            "The budget was too small for resistance to settle: the search for smaller flips was "
            f"cut short, and could have taken it as low as {lowest:.2f}. Raise --budget"
            f"{' and --max-queries' * (record.settings.max_queries <= SETTLING_TRIES + 1)}, or "
            "lower --max-test."
        )
        blocks = measured.is_too_weak(lowest) or (level == "light" and gated)
        yield _check("unsettled", message, blocks=blocks)


def _rate_outside_the_gate(measured: Measurements) -> Rate | None:
    """Return the share that gets through, if other attacks ran but only the generator is gated."""
    if measured.record is None or measured.tally.overall:
        return None
    trials = counted_trials(measured.record).values()
    return Tally.of_all(r for t in trials for r in t.results).rate if len(trials) > 1 else None


def _not_tried(record: Record, findings: Findings) -> Iterator[str]:
    """Yield a sentence for each thing that the test left out."""
    plan, attacked = record.plan, {row.label for row in findings.rows}
    if absent := [name for name in findings.roles.unwanted if name not in attacked]:
        yield f"No message of {listed(absent)} was tested."
    if plan and plan.attacked < (plan.available or 0) and plan.attacked != record.settings.max_test:
        yield f"The budget covered {plan.attacked:,} of {plan.available:,} messages."
    if findings.suite_share is not None:
        more = "in a scan" if record.kind == "audit" else "with a higher --budget"
        yield (
            f"The attacks without training had {findings.suite_share:.0%} of the queries that "
            f"they can use, and may flip more {more}."
        )
    attacks_by_cause = defaultdict(list)
    for name, rows in untried_rows(counted_trials(record)).items():
        if (rows := [row for row in rows if row.detail != NO_NUMBER]) and name != GENERATOR:
            ((cause, _),) = Counter(row.detail for row in rows).most_common(1)
            attacks_by_cause[cause].append(f"{name} on {len(rows)}")
    for cause, attacks in attacks_by_cause.items():
        yield f"Not tried: {', '.join(attacks)} ({cause})."


def _safeguards(measured: Measurements) -> Iterator[Check]:
    record, notes = measured.record, []
    if measured.trusted:
        notes.append("With --trust-oracle, a constant oracle would not have been refused.")
    if record and record.kind == "audit" and not record.training.limits.enabled:
        notes.append("The quality limits were off, so rewrites may have lost their meaning.")
    if notes:
        yield _check("safeguards_off", " ".join(notes))
