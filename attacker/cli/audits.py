"""The commands that scan or audit a classifier, and those that work on the results."""

import json
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import attacker
from attacker.audit.settings import AuditSettings, ScanSettings, Thresholds
from attacker.cli.display import plain_console, progress_bar, say
from attacker.cli.options import (
    LABELS,
    PROTECT,
    DataOption,
    DeviceOption,
    Oracle,
    OverwriteOption,
    RunOption,
    Training,
    TrainOptions,
    data_option,
    oracle_arguments,
    served,
)
from attacker.core.settings import flatten
from attacker.generators.settings import TrainSettings
from shared.errors import InputError
from shared.options import Flags, Reading, as_arguments
from shared.outputs import OutputKind, claim_output
from shared.terminal import printable

if TYPE_CHECKING:
    from attacker.audit.gate import Gate

_GATE = Flags(
    "gate",
    panel="Gate",
    fail_above="--fail-above RATE",
    max_false_positives="--max-false-positives RATE",
)
_LEVELS = Flags("level", panel="Gate", min_resistance="--min-resistance R")
_SUITE = Flags(
    ..., attacks="--attacks A,B", max_length="--max-length CHARS", max_change="--max-change SHARE"
)
Scan = Annotated[ScanSettings, _GATE, _LEVELS, _SUITE]
Audit = Annotated[AuditSettings, _GATE, _LEVELS, _SUITE]
Aims = Annotated[TrainSettings, LABELS, PROTECT, Flags("seed")]
Results = Annotated[
    Path,
    Argument(
        metavar="RESULTS",
        help="A results file, or a run: an audit's results.jsonl, or a scan's attacks.jsonl.",
    ),
]


def scan(
    run: RunOption, settings: Scan, data: DataOption, reading: Reading, aims: Aims, oracle: Oracle
) -> None:
    """Run every attack that needs no training, and report. Repeat the command to resume it."""
    words = [*as_arguments(Scan, settings), *as_arguments(Aims, aims)]
    with served(oracle) as oracle, progress_bar() as progress:
        summary = attacker.run_scan(
            oracle,
            reading.read(data, oracle.mail),
            run,
            progress=progress,
            command=_command_line("scan", oracle, data, reading, run, words),
            protect=aims.limits.protect,
            **aims.model_dump(include={"label", "target_label", "seed"}),
            **settings.model_dump(),
        )
    show_summary(summary, run)
    _end_with(summary.gate)


def audit(
    run: RunOption,
    settings: Audit,
    data: DataOption,
    reading: Reading,
    training: Training,
    oracle: Oracle,
    test_data: Annotated[
        str | None, data_option("Test on these messages, and not on 40% of --data.")
    ] = None,
    device: DeviceOption = "auto",
) -> None:
    """Train a generator, and test it beside the attacks of a scan. Repeat the command to resume."""
    words = [*as_arguments(Audit, settings), *as_arguments(Training, _spelt_out(training, run))]
    words += [] if test_data is None else ["--test-data", test_data]
    with served(oracle) as oracle, progress_bar() as progress:
        summary = attacker.run_audit(
            oracle,
            reading.read(data, oracle.mail),
            run,
            test_data=None if test_data is None else reading.read_held_out(test_data, oracle.mail),
            **training.for_training(reading),
            device=device,
            hooks=attacker.Hooks(progress),
            command=_command_line("audit", oracle, data, reading, run, words),
            **settings.model_dump(),
        )
    show_summary(summary, run)
    _end_with(summary.gate)


def _command_line(
    name: str, oracle: Oracle, data: str, reading: Reading, run: Path, more: list[str]
) -> str:
    """Write the command that repeats a run. `sys.argv` may hold secrets, and lacks variables."""
    words = ["dancin", name, *oracle_arguments(oracle, oracle.name), "--data", data]
    return shlex.join([*words, *as_arguments(Reading, reading), "--run", str(run), *more])


