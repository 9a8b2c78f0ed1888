"""Two audits side by side."""

from dataclasses import dataclass
from pathlib import Path

from attacker.audit.rates import Difference, Rate, difference
from attacker.audit.record import Record, read_record
from attacker.audit.summary import METHOD_NAMES, summarize
from shared.errors import InputError


@dataclass(frozen=True)
class Row:
    name: str
    first: Rate | None
    second: Rate | None

    @property
    def change(self) -> Difference | None:
        return difference(self.first, self.second) if self.first and self.second else None


@dataclass(frozen=True)
class Comparison:
    sentence: str
    rows: list[Row]
    queries: tuple[int, int]
    warnings: list[str]
    """Differences between the audits themselves, which could explain a change."""


def compare_audits(first_run: Path, second_run: Path) -> Comparison:
    records = [_read_complete(run) for run in (first_run, second_run)]
    first, second = map(summarize, records)
    rows = [
        *(
            Row(
                f"Flip rate: {name.lower()}",
                first.methods[m].flip_rate,
                second.methods[m].flip_rate,
            )
            for m, name in METHOD_NAMES.items()
        ),
        Row("Clean accuracy", first.clean_accuracy, second.clean_accuracy),
        Row("False positives", first.false_positives, second.false_positives),
    ]
    change = rows[0].change
    assert change
    if change.low <= 0 <= change.high:
        verdict = "These audits don't show that either is harder to fool"
    else:
        verdict = f"{second_run} is {'harder' if change.value < 0 else 'easier'} to fool"
    conditions = [_conditions(record) for record in records]
    return Comparison(
        sentence=f"{verdict}: the flip rate changes by {change}.",
        rows=rows,
        queries=(first.queries, second.queries),
        warnings=[
            f"The audits are not comparable: they differ in {name}."
            for name, value in conditions[0].items()
            if value != conditions[1][name]
        ],
    )


def _read_complete(run: Path) -> Record:
    record = read_record(run)
    if record.stop:
        raise InputError(f"The audit in {run} has no result to compare. {record.stop.reason}")
    return record


def _conditions(record: Record) -> dict[str, object]:
    """What has to be equal for a change to be the oracle's."""
    training = record.training
    return {
        "the held-out messages (give both the same --test-data)": (
            record.findings and record.findings.test_digest
        ),
        "the training messages": record.training_digest,
        "--budget": record.settings.budget,
        "how often the budget was raised": record.round,
        "--max-queries": record.settings.max_queries,
        "the quality limits": training.limits,
        "the generator's settings": training.model_dump(exclude={"seed", "limits"}),
        "the version of dancin": record.versions.get("dancin"),
    }
