"""CSV, TSV and their kin."""

import csv
import io
import logging
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from shared.data import limits
from shared.data.labels import usual_class
from shared.data.table import (
    HEAD_ROWS,
    Columns,
    Row,
    Table,
    check_widths,
    from_grid,
    header_key,
    names_text,
)
from shared.decoding import split_lines
from shared.errors import InputError

logger = logging.getLogger(__name__)

SEPARATORS = "\t,;|"
# Stands in for the separator of a file with one column. No text holds a lone surrogate.
_NO_SEPARATOR = "\ud800"
# Stands in for a carriage return that belongs to a text, while the rows are split.
_INNER_RETURN = "\ud801"
_BARE_RETURN = re.compile(r"\r(?!\n)")
_SAMPLE_LENGTH = 2**20
_SAMPLE_ROWS = 200
_UNNAMED = r"|unnamed\d+"


def read_delimited(text: str, name: str, columns: Columns) -> Table:
    separator = _find_separator(text, columns)
    if separator == "\t" and _has_bare_quotes(text):
        if '\\"' in text and not _has_bare_quotes(text.replace('\\"', '""')):
            return _table(_rows(text, separator, name, escaped=True), separator, name, columns)
        return _table(_raw_rows(text), separator, name, columns)
    if _has_inner_returns(text, separator):
        text = _BARE_RETURN.sub(_INNER_RETURN, text)
    try:
        return _table(_rows(text, separator, name), separator, name, columns)
    except InputError:
        # Spark and MySQL write a quote as \".
        if '\\"' in text or f"\\{separator}" in text:
            with suppress(InputError):
                return _table(_rows(text, separator, name, escaped=True), separator, name, columns)
        raise


def is_regular(text: str, columns: Columns) -> bool:
    """Whether one separator splits nearly every line into the same number of cells."""
    return any(_evidence(text, each, columns).share_of_usual_width >= 0.9 for each in SEPARATORS)


def _table(rows: Iterator[Row], separator: str, name: str, columns: Columns) -> Table:
    table = _rejoin_spills(from_grid(rows, name, columns), separator)
    check_widths(table)
    return table


def _rejoin_spills(table: Table, separator: str) -> Table:
    """A spreadsheet splits an unquoted last text over unnamed columns, and saves it so."""
    header = table.header or []
    named = [n for n, title in enumerate(header) if not re.fullmatch(_UNNAMED, header_key(title))]
    if not named or (last := named[-1]) == len(header) - 1:
        return table
    spilt = [row for row in table.rows if "".join(row.cells[last + 1 :]).strip()]
    is_text = 2 * sum(" " in row.cell(last).strip() for row in table.rows) > len(table.rows)
    # Notes in a spare column don't go on from the text, as " so I left" does.
    goes_on = 2 * sum(row.cell(last + 1).startswith(" ") for row in spilt) >= len(spilt)
    is_rare = 2 * len(spilt) <= len(table.rows) and len(header) - last > 2
    if not (spilt and is_text and (goes_on or is_rare)):
        return table
    logger.warning(
        "%s: put back together %d texts that spill into unnamed columns, first on line %d.",
        *(table.name, len(spilt), spilt[0].number),
    )
    rows = []
    for row in table.rows:
        end = max([last, *row.filled()]) + 1
        rows.append(Row(row.number, [*row.cells[:last], separator.join(row.cells[last:end])]))
    return Table(table.name, header[: last + 1], rows)


def _has_inner_returns(text: str, separator: str) -> bool:
    """Whether a lone carriage return is part of a text: the rows are then more alike in width."""
    returns = len(_BARE_RETURN.findall(text))
    if not returns:
        return False
    split, joined = (
        Counter(len(row.cells) for row in _lenient_rows(version, separator) if row.cells)
        for version in (text, _BARE_RETURN.sub(_INNER_RETURN, text))
    )
    if not split or returns > text.count("\n"):
        return False
    usual = max(joined, key=joined.__getitem__)
    return joined.total() - joined[usual] <= split.total() - split[usual]


def _lenient_rows(text: str, separator: str) -> Iterator[Row]:
    with suppress(InputError):
        yield from islice(_rows(text, separator, "", strict=False), limits.MAX_MESSAGES)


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
    is_even = evidence[best].share_of_usual_width >= 0.7 or evidence[best].splits_every_row
    return best if is_even else _NO_SEPARATOR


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
    found = _lenient_rows(text[:_SAMPLE_LENGTH], separator)
    return list(islice((row for row in found if row.filled()), _SAMPLE_ROWS))


def _rows(
    text: str, separator: str, name: str, strict: bool = True, escaped: bool = False
) -> Iterator[Row]:
    if escaped:
        # Before any other character, a backslash is part of the text.
        special = f'"\\\n{separator}'
        text = re.sub(r"(?s)\\(.)", lambda m: m[0] if m[1] in special else f"\\{m[0]}", text)
    has_returns = _INNER_RETURN in text
    csv.field_size_limit(limits.MAX_BYTES)
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=separator,
        strict=strict,
        escapechar="\\" if escaped else None,
        skipinitialspace=_is_padded(text, separator),
    )
    number = 1
    try:
        for cells in reader:
            if has_returns:
                cells = [cell.replace(_INNER_RETURN, "\r") for cell in cells]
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
