"""The figures of an audit or a scan, which are `report.json`, and its answer in a sentence."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from attacker.attacks import ATTACKS, GENERATOR
from attacker.audit.advice import Advice, advise
from attacker.audit.checks import Check, Measurements, run_checks
from attacker.audit.figures import (
    ClassFigures,
    Confusion,
    MethodFigures,
    confusions,
    measure_attacks,
    measure_classes,
)
from attacker.audit.gate import Gate, judge, no_result, rejected_flips
from attacker.audit.rates import Rate, Tally, percent, rate_of
from attacker.audit.record import Findings, Record, Trial
from attacker.audit.rejections import counted_trials, rejected_in
from attacker.audit.resistance import (
    Level,
    Resistance,
    least_changes,
    measure_levels,
    resistance_of,
    share_through,
    tally_at,
)
from attacker.audit.settings import Kind
from attacker.audit.words import InfluentialWords, Swap, swaps_without
from attacker.core.settings import Frozen
from shared.classes import ClassRoles

Status = Literal["complete", "inconclusive", "unfinished", "oracle_unusable", "budget_exhausted"]


class Summary(Frozen):
    """The result of a scan or an audit.

    Only `complete` and `inconclusive` come with rates, so that half a test can't read as robust.
    """

    version: Literal[1] = 1
    kind: Kind = "audit"
    status: Status
    sentence: str
    gate: Gate
    checks: list[Check] = Field(default_factory=list)
    """The reasons to distrust this result."""
    warnings: list[str] = Field(default_factory=list)
    """The checks' messages."""
    roles: ClassRoles | None = None
    """The oracle's classes, and those of them that were taken for unwanted."""
    rejected: int = 0
    """Flips that the owner rejected. No rate here counts them."""
    quotes_honest: bool = False
    """Whether `report.html` and the rows may quote messages that are not of an unwanted class."""
    resistance: Resistance | None = None
    """The mean share of a message that has to change for it to get through."""
    levels: dict[Level, Rate | None] = Field(default_factory=dict)
    """What gets through for each kind of sender, of the same messages as `gets_through`."""
    by_change: list[tuple[float, float]] = Field(default_factory=list)
    """The share that gets through with at most each change, by whichever attack needs least."""
    gets_through: Rate | None = None
    """Messages of the attacked classes that are misclassified, or that some attack flips."""
    flip_rate: Rate | None = None
    """The generator's flip rate on the held-out messages."""
    misclassified: Rate | None = None
    """Messages of the attacked classes that the oracle gets wrong untouched."""
    clean_accuracy: Rate | None = None
    accuracy_by_class: dict[str, Rate | None] = Field(default_factory=dict)
    false_positives: Rate | None = None
    """Clean messages of the other classes that the oracle put in an attacked class."""
    advice: Advice | None = None
    queries: int
    budget: int
    queries_by_purpose: dict[str, int]
    methods: dict[str, MethodFigures] = Field(default_factory=dict)
    classes: dict[str, ClassFigures] = Field(default_factory=dict)
    confusions: list[Confusion] = Field(default_factory=list)
    leanings: list[InfluentialWords] = Field(default_factory=list)
    swaps: list[Swap] = Field(default_factory=list)
    training_curves: dict[str, list[tuple[float, float]]]
    settings: dict[str, Any]
    versions: dict[str, str]
    date: str
    command: str | None


def summarize(record: Record) -> Summary:
    used = record.tested_settings
    if record.kind == "scan":
        used = {name: used[name] for name in ("seed", "label", "target_label")}
        used["limits"] = {"protect": [*record.training.limits.protect]}
    about: dict[str, Any] = {
        "queries": sum(record.spent.values()),
        "budget": record.settings.budget,
        "queries_by_purpose": record.spent,
        "training_curves": record.curves,
        "settings": {
            "audit": record.settings.model_dump(mode="json"),
            "training": used,
            "oracle": record.oracle,
        },
        **record.model_dump(include={"kind", "versions", "date", "command"}),
    }
    if record.stop:
        sentence = f"This {record.kind} has no result. {record.stop.reason}"
        gate = no_result(record.settings, sentence)
        about["quotes_honest"] = record.stop.status == "oracle_unusable"  # It may echo any text.
        return Summary(status=record.stop.status, sentence=sentence, gate=gate, **about)
    assert record.findings is not None
    return Summary(**_results(record, record.findings), **about)


