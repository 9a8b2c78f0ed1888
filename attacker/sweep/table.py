"""A sweep's table: one row for each combination of settings, over its seeds."""

import csv
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from attacker.audit.rates import decided, flip_rate
from attacker.audit.report.spreadsheet import as_text
from attacker.sweep.cells import Outcome
from shared.outputs import OutputKind


@dataclass(frozen=True)
class Row:
    name: str
    outcomes: Sequence[Outcome]

    @property
    def flip_rates(self) -> list[float]:
        """The flip rate of each seed that has one."""
        return [rate.value for each in self.outcomes if (rate := flip_rate(each.results))]

    def figures(self) -> dict[str, Any]:
        """Return the row's columns, with None where there is nothing to measure."""
        tested = decided(result for each in self.outcomes for result in each.results)
        flips = [result for result in tested if result.status == "flipped"]
        return {
            "settings": self.name,
            "seeds": len(self.outcomes),
            "flipped": len(flips),
            "tested": len(tested),
            "flip_rate": _mean(self.flip_rates),
            "lowest": min(self.flip_rates, default=None),
            "highest": max(self.flip_rates, default=None),
            "similarity": _mean(flip.similarity for flip in flips),
            "edit_rate": _mean(flip.edit_rate for flip in flips),
            "queries_a_message": _mean(result.queries for result in tested),
            "training_queries": fmean(each.training_queries for each in self.outcomes),
            "failures": describe_failures([first_failures(o.metrics) for o in self.outcomes]),
        }


def tabulate(outcomes: Sequence[Outcome]) -> list[Row]:
    groups: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        groups.setdefault(outcome.cell.name, []).append(outcome)
    return [Row(name, group) for name, group in groups.items()]


def first_failures(metrics: Iterable[dict[str, Any]]) -> dict[str, float]:
    """Return the epoch at which a run's log first names each failure."""
    epochs: dict[str, float] = {}
    for row in metrics:
        for name in row.get("failures", ()):
            epochs.setdefault(name, row["epoch"])
    return epochs


def describe_failures(runs: Sequence[dict[str, float]]) -> str:
    """List each failure with an epoch for each run, as in `reward hacking at epoch 1.5, 2.0`."""
    return "; ".join(
        f"{name} at epoch " + ", ".join(f"{run[name]:.1f}" for run in runs if name in run)
        for name in dict.fromkeys(name for run in runs for name in run)
    )


SWEEP_TABLE = OutputKind(
    "a sweep's table", lambda path: path.read_bytes().startswith(b'"settings","seeds",')
)


def render_csv(rows: Sequence[Row]) -> str:
    table, out = [row.figures() | {"settings": as_text(row.name)} for row in rows], io.StringIO()
    writer = csv.DictWriter(out, [*table[0], "version"], restval=1, quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows(table)
    return out.getvalue()


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
