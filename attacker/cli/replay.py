"""`dancin replay`."""

from typing import Annotated

import typer

from attacker.api import reports
from attacker.api.inputs import gets_mail
from attacker.audit.settings import Thresholds
from attacker.cli.audit_options import GateOptions
from attacker.cli.display import end_with, say
from attacker.cli.options import ColumnOptions, with_groups
from attacker.cli.oracle_options import with_oracle_options
from attacker.cli.report import ResultsArgument
from attacker.oracle.settings import OracleSettings
from shared.classes import MAX_FILTER_CLASSES


@with_oracle_options
@with_groups
def replay(
    results: ResultsArgument,
    oracle: OracleSettings,
    thresholds: GateOptions,
    columns: ColumnOptions,
    budget: Annotated[int | None, typer.Option(min=0, help="Queries for this replay.")] = None,
    data: Annotated[
        str | None,
        typer.Option(
            metavar="DATA",
            help="Labelled messages. Those of other classes are scored for false positives.",
            rich_help_panel="Data",
        ),
    ] = None,
) -> None:
    """Score saved rewrites against a new model, as a cheap regression test."""
    messages = [] if data is None else columns.read(data, raw_mail=gets_mail(oracle))
    found = reports.replay(results, oracle, Thresholds(**vars(thresholds)), budget, messages)
    measured = found.measured
    what = "Messages that saved rewrites" if found.by_attack else "Saved rewrites that"
    say(f"{what} still flip: {measured.tally.rate}, for {found.queries:,} queries.")
    say(*(f"  {name}: {rate or 'not measured'}" for name, rate in found.by_attack.items()))
    if 1 < len(classes := measured.tally.by_class) <= MAX_FILTER_CLASSES:
        say(*(f"  Class {label!r}: {tally.rate}" for label, tally in classes.items()))
    if measured.rejected:
        say(f"Left out {reports.rejected_flips(measured.rejected)}.")
    if count := measured.tally.counts["misclassified"]:
        say(f"Left out {count}: the oracle misclassifies their originals.")
    if count := measured.tally.counts["error"]:
        say(f"Left out {count}: the oracle gave no usable answer.")
    if measured.false_positives:
        say(f"False positives: {measured.false_positives}")
    say(*reports.check_lines(found.checks))
    say("Replay flatters a defence, since no attacker has adapted to it. A new scan judges it.")
    end_with(found.gate)
