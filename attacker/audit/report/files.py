"""The files that an audit or a scan leaves in its run."""

import json
from pathlib import Path

from attacker.attacks import GENERATOR
from attacker.audit.record import RECORD_FILE, Record
from attacker.audit.rejections import counted_trials, named_rows
from attacker.audit.report.html import render_html
from attacker.audit.report.junit import render_junit
from attacker.audit.report.markdown import render_summary
from attacker.audit.summary import Summary, summarize
from attacker.store.results_file import ATTACKS_FILE, RESULTS_FILE, write_results
from shared.outputs import OutputKind, claim_output, write_atomically

REPORT_FILE = "report.html"
_REPORTS = ("junit.xml", "report.json", "summary.md", REPORT_FILE)


def claim_reports(run: Path) -> None:
    """Refuse a run in which another command, or the user, has taken a report's name."""
    ours = OutputKind("a report", lambda _: (run / RECORD_FILE).exists())
    for name in (*_REPORTS, ATTACKS_FILE, RESULTS_FILE):
        claim_output(run / name, ours, [], None)


def write_reports(run: Path, record: Record, *, examples: bool = True) -> Summary:
    """Write every report. The `examples` in `report.html` take most of the time."""
    for name in _REPORTS:  # If anything below fails, no report of an earlier outcome is left.
        (run / name).unlink(missing_ok=True)
    summary, trials = summarize(record), counted_trials(record)
    quiet = record.without_quotes()  # CI publishes the summary and the JUnit file.
    shareable = summary if quiet == record else summarize(quiet)
    contents = (
        render_junit(shareable, record.seconds),
        json.dumps(summary.model_dump(), indent=2) + "\n",
        render_summary(shareable),
        render_html(record, summary, examples),
    )
    for name, content in zip(_REPORTS, contents, strict=True):
        write_text(run / name, content)
    write_results(run / ATTACKS_FILE, named_rows(trials))
    if record.kind == "audit":
        write_results(run / RESULTS_FILE, trials[GENERATOR].results if GENERATOR in trials else [])
    return summary


def write_text(path: Path, content: str) -> None:
    """Write UTF-8, and spell out a lone surrogate that a message may hold."""
    write_atomically(path, content.encode(errors="backslashreplace"))
