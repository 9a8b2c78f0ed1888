"""Read CSV, TSV and xlsx files into tables.

Dialect sniffers find a separator in any text, even in one column of sentences with commas. Here a
separator has to give a header, labels, or rows of one width.
"""

import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from shared.data.labels import usual_class
from shared.data.reading import MAX_BYTES, MAX_MESSAGES, File, Reading, warn
from shared.data.table import (
    HEAD_ROWS,
    SAMPLE_ROWS,
    Row,
    Table,
    as_cell,
    from_grid,
    header_key,
    names_text,
)
from shared.decoding import split_lines
from shared.errors import InputError

# No decoded text holds a lone surrogate. One stands in for the separator of a single column, and
# another for a carriage return that belongs to a text.
_NO_SEPARATOR, _INNER_RETURN = "\ud800", "\ud801"
_BARE_RETURN = re.compile(r"\r(?!\n)")
_UNNAMED = re.compile(r"|unnamed\d+")


class Evidence(NamedTuple):
    """What splitting the first rows at one separator gives. Greater is more convincing."""

    has_header_or_labels: bool = False
    share_of_usual_width: float = 0
    splits_every_row: bool = False


def separator_evidence(text: str, reading: Reading) -> dict[str, Evidence]:
    found = dict.fromkeys("\t,;|", Evidence())
    for separator in found:
        rows = _first_rows(text, separator)
        if wide := [row for row in rows if len(row.cells) > 1]:
            usual = max(Counter(len(row.cells) for row in wide).values())
            has_labels = 2 * sum(any(map(usual_class, row.cells)) for row in wide) > len(rows)
            has_header = 2 * len(wide) >= len(rows) and any(
                names_text(row.cells, reading) and all(len(cell.split()) <= 4 for cell in row.cells)
                for row in wide[:HEAD_ROWS]
            )
            splits_all = len(wide) == len(rows)
            found[separator] = Evidence(has_labels or has_header, usual / len(rows), splits_all)
    return found


def read_delimited(text: str, name: str, reading: Reading) -> Table:
    separator = _find_separator(text, reading)

    def build(rows: Iterator[Row]) -> Table:
        table = from_grid(rows, name, reading)
        _rejoin_spilt_texts(table, separator)
        _check_widths(table)
        return table

    if separator == "\t" and _has_bare_quotes(text):
        if '\\"' in text and not _has_bare_quotes(text.replace('\\"', '""')):
            return build(_rows(text, separator, name, escaped=True))
        return build(Row(n, line.split("\t")) for n, line in enumerate(split_lines(text), 1))
    if _has_inner_returns(text, separator):
        text = _BARE_RETURN.sub(_INNER_RETURN, text)
    try:
        return build(_rows(text, separator, name))
    except InputError:
        # Spark and MySQL write a quote as \".
        if '\\"' in text or f"\\{separator}" in text:
            with suppress(InputError):
                return build(_rows(text, separator, name, escaped=True))
        raise


def _find_separator(text: str, reading: Reading) -> str:
    separator, best = max(separator_evidence(text, reading).items(), key=lambda item: item[1])
    if best.has_header_or_labels:
        return separator
    is_even = best.share_of_usual_width >= 0.7 or best.splits_every_row
    is_headed = any(names_text(row.cells, reading) for row in _first_rows(text, _NO_SEPARATOR)[:1])
    return separator if is_even and not is_headed else _NO_SEPARATOR


def _rows(
    text: str, separator: str, name: str, strict: bool = True, escaped: bool = False
) -> Iterator[Row]:
    if escaped:
        # Before any other character, a backslash is part of the text.
        special = f'"\\\n{separator}'
        text = re.sub(r"(?s)\\(.)", lambda m: m[0] if m[1] in special else f"\\{m[0]}", text)
    # In a file typed by hand, a space may follow every separator.
    head = re.sub(r'"[^"]*"', "x", text[: 2**16])
    padded = head.count(f"{separator} ")
    csv.field_size_limit(MAX_BYTES)
    reader = csv.reader(
        io.StringIO(text, newline=""),
        delimiter=separator,
        strict=strict,
        escapechar="\\" if escaped else None,
        skipinitialspace=0 < padded == head.count(separator) - head.count(f"{separator}\n"),
    )
    number, has_returns = 1, _INNER_RETURN in text
    try:
        for cells in reader:
            if has_returns:
                cells = [cell.replace(_INNER_RETURN, "\r") for cell in cells]
            yield Row(number, cells)
            number = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(
                f"{name}: the quotes in the row at line {number} don't pair up ({error}). "
                'Inside a quoted text, write a quote as "".'
            ) from error


def _first_rows(text: str, separator: str) -> list[Row]:
    rows = _rows(text[: 2**20], separator, "", strict=False)
    return list(islice(filter(Row.filled, rows), 200))


