"""Results as Python objects, which print as text and render as their page in a notebook."""

import json
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import PrivateAttr

from attacker.audit import compare
from attacker.audit.record import Record, read_record
from attacker.audit.report import comparison
from attacker.audit.report.files import REPORT_FILE
from attacker.audit.report.text import check_lines, summary_lines
from attacker.audit.summary import Summary
from attacker.core.results import Result
from attacker.store.results_file import ATTACKS_FILE
from shared.terminal import as_input_errors, printable

if TYPE_CHECKING:
    import pandas


class Report(Summary):
    """The result of a scan or an audit, with the fields of `report.json`. It needs no folder."""

    _name: str = PrivateAttr()
    _record: Record = PrivateAttr()
    _html: str = PrivateAttr()
    _rows: str = PrivateAttr()

    @classmethod
    def _of(cls, summary: Summary, run: Path, name: str) -> "Report":
        report = cls.model_construct(**dict(summary))
        report._name, report._record = name, read_record(run)
        report._html = (run / REPORT_FILE).read_text("utf-8")
        report._rows = (run / ATTACKS_FILE).read_text("utf-8")
        return report

    def to_frame(self) -> "pandas.DataFrame":
        """Return the rows of `attacks.jsonl`: one for each attack on each message."""
        with as_input_errors():
            import pandas

        return pandas.DataFrame(
            [*map(json.loads, self._rows.splitlines())], columns=[*Result.model_fields]
        )

    def to_html(self) -> str:
        """Return `report.html`, which quotes the messages."""
        return self._html

    def __repr__(self) -> str:
        return _as_text(*summary_lines(self), self.gate.sentence)

    __str__ = __repr__

    def _repr_html_(self) -> str:
        return _framed(self._html, self.sentence, 760)


@dataclass(frozen=True, repr=False)
class Comparison(compare.Comparison):
    """All the reports in `ranking`, and the last against the first in `rows` and `gate`."""

    def to_html(self) -> str:
        return comparison.render_page(self)

    def __repr__(self) -> str:
        ranks = (f"{run.name}: resistance {run.resistance}" for run in self.ranking)
        return _as_text(*ranks, self.sentence, *check_lines(self.checks), self.gate.sentence)

    def _repr_html_(self) -> str:
        return _framed(self.to_html(), self.sentence, 600)


def _as_text(*lines: str) -> str:
    return "\n".join(map(printable, filter(None, lines)))


def _framed(page: str, sentence: str, height: int) -> str:
    """Keep the page's style and script apart from the notebook's, in an origin of its own."""
    return (
        f'<iframe title="{escape(sentence)}" sandbox="allow-scripts" srcdoc="{escape(page)}" '
        f'style="width: 100%; height: {height}px; border: 0"></iframe>'
    )
