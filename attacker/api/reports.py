"""Work on what an audit or a scan leaves, and the types and words that a command shows it in."""

from collections.abc import Collection, Sequence
from pathlib import Path

from attacker.api.inputs import Data, OracleLike, as_messages, gets_mail, oracle_settings
from attacker.audit.compare import Comparison, compare_runs
from attacker.audit.gate import Gate as Gate
from attacker.audit.gate import rejected_flips as rejected_flips
from attacker.audit.rates import flip_rate as flip_rate
from attacker.audit.rates import percent as percent
from attacker.audit.record import read_record, write_record
from attacker.audit.rejections import with_rejections
from attacker.audit.replay import Replay, replay_results
from attacker.audit.report.files import REPORT_FILE as REPORT_FILE
from attacker.audit.report.files import write_reports, write_text
from attacker.audit.report.markdown import COMPARISON, render_comparison
from attacker.audit.report.reveal import Piece as Piece
from attacker.audit.report.reveal import diff as diff
from attacker.audit.report.reveal import disguises as disguises
from attacker.audit.report.spreadsheet import RESULTS_CSV, render_csv
from attacker.audit.report.text import QUOTES_HONEST as QUOTES_HONEST
from attacker.audit.report.text import check_lines as check_lines
from attacker.audit.report.text import summary_lines as summary_lines
from attacker.audit.settings import Thresholds
from attacker.audit.summary import Summary as Summary
from attacker.core.files import exclusively
from attacker.store.mail_files import write_mail_files
from attacker.store.results_file import read_results as read_results
from shared.errors import InputError
from shared.outputs import OutputKind, claim_output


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


def export_csv(results: Path, out: Path, overwrite: bool = False) -> int:
    """Write the results as CSV, and return the number of rows."""
    _claim(out, ".csv", RESULTS_CSV, results, overwrite)
    rows = read_results(results)
    write_text(out, render_csv(rows))
    return len(rows)


def export_mail(results: Path, folder: Path, overwrite: bool = False) -> int:
    """Write a file for each flipped mail, and return their number."""
    return write_mail_files(read_results(results), folder, overwrite)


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


def compare(
    first: Path, second: Path, no_worse: bool, markdown: Path | None, overwrite: bool = False
) -> Comparison:
    """With `no_worse`, its gate fails if `second` is worse than `first` beyond chance."""
    if markdown is not None:
        _claim(markdown, ".md", COMPARISON, first, overwrite)
    comparison = compare_runs(first, second, no_worse)
    if markdown is not None:
        write_text(markdown, render_comparison(comparison))
    return comparison


def _claim(out: Path, suffix: str, kind: OutputKind, source: Path, overwrite: bool) -> None:
    """Claim `out`. It may lie in the folder of the run that it is made from."""
    if out.suffix.lower() != suffix:
        raise InputError(f"The file has to end in {suffix}, since it will hold {kind.name}: {out}")
    claim_output(out, kind, [source] if source.is_file() else [], overwrite)