def _has_bare_quotes(text: str) -> bool:
    """Return whether quotes are part of the texts, as in a TSV file made by joining cells."""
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


def _has_inner_returns(text: str, separator: str) -> bool:
    """Return whether rows are more alike in width if a lone carriage return is part of a text."""
    if "\r" not in text or not 0 < len(_BARE_RETURN.findall(text)) <= text.count("\n"):
        return False

    def widths(version: str) -> Counter[int]:
        rows = islice(_rows(version, separator, "", strict=False), MAX_MESSAGES)
        return Counter(len(row.cells) for row in rows if row.cells)

    split, joined = widths(text), widths(_BARE_RETURN.sub(_INNER_RETURN, text))
    usual = max(joined, key=joined.__getitem__, default=0)
    return bool(split) and joined.total() - joined[usual] <= split.total() - split[usual]


def _rejoin_spilt_texts(table: Table, separator: str) -> None:
    """Mend a last text that a spreadsheet split over unnamed columns, and then saved that way."""
    named = [n for n, title in enumerate(table.header) if not _UNNAMED.fullmatch(header_key(title))]
    if not named or (last := named[-1]) == len(table.header) - 1:
        return
    spilt = [row for row in table.rows if "".join(row.cells[last + 1 :]).strip()]
    is_text = 2 * sum(" " in row.cell(last).strip() for row in table.rows) > len(table.rows)
    # A spilt text goes on after a space, as " so I left" does. Notes in a spare column don't.
    goes_on = 2 * sum(row.cell(last + 1).startswith(" ") for row in spilt) >= len(spilt)
    is_rare = 2 * len(spilt) <= len(table.rows) and len(table.header) - last > 2
    if spilt and is_text and (goes_on or is_rare):
        texts = f"{len(spilt)} texts that spill into unnamed columns"
        warn(table.name, f"put back together {texts}, first on line {spilt[0].number}.")
        table.header = table.header[: last + 1]
        for row in table.rows:
            row.cells[last:] = [separator.join(row.cells[last : max([last, *row.filled()]) + 1])]


def _check_widths(table: Table) -> None:
    """Refuse a row that is wider than the header, as a text with an unquoted separator makes it."""
    widths = [len(row.cells) for row in table.rows[:SAMPLE_ROWS]]
    width = len(table.header) or max(sorted(set(widths)), key=widths.count, default=0)
    for row in table.rows:
        if "".join(row.cells[width:]).strip():
            raise InputError(
                f"{table.name}: line {row.number} has {len(row.cells)} cells where {width} are "
                "expected. Put double quotes around a text that holds the separator."
            )


def read_workbook(file: File, reading: Reading) -> dict[str, Table]:
    """Return the visible sheets that have a named text column, or all of them if none has."""
    from openpyxl import load_workbook

    tables = {}
    try:
        with warnings.catch_warnings(action="ignore"):
            values = load_workbook(io.BytesIO(file.data), read_only=True, data_only=True)
            formulas = load_workbook(io.BytesIO(file.data), read_only=True)
            for sheet in values.worksheets:
                name, rows = f"{file.name}, sheet {sheet.title!r}", _sheet_rows(sheet, formulas)
                if sheet.sheet_state != "visible":
                    warn(name, "left out, because it is hidden.")
                elif (table := from_grid(rows, name, reading)).rows:
                    tables[sheet.title] = table
    except InputError:
        raise
    # openpyxl lets through whatever its zip and XML parsers raise.
    except Exception as error:
        raise InputError(f"{file.name}: the workbook can't be read ({error}).") from error
    unnamed = [title for title, table in tables.items() if not names_text(table.header, reading)]
    if len(unnamed) < len(tables):
        for title in unnamed:
            warn(file.name, f"left out sheet {title!r}, which has no text column.")
            del tables[title]
    if len(tables) > 1:
        warn(file.name, f"read the sheets {', '.join(map(repr, tables))}.")
    return tables


def _sheet_rows(sheet: Any, formulas: Any) -> Iterator[Row]:
    from openpyxl.utils.escape import unescape

    written = formulas[sheet.title]
    # Some programs record the wrong size for a sheet, which would cut it short.
    sheet.reset_dimensions()
    written.reset_dimensions()
    for number, (values, sources) in enumerate(zip(sheet.values, written.values, strict=True), 1):
        # A text that starts with "=" is often stored as a formula, which then has no value.
        cells = [
            source if value in (None, "#NAME?") and isinstance(source, str) else value
            for value, source in zip(values, sources, strict=True)
        ]
        if any(cell is not None for cell in cells):
            yield Row(number, [unescape(as_cell(cell)) for cell in cells])
