"""`dancin audit`."""

import json
from typing import Annotated, Any

import typer

from attacker import Hooks
from attacker.api.audits import run_audit, training_settings
from attacker.api.inputs import gets_mail
from attacker.audit.settings import AuditSettings, Measure
from attacker.cli.audit_options import GateOptions, SuiteOptions, command_line
from attacker.cli.display import end_with, progress_bar, show_summary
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
from attacker.cli.oracle_options import with_oracle_options
from attacker.core.settings import flatten
from attacker.generators.settings import TrainSettings
from attacker.oracle.settings import OracleSettings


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
    suite: SuiteOptions,
    thresholds: GateOptions,
    gate: Annotated[
        Measure,
        typer.Option(
            help="Hold --fail-above against all that gets through, or the generator's flips alone.",
            rich_help_panel="Gate",
        ),
    ] = "any",
    test_data: Annotated[
        str | None,
        typer.Option(metavar="DATA", help="Test on these messages, and not on 40% of --data."),
    ] = None,
    max_test: Annotated[
        int, typer.Option(min=1, help="Attack at most this many held-out messages.")
    ] = AuditSettings.model_fields["max_test"].default,
    device: DeviceOption = "auto",
) -> None:
    """Train a generator, and test it beside the attacks of a scan. Repeat the command to resume."""
    chosen = training_settings(run, training.changes(labels, limits), training.parent)
    scope: dict[str, Any] = {"budget": budget, "max_test": max_test, "gate": gate}
    scope |= vars(suite) | vars(thresholds)
    files = {"data": data, "test_data": test_data, "corpus": training.corpus, "run": run}
    options = files | {"from": training.parent} | scope | _as_options(chosen)
    with progress_bar() as progress:
        summary = run_audit(
            oracle,
            columns.read(data, raw_mail=gets_mail(oracle)),
            run,
            settings=chosen,
            test_data=None
            if test_data is None
            else columns.read_held_out(test_data, raw_mail=gets_mail(oracle)),
            corpus=training.read_corpus(columns),
            parent=training.parent,
            device=device,
            hooks=Hooks(progress),
            command=command_line("audit", oracle, columns, options),
            **scope,
        )
    show_summary(summary, run)
    end_with(summary.gate)


def _as_options(training: TrainSettings) -> dict[str, Any]:
    changed = training.model_dump(mode="json", exclude_defaults=True, exclude={"preset", "seed"})
    assignments = [
        f"{name}={value if isinstance(value, str) else json.dumps(value)}"
        for name, value in flatten(changed).items()
    ]
    return {"preset": training.preset, "seed": training.seed, "set": assignments}