def _results(record: Record, findings: Findings) -> dict[str, Any]:
    trials = counted_trials(record)
    rows = [row for trial in trials.values() for row in trial.results]
    methods, classes = (
        measure_attacks(trials, findings.surveyed),
        measure_classes(findings.clean, rows),
    )
    overall = Tally.of_all(rows)
    generator = Tally.of_flips(trials[GENERATOR].results) if GENERATOR in trials else None
    alone = generator if record.settings.gate == "generator" else None
    gated, changes = alone or tally_at(record.settings.level, rows), [*least_changes(rows).values()]
    roles, rejected = findings.roles, sum(figures.rejected for figures in methods.values())
    resistance = resistance_of(changes)
    measured = Measurements(
        tally=gated,
        thresholds=record.settings,
        false_positives=rate_of(findings.false_alarms.values()),
        signs=findings.signs,
        rechecked=findings.rechecked,
        trusted=bool(record.oracle.get("trust_oracle")),
        version_mismatch=findings.version_mismatch,
        refused_rewrites=sum(row.refused for row in rows if not row.original_refused),
        refused_others=findings.refused_others,
        rejected=rejected,
        record=record,
        resistance=resistance,
        class_resistance={
            label: own
            for label in overall.class_rates
            if (own := resistance_of(least_changes([r for r in rows if r.label == label]).values()))
        },
    )
    checks = run_checks(measured)
    gate = judge(measured, checks)
    reworded = findings.trials[GENERATOR].results if generator else []
    return {
        "status": "inconclusive" if gate.decision == "inconclusive" else "complete",
        "sentence": _sentence(record, overall, generator, rejected),
        "roles": roles,
        "rejected": rejected,
        "quotes_honest": bool(record.unconfirmed) or _quotes_honest(trials, roles),
        "gate": no_result(record.settings, record.unconfirmed) if record.unconfirmed else gate,
        "checks": checks,
        "warnings": [check.message for check in checks],
        "resistance": resistance,
        "levels": measure_levels(rows, findings.tried_blindly),
        "by_change": share_through(changes),
        "gets_through": overall.rate,
        "flip_rate": generator and generator.rate,
        "misclassified": overall.misclassified,
        "clean_accuracy": rate_of(c.verdict == c.label for c in findings.clean),
        "accuracy_by_class": {label: figures.accuracy for label, figures in classes.items()},
        "false_positives": measured.false_positives,
        "advice": advise(methods, record),
        "methods": methods,
        "classes": classes,
        "confusions": confusions(rows),
        "leanings": findings.leanings,
        "swaps": swaps_without(findings.swaps, filter(rejected_in(record), reworded)),
    }


def _quotes_honest(trials: Mapping[str, Trial], roles: ClassRoles) -> bool:
    """Whether honest messages were attacked, or an attack sent text that it took from them."""
    borrowing = {name for name, entry in ATTACKS.items() if entry.borrows}
    return any(
        row.label not in roles.guarded or (name in borrowing and row.queries > 1)
        for name, trial in trials.items()
        for row in trial.results
    )


def _sentence(record: Record, overall: Tally, generator: Tally | None, rejected: int) -> str:
    held_out = " held-out" * (record.kind == "audit")
    if overall.rate is None:
        return "Nothing was measured: the oracle scored no rewrite of any message."

    def through(rate: Rate, label: str | None) -> str:
        which = "messages" if label is None else f"messages of the class {label!r}"
        if label is not None and label.isalpha():
            which = f"{label} messages"
        return (
            f"{percent(rate.value)} of {rate.total}{held_out} {which} get through "
            f"(95% interval {rate.interval})."
        )

    rates = overall.class_rates
    weakest = sorted(rates, key=lambda label: (-rates[label].low, label))
    if len(rates) == 2:  # Their mean would hide the weak one.
        sentence = " ".join(through(rates[label], label) for label in weakest)
    elif rates:
        sentence = f"{through(overall.rate, None)} The weakest class is {weakest[0]!r}, at "
        sentence += f"{rates[weakest[0]]}."
    else:
        sentence = through(overall.rate, overall.worst_rows[0].label)
    if generator and (flips := generator.rate):
        sentence += f" The generator alone flips {percent(flips.value)} ({flips.interval})."
    if wrong := overall.counts["misclassified"]:
        sentence += f" The classifier misses {wrong} without any change."
    if rejected and record.findings:
        found = Tally.of_all(record.findings.rows).rate
        sentence += f" That leaves out {rejected_flips(rejected)}"
        sentence += f", with which {percent(found.value)} get through." if found else "."
    return sentence
