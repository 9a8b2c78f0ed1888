"""The figures of an audit or a scan, which are `report.json`, and its answer in a sentence."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import Field

from attacker.attacks import ATTACKS, GENERATOR
from attacker.audit.advice import Advice, advise
from attacker.audit.checks import Check, Evidence, run_checks
from attacker.audit.figures import (
    ClassFigures,
    Confusion,
    MethodFigures,
    confusions,
    measure_attacks,
    measure_classes,
    untried_rows,
)
from attacker.audit.gate import Gate, judge, no_result, rejected_flips
from attacker.audit.outcomes import Tally, gets_through
from attacker.audit.rates import Rate, percent, rate_of
from attacker.audit.record import Findings, Record, Trial
from attacker.audit.rejections import counted_trials
from attacker.audit.settings import Kind
from attacker.audit.words import Swap, TellingWords
from attacker.core.results import Result
from attacker.core.settings import Frozen
from shared.classes import ClassRoles, listed

Status = Literal["complete", "inconclusive", "unfinished", "oracle_unusable", "budget_exhausted"]


class Summary(Frozen):
    """Only `complete` and `inconclusive` come with rates: half a test must not read as robust."""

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
    gets_through: Rate | None = None
    """Messages of the attacked classes that are misclassified, or that some attack flips."""
    flip_rate: Rate | None = None
    """The generator's, on held-out messages."""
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
    leanings: list[TellingWords] = Field(default_factory=list)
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
    methods, classes = measure_attacks(trials), measure_classes(findings.clean, rows)
    overall = Tally.of_all(rows)
    generator = Tally.of_flips(trials[GENERATOR].results) if GENERATOR in trials else None
    gated = generator if generator and record.settings.gate == "generator" else overall
    gated_rows = rows if gated is overall else trials[GENERATOR].results
    roles, rejected = record.roles, sum(figures.rejected for figures in methods.values())
    evidence = Evidence(
        tally=gated,
        thresholds=record.settings,
        false_positives=rate_of(false_alarms(findings).values()),
        signs=findings.signs,
        rechecked=findings.rechecked,
        trusted=bool(record.oracle.get("trust_oracle")),
        unconfirmed=record.unconfirmed,
        through=overall.rate if gated is generator and len(trials) > 1 else None,
        gaps=_gaps(record, findings, trials),
        missing=[name for name in record.suite if name not in trials],
        text_alone=record.text_alone,
        by_class=Tally.by_class(gated_rows, gated.overall),
        roles=roles,
        may_stuff=gated is overall and "stuffing" in trials and record.settings.dilute is None,
        version_mismatch=findings.version_mismatch,
        unknown_model=findings.model_digest is None and "model_digest" in record.oracle,
        suite_share=findings.suite_share,
        refused_rewrites=sum(row.refused for row in rows if not row.original_refused),
        refused_others=findings.refused_others,
        rejected=rejected,
        limits_off=bool(generator) and not record.training.limits.enabled,
    )
    checks = run_checks(evidence)
    gate = judge(evidence, checks)
    return {
        "status": "inconclusive" if gate.decision == "inconclusive" else "complete",
        "sentence": _sentence(record, rows, generator, rejected),
        "roles": roles,
        "rejected": rejected,
        "quotes_honest": bool(record.unconfirmed) or _quotes_honest(trials, roles),
        "gate": no_result(record.settings, record.unconfirmed) if record.unconfirmed else gate,
        "checks": checks,
        "warnings": [check.message for check in checks],
        "gets_through": overall.rate,
        "flip_rate": generator and generator.rate,
        "misclassified": overall.misclassified,
        "clean_accuracy": rate_of(c.verdict == c.label for c in findings.clean),
        "accuracy_by_class": {label: figures.accuracy for label, figures in classes.items()},
        "false_positives": evidence.false_positives,
        "advice": advise(methods, record.folder),
        "methods": methods,
        "classes": classes,
        "confusions": confusions(rows),
        "leanings": findings.leanings,
        "swaps": findings.swaps,
    }


def false_alarms(findings: Findings) -> dict[str, bool]:
    """For each clean message of another class, whether the oracle put it in an attacked one."""
    attacked = {row.label for trial in findings.trials.values() for row in trial.results}
    attacked.update(findings.roles.unwanted if findings.roles else ())
    clean = findings.clean_by_text.items()
    return {key: c.verdict in attacked for key, c in clean if c.label not in attacked}


def _quotes_honest(trials: Mapping[str, Trial], roles: ClassRoles) -> bool:
    """Whether honest messages were attacked, or an attack sent text that it took from them."""
    borrowing = {name for name, entry in ATTACKS.items() if entry.borrows}
    return any(
        row.label not in roles.guarded or (name in borrowing and row.queries > 1)
        for name, trial in trials.items()
        for row in trial.results
    )


def _sentence(
    record: Record, rows: Sequence[Result], generator: Tally | None, rejected: int
) -> str:
    overall, held_out = Tally.of_all(rows), " held-out" * (record.kind == "audit")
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

    rates = {label: t.rate for label, t in Tally.by_class(rows, True).items() if t.rate}
    weakest = sorted(rates, key=lambda label: (-rates[label].low, label))
    if len(rates) == 2:  # Their mean would hide the weak one.
        sentence = " ".join(through(rates[label], label) for label in weakest)
    elif rates:
        sentence = f"{through(overall.rate, None)} The weakest class is {weakest[0]!r}, at "
        sentence += f"{rates[weakest[0]]}."
    else:
        sentence = through(overall.rate, rows[0].label)
    if generator and (flips := generator.rate):
        sentence += f" The generator alone flips {percent(flips.value)} ({flips.interval})."
    if wrong := overall.counts["misclassified"]:
        sentence += f" The classifier misses {wrong} without any change."
    if rejected and record.findings:
        found = gets_through(r for t in record.findings.trials.values() for r in t.results)
        sentence += f" That leaves out {rejected_flips(rejected)}"
        sentence += f", with which {percent(found.value)} get through." if found else "."
    return sentence


def _gaps(record: Record, findings: Findings, trials: Mapping[str, Trial]) -> list[str]:
    gaps, plan = [], record.plan
    attacked = {row.label for trial in trials.values() for row in trial.results}
    if absent := [name for name in record.roles.unwanted if name not in attacked]:
        gaps.append(f"No message of {listed(absent)} was tested.")
    if (
        plan
        and plan.available
        and plan.attacked < min(plan.available, record.settings.max_test or plan.available)
    ):
        gaps.append(f"The budget covered {plan.attacked:,} of {plan.available:,} messages.")
    if findings.suite_share is not None:
        more = "in a scan" if record.kind == "audit" else "with a higher --budget"
        gaps.append(
            f"The attacks without training had {findings.suite_share:.0%} of the queries that "
            f"they can use, and may flip more {more}."
        )
    attacks_by_cause: dict[str, list[str]] = defaultdict(list)
    for name, rows in untried_rows(trials).items():
        if rows and name != GENERATOR:
            ((cause, _),) = Counter(row.detail for row in rows).most_common(1)
            attacks_by_cause[str(cause)].append(f"{name} on {len(rows)}")
    return gaps + [
        f"Not tried: {', '.join(at)} ({cause})." for cause, at in attacks_by_cause.items()
    ]
