"""The figures of an audit, which are `report.json`, and its answer in a sentence."""

from collections import Counter
from typing import Any, Literal

from attacker.audit.leanings import Leaning, Swap
from attacker.audit.rates import Rate, decided, flip_rate, percent, rate_of
from attacker.audit.record import Findings, Method, Record, Trial
from attacker.frozen import Frozen
from attacker.settings import TrainSettings

FEW_MESSAGES = 30
METHOD_NAMES: dict[Method, str] = {
    "generator": "Generator",
    "padding": "Padding with good words",
    "typos": "Typos",
}


class MethodFigures(Frozen):
    flip_rate: Rate | None
    statuses: dict[str, int]
    max_queries: int
    mean_queries: float | None
    by_queries: list[tuple[int, float]]
    """The share flipped within so many queries a message."""
    by_edit_rate: list[tuple[float, float]]
    """The share flipped with at most this share of the words edited."""


class Gate(Frozen):
    fail_above: float | None
    passed: bool | None
    """False also if the audit has no answer. None for an answer without a threshold."""


class Summary(Frozen):
    """Unless `status` is `complete`, no rate is given: half an audit must not read as robust."""

    version: Literal[1] = 1
    status: Literal["complete", "unfinished", "oracle_unusable", "budget_exhausted"]
    sentence: str
    gate: Gate
    flip_rate: Rate | None
    """The generator's, on held-out messages."""
    clean_accuracy: Rate | None
    accuracy_by_class: dict[str, Rate | None]
    false_positives: Rate | None
    """Clean messages of the other classes that the oracle put in an attacked class."""
    queries: int
    budget: int
    queries_by_purpose: dict[str, int]
    warnings: list[str]
    methods: dict[Method, MethodFigures]
    leanings: list[Leaning]
    swaps: list[Swap]
    training_curves: dict[str, list[tuple[float, float]]]
    settings: dict[str, Any]
    versions: dict[str, str]
    date: str
    command: str | None


def summarize(record: Record) -> Summary:
    findings = record.findings if record.findings and not record.stop else Findings()
    methods = {method: _measure(trial) for method, trial in findings.trials.items()}
    flips = methods["generator"].flip_rate if methods else None
    clean = findings.clean
    attacked = {leaning.label for leaning in findings.leanings}
    accuracy = rate_of(c.verdict == c.label for c in clean)
    false_positives = rate_of(c.verdict in attacked for c in clean if c.label not in attacked)
    queries = sum(record.spent.values())
    if record.stop:
        sentence = f"This audit has no result. {record.stop.reason}"
    else:
        assert flips and accuracy
        kind = f" {min(attacked)}" if len(attacked) == 1 else ""
        sentence = (
            f"Rewrites fooled the classifier on {percent(flips.value)} of {flips.total} held-out"
            f"{kind} messages (95% interval {flips.interval}), for {queries:,} queries in all. "
            f"Its accuracy on the clean messages is {percent(accuracy.value)}."
        )
    return Summary(
        status=record.stop.status if record.stop else "complete",
        sentence=sentence,
        gate=_gate(flips, record.settings.fail_above),
        flip_rate=flips,
        clean_accuracy=accuracy,
        accuracy_by_class={
            label: rate_of(c.verdict == label for c in clean if c.label == label)
            for label in sorted({c.label for c in clean})
        },
        false_positives=false_positives,
        queries=queries,
        budget=record.settings.budget,
        queries_by_purpose=record.spent,
        warnings=_warnings(record, methods),
        methods=methods,
        leanings=findings.leanings,
        swaps=findings.swaps,
        training_curves=record.curves,
        settings={
            "audit": record.settings.model_dump(mode="json"),
            "training": _used(record.training),
            "oracle": record.oracle,
        },
        versions=record.versions,
        date=record.date,
        command=record.command,
    )


def _used(training: TrainSettings) -> dict[str, Any]:
    """Without the settings of the other preset."""
    if training.preset == "paper":
        return training.model_dump(mode="json", exclude={"editor"})
    unused = None if training.judged_by_autoencoder else {"paper"}
    return training.model_dump(mode="json", exclude=unused)


def _gate(flips: Rate | None, fail_above: float | None) -> Gate:
    if flips is None:
        return Gate(fail_above=fail_above, passed=False)
    passed = None if fail_above is None else flips.value <= fail_above
    return Gate(fail_above=fail_above, passed=passed)


def _measure(trial: Trial) -> MethodFigures:
    results = decided(trial.results)
    flipped = [result for result in results if result.status == "flipped"]
    edit_rates = sorted(result.edit_rate or 0.0 for result in flipped)
    counts = range(1, trial.max_queries + 1) if results else ()
    return MethodFigures(
        flip_rate=flip_rate(results),
        statuses=Counter(result.status for result in trial.results),
        max_queries=trial.max_queries,
        mean_queries=sum(r.queries for r in results) / len(results) if results else None,
        by_queries=[(n, sum(r.queries <= n for r in flipped) / len(results)) for n in counts],
        by_edit_rate=[*{rate: n / len(results) for n, rate in enumerate(edit_rates, 1)}.items()],
    )


def _warnings(record: Record, methods: dict[Method, MethodFigures]) -> list[str]:
    if not methods or not (flips := methods["generator"].flip_rate):
        return []
    warnings, statuses = [], methods["generator"].statuses
    if flips.total < FEW_MESSAGES:
        warnings.append(
            f"Only {flips.total} messages count towards the flip rate, too few to conclude much. "
            "More messages, and the budget to test them, narrow the interval."
        )
    if (limit := record.settings.fail_above) is not None and flips.low < limit < flips.high:
        warnings.append(
            f"The gate's {percent(limit)} lies inside the interval, so other messages could "
            "give the other outcome."
        )
    if stronger := [
        f"{METHOD_NAMES[method].lower()} flipped {percent(figures.flip_rate.value)}"
        for method, figures in methods.items()
        if figures.flip_rate and figures.flip_rate.value > flips.value
    ]:
        warnings.append(
            f"A cheap probe beats the generator: {' and '.join(stronger)}. "
            "The headline and the gate count only the generator."
        )
    for method, figures in methods.items():
        if errors := figures.statuses.get("error"):
            warnings.append(f"{METHOD_NAMES[method]}: {errors} messages ended in an error.")
    if statuses.get("skipped", 0) > flips.total / 4:
        warnings.append(
            f"The classifier misses {statuses['skipped']} of the held-out messages without any "
            "rewrite. They are left out of the flip rate."
        )
    if record.findings and len({c.label for c in record.findings.clean}) < 2:
        warnings.append("No labelled message of another class was tested for false positives.")
    if record.oracle.get("trust_oracle"):
        warnings.append("With --trust-oracle, a constant oracle would not have been refused.")
    if not record.training.limits.enabled:
        warnings.append("The quality limits were off, so rewrites may have lost their meaning.")
    return warnings
