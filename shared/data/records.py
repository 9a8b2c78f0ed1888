"""JSON and JSON Lines."""

import json
import logging
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import zip_longest
from typing import Any

import ijson

from shared.data import limits
from shared.data.exports import plain_records
from shared.data.labels import usual_class
from shared.data.reading import Reading
from shared.data.table import (
    Columns,
    ListCell,
    Row,
    Table,
    as_cell,
    from_grid,
    header_key,
    names_text,
)
from shared.errors import InputError

logger = logging.getLogger(__name__)

_SPACE = re.compile(r"\s*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_CONTROLS_AS_SPACES = bytes(max(byte, 32) for byte in range(256))
# Numbers stay as they are written, so that the text 1.50 is not read as 1.5.
_DECODER = json.JSONDecoder(
    parse_float=str, parse_int=str, parse_constant=lambda _: None, strict=False
)


def is_json(text: str, name: str) -> bool:
    """Whether the text opens with a JSON object or array that ends its line."""
    start = _skip_space(text, 0)
    if not text.startswith(("{", "["), start):
        return False
    _check_lengths(text, name)
    try:
        _, end = _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        return False
    return not text[end : end + 100].partition("\n")[0].strip()


def read_json(text: str, name: str, reading: Reading) -> Table:
    """One document, or one after another as in JSON Lines."""
    columns = reading.columns
    _check_lengths(text, name)
    try:
        records = limits.take(_documents(text, name), name)
        if len(records) == 1:
            records = _unwrap(records[0], name, columns)
        limits.check_count(len(records), name)
        if (plain := plain_records(records, reading)) is not None:
            return from_records(plain, name)
        return _table(records, name, columns)
    except RecursionError as error:
        raise InputError(f"{name}: the JSON is nested too deeply.") from error


def from_records(records: Iterable[dict[str, Any] | None], name: str) -> Table:
    """Keys that differ only in case or spacing are one column. `a.b` is a nested field.

    None stands for a record that is left out, so that the others keep their numbers.
    """
    header: list[str] = []
    places: dict[str, int] = {}
    by_key: dict[str, int] = {}
    rows = []
    for number, record in enumerate(records, 1):
        if record is None:
            continue
        cells: dict[int, str] = {}
        for key, value in _fields(record):
            if key not in places:
                place = by_key.setdefault(header_key(key), len(header))
                places[key] = len(header) if place in cells else place
                if places[key] == len(header):
                    header.append(key)
                    limits.check_columns(len(header), name)
            cells[places[key]] = _cell(value)
        rows.append(Row(number, [cells.get(place, "") for place in range(len(header))]))
    return Table(name, header, _mend(rows, name))


def from_rows(rows: list[list[Any]], name: str, columns: Columns) -> Table:
    """Rows from a program, which have no title, and a header only if the first names the text."""
    grid = _grid(rows, name)
    if names_text(grid[0].cells, columns):
        return from_grid(grid, name, columns)
    return Table(name, None, grid)


def _grid(rows: list[list[Any]], name: str) -> list[Row]:
    return _mend([Row(number, [*map(_cell, row)]) for number, row in enumerate(rows, 1)], name)


def _check_lengths(text: str, name: str) -> None:
    """Refuse a first document with too many records as it streams by, before they are built.

    `json` then reads it, since ijson refuses NaN and raw line breaks, and rewrites numbers.
    """
    if text.count(",") < limits.MAX_MESSAGES:
        return
    data = text.encode(errors="replace").replace(b"NaN", b"0").translate(_CONTROLS_AS_SPACES)
    lengths = [0]
    with suppress(ijson.JSONError, ValueError):
        for event, _ in ijson.basic_parse(data):
            if event in ("end_array", "end_map"):
                lengths.pop()
                if len(lengths) == 1:
                    return
            elif event != "map_key":
                lengths[-1] += 1
                limits.check_count(lengths[-1], name)
                if event in ("start_array", "start_map"):
                    lengths.append(0)


def _documents(text: str, name: str) -> Iterator[Any]:
    position = _skip_space(text, 0)
    while position < len(text):
        try:
            document, end = _DECODER.raw_decode(text, position)
        except json.JSONDecodeError as error:
            start = text.count("\n", 0, position) + 1
            raise InputError(
                f"{name}: the JSON that starts on line {start} is not valid "
                f"({error.msg}: line {error.lineno}, column {error.colno})."
            ) from error
        yield document
        position = _skip_space(text, end)


def _skip_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _unwrap(document: Any, name: str, columns: Columns) -> list[Any]:
    """The records in a lone document, in the shapes that exports and data frames have."""
    if not isinstance(document, dict):
        return _list(document)
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    nested = [key for key, items in lists.items() if items and isinstance(items[0], dict | list)]
    of_records = [key for key in nested if _has_text(lists[key][0], columns)]
    # An API's answer may have a "message" of its own beside the records.
    if _has_text(document, columns) and ("text" in document or not of_records):
        return [document]
    if "columns" in lists and "data" in lists:
        header = [as_cell(title) for title in lists["columns"]]
        return [dict(zip(header, _list(row), strict=False)) for row in lists["data"]]
    if lists and all(map(usual_class, document)):
        return [
            {"label": label} | (item if isinstance(item, dict) else {"text": item})
            for label, items in lists.items()
            for item in items
        ]
    if len(found := of_records or nested) > 1:
        raise InputError(
            f"{name}: more than one list could hold the messages: "
            f"{', '.join(map(repr, found))}. Save one of them as a file of its own."
        )
    if found:
        return lists[found[0]]
    if lists:
        return [dict(zip(lists, row, strict=True)) for row in zip_longest(*lists.values())]
    values = list(document.values())
    if not all(isinstance(value, dict) for value in values):
        return [document]
    if names_text(list(document), columns) and not _has_text(values[0], columns):
        indexes = dict.fromkeys(index for column in values for index in column)
        return [{key: column.get(index) for key, column in document.items()} for index in indexes]
    return _unwrap(values[0], name, columns) if len(values) == 1 else values


def _has_text(record: Any, columns: Columns) -> bool:
    return isinstance(record, dict) and names_text(
        [key for key, value in _fields(record) if isinstance(value, str)], columns
    )


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _table(records: list[Any], name: str, columns: Columns) -> Table:
    if records and all(isinstance(record, list) for record in records):
        return from_grid(_grid(records, name), name, columns)
    for number, record in enumerate(records, 1):
        if not isinstance(record, dict | str):
            raise InputError(
                f"{name}: record {number} is not a text or an object such as "
                '{"text": "...", "label": "..."}.'
            )
    return from_records(
        (record if isinstance(record, dict) else {"text": record} for record in records), name
    )


def _fields(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _fields(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _cell(value: Any) -> str:
    return ListCell(map(_cell, value)) if isinstance(value, list) else as_cell(value)


def _without_surrogates(cell: str) -> str:
    return _SURROGATE.sub("\ufffd", cell) if _SURROGATE.search(cell) else cell


def _mend(rows: list[Row], name: str) -> list[Row]:
    """JSON can escape half of a character, as an export that cuts an emoji in two does."""
    broken = []
    for i, row in enumerate(rows):
        if any(not cell.isascii() and _SURROGATE.search(cell) for cell in row.cells):
            rows[i] = Row(row.number, [*map(_without_surrogates, row.cells)])
            broken.append(row.number)
    if broken:
        logger.warning(
            "%s: half of a character was read as U+FFFD in %d of %d records, first in record %d.",
            *(name, len(broken), len(rows), broken[0]),
        )
    return rows