def _spelt_out(given: TrainOptions, run: Path) -> TrainOptions:
    """Return options that train alike in a new folder, with all that a resumed run has stored."""
    from attacker.api import settings_for
    from attacker.store.run import Run

    parent = None if given.parent is None else Run.open(given.parent)
    chosen = settings_for(run, given.changes(), parent)
    start = parent.settings if parent else TrainSettings(preset=chosen.preset).resolved()
    usual = flatten(start.model_dump())
    assignments = tuple(
        f"{name}={value if isinstance(value, str) else json.dumps(value)}"
        for name, value in flatten(chosen.model_dump()).items()
        if value != usual[name]
    )
    return TrainOptions(
        preset=chosen.preset, assignments=assignments, corpus=given.corpus, parent=given.parent
    )


def report(run: RunOption) -> None:
    """Write the reports of a scan or an audit again, from its run alone."""
    from attacker.audit.record import read_record
    from attacker.audit.report.files import write_reports

    summary = write_reports(run, read_record(run))
    show_summary(summary, run)
    if summary.gate.decision not in (None, "no_result"):
        say(summary.gate.sentence)


def reject(
    run: RunOption,
    ids: Annotated[
        list[str], Option("--id", metavar="ID", help="A message's id, from the report. Repeatable.")
    ],
    attack: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Only this attack's flip. Default: all of the message's."),
    ] = None,
    undo: Annotated[bool, Option("--undo", help="Count these flips again.")] = False,
) -> None:
    """Stop counting a flip that changed the message's meaning, and write the reports again."""
    from attacker.audit.record import read_record, write_record
    from attacker.audit.rejections import with_rejections
    from attacker.core.files import exclusively

    read_record(run)  # This refuses a foreign folder before a lock is left in it.
    with exclusively(run / ".lock", f"Another process is still working in {run}."):
        write_record(run, with_rejections(read_record(run), ids, attack or (), undo))
        report(run)


