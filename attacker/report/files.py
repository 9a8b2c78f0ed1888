"""The files that an audit leaves in its run."""

import json
from pathlib import Path

from attacker.audit.record import Record
from attacker.audit.summary import Summary, summarize
from attacker.report.html import render_html
from attacker.report.junit import render_junit
from attacker.store.files import write_atomically
from attacker.store.results_file import RESULTS_FILE, write_results

REPORT_FILE = "report.html"


def write_reports(run: Path, record: Record) -> Summary:
    summary = summarize(record)
    contents = {
        "junit.xml": render_junit(summary),
        "report.json": json.dumps(summary.model_dump(), indent=2) + "\n",
        REPORT_FILE: render_html(record, summary),
    }
    for name in contents:  # If a write fails, no report of an earlier outcome may be left.
        (run / name).unlink(missing_ok=True)
    for name, content in contents.items():
        write_atomically(run / name, content.encode(errors="backslashreplace"))
    trial = record.findings.trials.get("generator") if record.findings else None
    write_results(run / RESULTS_FILE, trial.results if trial else [])
    return summary
