"""Work on what an audit or a scan leaves, and the types and words that a command shows it in."""

from collections.abc import Collection, Sequence
from pathlib import Path

from attacker.api.inputs import Data, OracleLike, as_messages, gets_mail, oracle_settings
from attacker.audit.compare import Comparison, compare_runs
from attacker.audit.gate import Gate as Gate
from attacker.audit.rates import flip_rate as flip_rate
from attacker.audit.rates import percent as percent
from attacker.audit.record import read_record, write_record
from attacker.audit.rejections import with_rejections
from attacker.audit.replay import Replay, replay_results
from attacker.audit.report.files import REPORT_FILE as REPORT_FILE
from attacker.audit.report.files import write_reports, write_text
from attacker.audit.report.markdown import render_comparison
from attacker.audit.report.reveal import Piece as Piece
from attacker.audit.report.reveal import diff as diff
from attacker.audit.report.reveal import disguises as disguises
from attacker.audit.report.spreadsheet import render_csv
from attacker.audit.report.text import check_lines as check_lines
from attacker.audit.report.text import summary_lines as summary_lines
from attacker.audit.settings import Thresholds
from attacker.audit.summary import Summary as Summary
from attacker.core.files import exclusively
from attacker.store.mail_files import write_mail_files
from attacker.store.results_file import read_results as read_results
from shared.errors import InputError


def report(run: Path) -> Summary:
    """Write the reports again, from the run's record alone."""
    return write_reports(run, read_record(run))


def reject(run: Path, ids: Sequence[str], attacks: Collection[str], undo: bool) -> Summary:
    """Stop counting these messages' flips, or count them again, and write the reports anew."""
    read_record(run)  # Refuse a foreign folder before a lock is left in it.
    with exclusively(run / ".lock", f"Another process is still working in {run}."):
        record = with_rejections(read_record(run), ids, attacks, undo)
        write_record(run, record)
        return write_reports(run, record)


def export_csv(results: Path, out: Path) -> int:
    """Returns the number of rows."""
    rows = read_results(results)
    _write(out, ".csv", render_csv(rows))
    return len(rows)


def export_mail(results: Path, folder: Path) -> int:
    """Returns the number of files."""
    return write_mail_files(read_results(results), folder)


def replay(
    results: Path, oracle: OracleLike, thresholds: Thresholds, budget: int | None, data: Data = ()
) -> Replay:
    """Score saved rewrites again. The messages of other classes in `data` show false positives."""
    saved, target = read_results(results), oracle_settings(oracle)
    if {row.reader is not None for row in saved if row.rewrite is not None} - {gets_mail(target)}:
        raise InputError(
            "These results are texts, and not whole mails: leave out --mail raw."
            if gets_mail(target)
            else "These results are whole mails: add --mail raw."
        )
    return replay_results(saved, target, thresholds, budget, as_messages(data, target))


def compare(first: Path, second: Path, no_worse: bool, markdown: Path | None) -> Comparison:
    """With `no_worse`, its gate fails if `second` is worse than `first` beyond chance."""
    comparison = compare_runs(first, second, no_worse)
    if markdown is not None:
        _write(markdown, ".md", render_comparison(comparison))
    return comparison


def _write(out: Path, suffix: str, content: str) -> None:
    if out.suffix.lower() != suffix:
        raise InputError(
            f"The file has to end in {suffix}, so that it can't replace results: {out}"
        )
    out.parent.mkdir(parents=True, exist_ok=True)
    write_text(out, content)