def export(
    results: Results,
    out: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Every row. No text can act as a formula.")
    ] = None,
    eml: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="A file for each mail that flipped with --mail raw."),
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Write results as CSV for a spreadsheet, or as mail files for a filter."""
    from attacker.audit.report.files import write_text
    from attacker.audit.report.spreadsheet import RESULTS_CSV, render_csv
    from attacker.store.mail_files import write_mail_files
    from attacker.store.results_file import read_results

    if out is None and eml is None:
        raise InputError("Say what to write: --out FILE.csv, or --eml FOLDER.")
    rows = read_results(results)
    if out is not None:
        _claim(out, ".csv", RESULTS_CSV, results, overwrite)
        write_text(out, render_csv(rows))
        say(f"Wrote {len(rows):,} rows to {out}")
    if eml is not None:
        say(f"Wrote {write_mail_files(rows, eml, overwrite):,} mails to {eml}")


def replay(
    results: Results,
    thresholds: Annotated[Thresholds, _GATE],
    reading: Reading,
    oracle: Oracle,
    budget: Annotated[int | None, Option(min=0, help="The most queries for this replay.")] = None,
    data: Annotated[
        str | None,
        data_option("Labelled messages. Those of other classes are scored for false positives."),
    ] = None,
) -> None:
    """Score saved rewrites against a new model, as a cheap regression test."""
    from attacker.audit.gate import rejected_flips
    from attacker.audit.replay import replay_results
    from attacker.audit.report.text import check_lines
    from attacker.store.results_file import read_results
    from shared.classes import MAX_FILTER_CLASSES

    saved, raw_mail = read_results(results), oracle.mail == "raw"
    if any((row.reader is not None) != raw_mail for row in saved if row.rewrite is not None):
        raise InputError(
            "These results are texts, and not whole mails: leave out --mail raw."
            if raw_mail
            else "These results are whole mails: add --mail raw."
        )
    messages = [] if data is None else reading.read(data, oracle.mail)
    with served(oracle) as oracle:
        found = replay_results(saved, oracle, thresholds, budget, messages)
    measured, classes = found.measured, found.measured.tally.by_class
    what = "Messages that saved rewrites" if found.by_attack else "Saved rewrites that"
    say(f"{what} still flip: {measured.tally.rate}, for {found.queries:,} queries.")
    say(*(f"  {name}: {rate or 'not measured'}" for name, rate in found.by_attack.items()))
    if 1 < len(classes) <= MAX_FILTER_CLASSES:
        say(*(f"  Class {label!r}: {tally.rate}" for label, tally in classes.items()))
    if measured.rejected:
        say(f"Left out {rejected_flips(measured.rejected)}.")
    if count := measured.tally.counts["misclassified"]:
        say(f"Left out {count}: the oracle misclassifies their originals.")
    if count := measured.tally.counts["error"]:
        say(f"Left out {count}: the oracle gave no usable answer.")
    if measured.false_positives:
        say(f"False positives: {measured.false_positives}")
    say(*check_lines(found.checks))
    say("Replay flatters a defence, since no attacker has adapted to it. A new scan judges it.")
    _end_with(found.gate)


def compare(
    runs: Annotated[
        list[Path],
        Argument(metavar="RUN", help="Two or more scans or audits, from earliest to latest."),
    ],
    no_worse: Annotated[
        bool,
        Option(
            "--no-worse",
            help="Exit with 1 if the last run is clearly worse than the first, and with 5 if that "
            "can't be told.",
        ),
    ] = False,
    markdown: Annotated[
        Path | None, Option(metavar="FILE.md", help="Also write it for a pull request.")
    ] = None,
    html: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write it as a page, with a chart.")
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Rank runs by resistance, and set the last beside the first."""
    from rich.table import Column, Table

    from attacker.audit.compare import compare_runs
    from attacker.audit.report import comparison as shown
    from attacker.audit.report.files import write_text
    from attacker.audit.report.text import check_lines

    def show(rows: shown.Table, spacing: int) -> None:
        columns = (Column(printable(heading), overflow="fold") for heading in rows[0])
        table = Table(*columns, box=None, pad_edge=False, padding=(0, 2, spacing, 0))
        for name, *cells in rows[1:]:
            lines = (cell.replace(" (", "\n(").replace("; ", ";\n") for cell in cells)
            table.add_row(printable(name), *(lines if spacing else cells))
        console = plain_console()
        if not console.is_terminal:  # A log has no right edge at which to break a run's name.
            console.width = 1000
        console.print(table)

    if markdown is not None:
        _claim(markdown, ".md", shown.MARKDOWN, runs[0], overwrite)
    if html is not None:
        _claim(html, ".html", shown.PAGE, runs[0], overwrite)
    comparison = compare_runs(*runs, no_worse=no_worse)
    for out, render in ((markdown, shown.render_markdown), (html, shown.render_page)):
        if out is not None:
            write_text(out, render(comparison))
    show(shown.ranking_table(comparison.ranking), spacing=0)
    say(shown.ranking_sentence(comparison.ranking), "")
    show(shown.change_table(comparison), spacing=1)
    say(comparison.sentence, *check_lines(comparison.checks))
    _end_with(comparison.gate)


def _claim(out: Path, suffix: str, kind: OutputKind, source: Path, overwrite: bool) -> None:
    """Refuse `out` unless it may be written. It may lie in the folder of the run `source`."""
    if out.suffix.lower() != suffix:
        raise InputError(f"The file has to end in {suffix}, since it will hold {kind.name}: {out}")
    claim_output(out, kind, [source] if source.is_file() else [], overwrite)


def show_summary(summary: "attacker.Summary", run: Path) -> None:
    from attacker.audit.report.files import REPORT_FILE
    from attacker.audit.report.text import QUOTES_HONEST, summary_lines

    say(*summary_lines(summary), f"Report: {run / REPORT_FILE}")
    if summary.quotes_honest:
        say(f"  {QUOTES_HONEST}")


def _end_with(gate: "Gate") -> None:
    if gate.sentence:
        say(gate.sentence)
    raise Exit(gate.exit_code)
