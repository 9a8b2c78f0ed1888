"""Results as CSV that a spreadsheet opens without running any of it."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from attacker.core.results import Result
from shared.outputs import OutputKind

_FIELDS = (
    *("status", "label", "target_label", "original", "rewrite"),
    *("queries", "similarity", "edit_rate", "detail"),
)
_AFTER_THE_SCORES = ("reason", "grade", "attack", "id")


def _is_export(path: Path) -> bool:
    """Tell an export from a copy that a spreadsheet saved, which may hold the user's own notes."""
    with path.open(encoding="utf-8", newline="") as file:
        header = file.readline()
    first, last = (",".join(f'"{name}"' for name in part) for part in (_FIELDS, _AFTER_THE_SCORES))
    return header.startswith(f"\ufeff{first},") and header.endswith(f",{last}\r\n")


RESULTS_CSV = OutputKind("a CSV of results", _is_export)


def render_csv(results: Sequence[Result]) -> str:
    """One row for each result. The byte order mark tells Excel that it is UTF-8."""
    classes = sorted(
        {name for r in results for name in (r.scores_before or {}) | (r.scores_after or {})}
    )
    out = io.StringIO()
    # Quoted throughout, so that a reader that splits on ";" or tabs starts no new cell mid-text.
    writer = csv.writer(out, quoting=csv.QUOTE_ALL)
    scored = [f"{when}_{name}" for when in ("before", "after") for name in classes]
    writer.writerow([*_FIELDS, *scored, "change", *_AFTER_THE_SCORES])
    for result in results:
        cells = [getattr(result, field) for field in _FIELDS]
        for scores in (result.scores_before or {}, result.scores_after or {}):
            cells += [scores.get(name) for name in classes]
        cells += [getattr(result, field) for field in ("change", *_AFTER_THE_SCORES)]
        writer.writerow([as_text(cell) if isinstance(cell, str) else cell for cell in cells])
    return "\ufeff" + out.getvalue()


def as_text(cell: str) -> str:
    """An apostrophe in front makes a spreadsheet treat a would-be formula as text."""
    formula = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(tuple("=+-@＝＋－＠"))
    return f"'{cell}" if formula else cell
