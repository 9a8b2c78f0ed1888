"""CSV, TSV and their kin."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from shared.data import limits
from shared.data.labels import usual_class
from shared.data.table import HEAD_ROWS, Columns, Row, Table, check_widths, from_grid, names_text
from shared.data.text import split_lines
from shared.errors import InputError

SEPARATORS = "\t,;|"
# Stands in for the separator of a file with one column. No text holds a lone surrogate.
_NO_SEPARATOR = "\ud800"
_SAMPLE_LENGTH = 2**20
_SAMPLE_ROWS = 200


def read_delimited(text: str, name: str, columns: Columns) -> Table:
    separator = _find_separator(text, columns)
    rows = _raw_rows(text) if separator == "\t" and _has_bare_quotes(text) else None
    table = from_grid(rows or _rows(text, separator, name), name, columns)
    check_widths(table)
    return table


class _Evidence(NamedTuple):
    """What splitting the first rows at one separator yields. Greater is more convincing."""

    has_header_or_labels: bool = False
    share_of_usual_width: float = 0
    splits_every_row: bool = False


def _find_separator(text: str, columns: Columns) -> str:
    evidence = {separator: _evidence(text, separator, columns) for separator in SEPARATORS}
    best = max(evidence, key=evidence.__getitem__)
    if evidence[best].has_header_or_labels:
        return best
    if any(names_text(row.cells, columns) for row in _sample(text, _NO_SEPARATOR)[:1]):
        return _NO_SEPARATOR
    is_regular = evidence[best].share_of_usual_width >= 0.7 or evidence[best].splits_every_row
    return best if is_regular else _NO_SEPARATOR


def is_table(text: str, columns: Columns) -> bool:
    """Whether a file that could be plain lines has a header, labels, or a tab in each line."""
    evidence = {separator: _evidence(text, separator, columns) for separator in SEPARATORS}
    return evidence["\t"].share_of_usual_width >= 0.9 or any(
        found.has_header_or_labels and found.share_of_usual_width >= 0.5
        for found in evidence.values()
    )


def _evidence(text: str, separator: str, columns: Columns) -> _Evidence:
    rows = _sample(text, separator)
    wide = [row for row in rows if len(row.cells) > 1]
    if not wide:
        return _Evidence()
    [(_, usual)] = Counter(len(row.cells) for row in wide).most_common(1)
    has_labels = 2 * sum(any(map(usual_class, row.cells)) for row in wide) > len(rows)
    has_header = 2 * len(wide) >= len(rows) and any(
        names_text(row.cells, columns) and all(len(cell.split()) <= 4 for cell in row.cells)
        for row in wide[:HEAD_ROWS]
    )
    return _Evidence(has_labels or has_header, usual / len(rows), len(wide) == len(rows))


def _sample(text: str, separator: str) -> list[Row]:
    rows: list[Row] = []
    with suppress(InputError):
        found = _rows(text[:_SAMPLE_LENGTH], separator, "", strict=False)
        rows.extend(islice((row for row in found if row.filled()), _SAMPLE_ROWS))
    return rows


def _rows(text: str, separator: str, name: str, strict: bool = True) -> Iterator[Row]:
    csv.field_size_limit(limits.MAX_BYTES)
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=separator,
        strict=strict,
        skipinitialspace=_is_padded(text, separator),
    )
    number = 1
    try:
        for cells in reader:
            yield Row(number, cells)
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{name}: the quotes in the row at line {number} don't pair up ({error}). "
            'Inside a quoted text, write a quote as "".'
        ) from error


def _is_padded(text: str, separator: str) -> bool:
    """Whether a space follows every separator, as in a file typed by hand."""
    head = re.sub(r'"[^"]*"', "x", text[: _SAMPLE_LENGTH // 16])
    return head.count(separator) == head.count(f"{separator} ") + head.count(f"{separator}\n") and (
        f"{separator} " in head
    )


def _has_bare_quotes(text: str) -> bool:
    """Whether quotes are part of the texts, as in a TSV file made by joining cells with tabs."""
    if '"' not in text:
        return False
    lines = [line for line in split_lines(text) if line]
    [(tabs, count)] = Counter(line.count("\t") for line in lines).most_common(1)
    try:
        rows = [row for row in _rows(text, "\t", "") if row.cells]
    except InputError:
        return True
    # Where every line is a whole row, a quote that joins lines is not quoting.
    joins_rows = tabs > 0 and count == len(lines) > len(rows)
    # A program that quotes would have quoted a cell that holds a quote.
    unquoted = re.sub(r'(?<![^\t\n])"(?:[^"]|"")*+"', "", text)
    return joins_rows or (len(rows) == len(lines) and '"' in unquoted)


def _raw_rows(text: str) -> Iterator[Row]:
    for number, line in enumerate(split_lines(text), 1):
        yield Row(number, line.split("\t"))
