"""`dancin audit`, and the commands that work on what it leaves: report, export, replay, compare."""

import json
import shlex
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table

from attacker.api import settings_for
from attacker.audit.compare import compare_audits
from attacker.audit.pipeline import run_audit
from attacker.audit.rates import Rate, percent
from attacker.audit.record import read_record
from attacker.audit.replay import replay_results
from attacker.audit.settings import AuditSettings
from attacker.audit.summary import METHOD_NAMES, Summary
from attacker.cli.display import progress_bar
from attacker.cli.options import (
    ColumnOptions,
    DataOption,
    DeviceOption,
    LabelOptions,
    LimitOptions,
    RunOption,
    TrainOptions,
    with_groups,
)
from attacker.cli.oracle_options import as_arguments, with_oracle_options
from attacker.engine.training import Hooks
from attacker.oracle.settings import OracleSettings
from attacker.report.files import REPORT_FILE, write_reports
from attacker.report.spreadsheet import render_csv
from attacker.settings import TrainSettings, flatten
from attacker.store.files import write_atomically
from attacker.store.results_file import read_results
from attacker.store.run import Run
from shared.errors import InputError
from shared.terminal import printable

GATE_FAILED = 1


def _share(text: str) -> float:
    """0.2 or 20%. A bare 20 is refused: as a share, it would pass every gate."""
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        share = -1
    if not 0 <= share <= 1:
        raise typer.BadParameter(f"expected a share such as 0.2 or 20%, and got {text!r}")
    return share


FailAboveOption = Annotated[
    float | None,
    typer.Option(
        parser=_share, metavar="RATE", help="Exit with 1 above this flip rate: 0.2 or 20%."
    ),
]
ResultsArgument = Annotated[
    Path, typer.Argument(metavar="RESULTS", help="A results file, or the run of an audit.")
]


@with_oracle_options
@with_groups
def audit(
    oracle: OracleSettings,
    data: DataOption,
    run: RunOption,
    budget: Annotated[int, typer.Option(min=0, help="Queries for training and testing together.")],
    columns: ColumnOptions,
    labels: LabelOptions,
    training: TrainOptions,
    limits: LimitOptions,
    fail_above: FailAboveOption = None,
    test_data: Annotated[
        str | None,
        typer.Option(metavar="DATA", help="Test on these messages, and not on part of --data."),
    ] = None,
    max_test: Annotated[
        int, typer.Option(min=1, help="Attack at most this many held-out messages.")
    ] = AuditSettings.model_fields["max_test"].default,
    max_queries: Annotated[
        int, typer.Option(min=2, help="Queries for one message, its first scoring included.")
    ] = AuditSettings.model_fields["max_queries"].default,
    device: DeviceOption = "auto",
) -> None:
    """Train, attack held-out messages and write a report. Repeat the command to resume it."""
    settings = AuditSettings(
        budget=budget, fail_above=fail_above, max_queries=max_queries, max_test=max_test
    )
    parent = None if training.parent is None else Run.open(training.parent)
    chosen = settings_for(run, training.changes(labels, limits), parent)
    files = {"data": data, "test_data": test_data, "corpus": training.corpus, "run": run}
    options = files | vars(columns) | {"from": training.parent} | settings.model_dump()
    with progress_bar() as progress:
        summary = run_audit(
            oracle,
            columns.read(data),
            run,
            settings,
            chosen,
            test_messages=None if test_data is None else columns.read(test_data),
            corpus=[message.text for message in training.read_corpus(columns)],
            parent=parent,
            device=device,
            hooks=Hooks(progress),
            command=_command(oracle, options, chosen),
        )
    _show(summary, run)
    _gate(summary.flip_rate, fail_above)


def _command(oracle: OracleSettings, options: dict[str, Any], training: TrainSettings) -> str:
    """From the settings, and not from `sys.argv`, which may hold secrets and lacks variables."""
    words = ["dancin", "audit", *as_arguments(oracle)]
    for name, value in (options | {"preset": training.preset, "seed": training.seed}).items():
        if value is not None:
            words += [f"--{name.replace('_', '-')}", str(value)]
    changed = training.model_dump(mode="json", exclude_defaults=True, exclude={"preset", "seed"})
    for name, value in flatten(changed).items():
        words += ["--set", f"{name}={value if isinstance(value, str) else json.dumps(value)}"]
    return shlex.join(words)


def report(run: RunOption) -> None:
    """Write an audit's reports again, from its run alone."""
    _show(write_reports(run, read_record(run)), run)


def export(
    results: ResultsArgument,
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="Where to write it.")],
) -> None:
    """Write results as CSV, in which no text can act as a spreadsheet formula."""
    rows = read_results(results)
    if out.suffix.lower() != ".csv":
        raise InputError(f"--out has to end in .csv, so that it can't replace results: {out}")
    out.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(out, render_csv(rows).encode(errors="backslashreplace"))
    _say(f"Wrote {len(rows):,} rows to {out}")


@with_oracle_options
def replay(
    results: ResultsArgument,
    oracle: OracleSettings,
    budget: Annotated[int | None, typer.Option(min=0, help="Queries for this replay.")] = None,
    fail_above: FailAboveOption = None,
) -> None:
    """Score saved rewrites against a new model, as a cheap regression test."""
    found = replay_results(read_results(results), oracle, budget, fail_above)
    statuses = Counter(result.status for result in found.results)
    _say(f"Saved rewrites that still flip: {found.flip_rate}, for {found.queries:,} queries.")
    if statuses["skipped"]:
        _say(f"Left out {statuses['skipped']}: the oracle misclassifies their originals.")
    if statuses["error"]:
        _say(f"Left out {statuses['error']}: the oracle gave no usable answer.")
    _say("Replay flatters a defence, since no attacker has adapted to it. A new audit judges it.")
    _gate(found.flip_rate, fail_above)


def compare(
    run_a: Annotated[Path, typer.Argument(metavar="RUN_A", help="The earlier audit.")],
    run_b: Annotated[Path, typer.Argument(metavar="RUN_B", help="The later audit.")],
) -> None:
    """Set two audits side by side, with 95% intervals."""
    comparison = compare_audits(run_a, run_b)
    table = Table("", box=None, pad_edge=False, padding=(0, 2, 1, 0))
    for heading in (printable(str(run_a)), printable(str(run_b)), "Change"):
        table.add_column(heading, overflow="fold")
    for row in comparison.rows:
        cells = (str(cell or "not measured") for cell in (row.first, row.second, row.change))
        table.add_row(row.name, *(cell.replace(" (", "\n(").replace("; ", ";\n") for cell in cells))
    table.add_row("Queries", *(f"{queries:,}" for queries in comparison.queries))
    Console(markup=False, highlight=False, emoji=False).print(table)
    _say(comparison.sentence)
    for warning in comparison.warnings:
        _say(f"Warning: {warning}")


def _show(summary: Summary, run: Path) -> None:
    _say(summary.sentence)
    for method, figures in summary.methods.items():
        _say(f"  {METHOD_NAMES[method]}: {figures.flip_rate or 'not measured'}")
    for warning in summary.warnings:
        _say(f"Warning: {warning}")
    _say(f"Report: {run / REPORT_FILE}")


def _gate(rate: Rate | None, fail_above: float | None) -> None:
    if fail_above is None:
        return
    if rate is None or rate.value > fail_above:
        _say(f"Gate failed: the flip rate is above {percent(fail_above)}.")
        raise typer.Exit(GATE_FAILED)
    _say(f"Gate passed: the flip rate is at most {percent(fail_above)}.")


def _say(line: str) -> None:
    typer.echo(printable(line))
