"""`dancin report`, `reject` and `export`: what can be done with a result and no oracle."""

from pathlib import Path
from typing import Annotated

import typer

from attacker.api import reports
from attacker.cli.display import say, show_summary
from attacker.cli.options import OverwriteOption, RunOption
from shared.errors import InputError

ResultsArgument = Annotated[
    Path,
    typer.Argument(
        metavar="RESULTS",
        help="A results file, or a run: an audit's results.jsonl, or a scan's attacks.jsonl.",
    ),
]


def report(run: RunOption) -> None:
    """Write the reports of a scan or an audit again, from its run alone."""
    _show(reports.report(run), run)


def reject(
    run: RunOption,
    ids: Annotated[
        list[str],
        typer.Option("--id", metavar="ID", help="A message's id, from the report. Repeatable."),
    ],
    attack: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="Only this attack's flip. Default: all of the message's."
        ),
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Count these flips again.")] = False,
) -> None:
    """Stop counting a flip that changed the message's meaning, and write the reports again."""
    _show(reports.reject(run, ids, attack or (), undo), run)


def export(
    results: ResultsArgument,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE.csv", help="Every row. No text can act as a formula."),
    ] = None,
    eml: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="A file for each mail that flipped with --mail raw."),
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Write results as CSV for a spreadsheet, or as mail files for a filter."""
    if out is None and eml is None:
        raise InputError("Say what to write: --out FILE.csv, or --eml FOLDER.")
    if out is not None:
        say(f"Wrote {reports.export_csv(results, out, overwrite):,} rows to {out}")
    if eml is not None:
        say(f"Wrote {reports.export_mail(results, eml, overwrite):,} mails to {eml}")


def _show(summary: reports.Summary, run: Path) -> None:
    show_summary(summary, run)
    if summary.gate.decision not in (None, "no_result"):
        say(summary.gate.sentence)
