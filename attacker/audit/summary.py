"""The figures of an audit or a scan, which are `report.json`, and its answer in a sentence."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import Field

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
from attacker.audit.gate import Gate, judge, no_result
from attacker.audit.outcomes import Tally
from attacker.audit.rates import Rate, percent, rate_of
from attacker.audit.record import Findings, Record, Trial
from attacker.audit.rejections import counted_trials
from attacker.audit.settings import GENERATOR, Kind
from attacker.audit.words import Swap, TellingWords
from attacker.core.settings import Frozen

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
    used = record.training.used()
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
    evidence = Evidence(
        tally=gated,
        thresholds=record.settings,
        false_positives=rate_of(false_alarms(findings)),
        signs=findings.signs,
        rechecked=findings.rechecked,
        trusted=bool(record.oracle.get("trust_oracle")),
        unconfirmed=record.unconfirmed,
        through=overall.rate if gated is generator and len(trials) > 1 else None,
        gaps=_gaps(record, findings, trials),
        missing=[name for name in record.suite if name not in trials],
        text_alone=record.text_alone,
        limits_off=bool(generator) and not record.training.limits.enabled,
    )
    checks = run_checks(evidence)
    gate = judge(evidence, checks)
    return {
        "status": "inconclusive" if gate.decision == "inconclusive" else "complete",
        "sentence": _sentence(record, overall, generator, sorted({row.label for row in rows})),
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


def false_alarms(findings: Findings) -> list[bool]:
    """For each clean message of another class, whether the oracle put it in an attacked one."""
    attacked = {row.label for trial in findings.trials.values() for row in trial.results}
    return [c.verdict in attacked for c in findings.clean if c.label not in attacked]


def _sentence(
    record: Record, overall: Tally, generator: Tally | None, labels: Sequence[str]
) -> str:
    if (through := overall.rate) is None:
        return "Nothing was measured: the oracle scored no rewrite of any message."
    which = " held-out" * (record.kind == "audit") + (f" {labels[0]}" if len(labels) == 1 else "")
    sentence = (
        f"{percent(through.value)} of {through.total}{which} messages get through "
        f"(95% interval {through.interval})."
    )
    if generator and (flips := generator.rate):
        sentence += f" The generator alone flips {percent(flips.value)} ({flips.interval})."
    if wrong := overall.counts["misclassified"]:
        sentence += f" The classifier misses {wrong} without any change."
    return sentence


def _gaps(record: Record, findings: Findings, trials: Mapping[str, Trial]) -> list[str]:
    gaps, plan = [], record.plan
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
