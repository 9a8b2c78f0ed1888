"""The table that every tabular format is read into, built from records or from a grid of cells."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from shared.data.labels import USUAL_CLASSES, tidy_label
from shared.data.reading import MAX_COLUMNS, Reading, take, warn
from shared.errors import InputError

# Column names, as `header_key` spells them. A name in an earlier set wins over a later one.
TEXT_NAMES = (
    {"text"},
    {"original"},
    {"message", "body", "content", "sms", "msg", "sentence", "review", "tweet", "document"}
    | {"messagetext", "messagebody", "emailtext", "emailbody", "bodytext", "smstext", "fulltext"}
    | {"commenttext", "reviewtext", "texts", "messages"},
    {"email", "mail", "comment", "post", "prompt"},
)
LABEL_NAMES = (
    {"label"},
    {"labels", "class", "category", "target", "labeltext", "labelname", "classification"}
    | {"spamham", "hamspam", "sentiment", "emailtype"},
    {"type", "spam", "isspam", "tag", "verdict"},
)
_ANY_TEXT_NAME, _ANY_LABEL_NAME = set[str]().union(*TEXT_NAMES), set[str]().union(*LABEL_NAMES)
# How far down a header is looked for, and how many rows decide what a column holds.
HEAD_ROWS = 20
SAMPLE_ROWS = 2_000
_SURROGATE = re.compile("[\ud800-\udfff]")


class ListCell(str):
    """A cell that was a list. As a text it is the items joined by commas; as a label, several."""

    items: tuple[str, ...]


@dataclass(slots=True)
class Row:
    """A row of cells. `number` is the line or row that an editor shows."""

    number: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def filled(self) -> list[int]:
        """Return the columns in which this row has more than white space."""
        return [column for column, cell in enumerate(self.cells) if cell.strip()]


@dataclass
class Table:
    """Rows, and a header that is empty if the source has none. `name` is shown to the user."""

    name: str
    header: list[str]
    rows: list[Row]


def header_key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def names_text(cells: Iterable[str], reading: Reading) -> bool:
    """Return whether one of the cells is a name for the text column."""
    names = _ANY_TEXT_NAME | _names_in(reading.text_column)
    return any(header_key(cell) in names for cell in cells if len(cell) < 100)


def _names_in(option: str | None) -> set[str]:
    """Return the names, but not the numbers, in a column option such as "subject,body"."""
    keys = map(header_key, [option, *option.split(",")] if option else [])
    return {key for key in keys if key and not key.isdecimal()}


def as_cell(value: Any) -> str:
    """Write a value as a person would type it: 1.0 is "1", and a missing value is empty."""
    if isinstance(value, str):
        return value
    if type(value) is int:  # The other common case is spared the checks below.
        return str(value)
    match value := as_python(value):
        case list() | tuple() | set() | frozenset():
            items = tuple(map(as_cell, value))
            cell = ListCell(", ".join(items))
            cell.items = items
            return cell
        case bytes():
            return value.decode(errors="replace")
        case float() if value.is_integer():
            return str(int(value))
        case _:
            return "" if is_missing(value) else str(value)


def as_python(value: Any) -> Any:
    """Return an array as a list, and a numpy scalar as a Python one."""
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(type(value), method):
            return getattr(value, method)()
    return value


def is_missing(value: Any) -> bool:
    is_nan = isinstance(value, float) and value != value
    return value is None or is_nan or type(value).__name__ in ("NAType", "NaTType")


def flat_fields(record: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield a record's keys and values. A nested field has a key such as `mail.body`."""
    for key, value in record.items():
        if not isinstance(value, str) and isinstance(value, Mapping):
            yield from flat_fields(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def from_records(records: Iterable[Mapping[Any, Any] | str | None], name: str) -> Table:
    """Build a table in which keys that differ only in case or spacing are one column.

    A string is a record with a text alone. None is a record that is left out, but still counted.
    """
    header: list[str] = []
    places: dict[str, int] = {}
    by_key: dict[str, int] = {}
    rows = []
    for number, record in enumerate(records, 1):
        if record is None:
            continue
        cells: dict[int, str] = {}
        for key, value in [("text", record)] if isinstance(record, str) else flat_fields(record):
            if key not in places:
                place = by_key.setdefault(header_key(key), len(header))
                places[key] = len(header) if place in cells else place
                if places[key] == len(header):
                    header.append(key)
                if len(header) > MAX_COLUMNS:
                    raise InputError(
                        f"{name}: the records have more than the limit of {MAX_COLUMNS:,} "
                        "different fields. Keep the text and the label."
                    )
            cells[places[key]] = as_cell(value)
        rows.append(Row(number, [cells.get(place, "") for place in range(len(header))]))
    return Table(name, header, _without_surrogates(rows, name))


def as_grid(rows: Iterable[Iterable[Any]], name: str) -> list[Row]:
    """Turn rows of typed values into rows of cells."""
    grid = [Row(number, [*map(as_cell, row)]) for number, row in enumerate(rows, 1)]
    return _without_surrogates(grid, name)


def _without_surrogates(rows: list[Row], name: str) -> list[Row]:
    """Replace halves of characters, which an export leaves when it cuts an emoji in two."""
    broken = [
        row
        for row in rows
        if not (text := "".join(row.cells)).isascii() and _SURROGATE.search(text)
    ]
    for row in broken:
        row.cells = [_SURROGATE.sub("\ufffd", c) if _SURROGATE.search(c) else c for c in row.cells]
    if broken:
        where = f"{len(broken)} of {len(rows)} records, first in record {broken[0].number}"
        warn(name, f"half of a character was read as U+FFFD in {where}.")
    return rows


def from_grid(grid: Iterable[Row], name: str, reading: Reading) -> Table:
    """Build a table from rows that may include a title, a header and empty rows."""
    rows = [row for row in take(grid, name) if "".join(row.cells).strip()]
    if not rows:
        return Table(name, [], [])
    start, has_header = _find_start(rows, reading)
    if start:
        warn(name, f"took what stands above row {rows[start].number} for a title, not a message.")
    if not has_header:
        return Table(name, [], rows[start:])
    header = rows[start].cells
    body = [row for row in rows[start + 1 :] if row.cells != header or len(header) == 1]
    if repeats := len(rows) - start - 1 - len(body):
        warn(name, f"left out {repeats} rows that repeat the header.")
    return Table(name, header, body)


def _find_start(rows: Sequence[Row], reading: Reading) -> tuple[int, bool]:
    """Return the index of the first row below any title, and whether that row is a header."""
    sample = rows[:SAMPLE_ROWS]
    is_wide = 2 * sum(len(row.filled()) > 1 for row in sample) >= len(sample)
    head = takewhile(lambda row: not _has_label(row), rows[: HEAD_ROWS if is_wide else 3])
    named = [
        index
        for index, row in enumerate(head)
        if names_text(row.cells, reading) and not _shares_a_label(row, sample)
    ]
    if named:
        # A lone "Messages" above the real header is a title.
        return next((index for index in named if len(rows[index].filled()) > 1), named[0]), True
    start = 0
    while is_wide and _is_title(rows[start], last=rows[-1]):
        start += 1
    return start, _is_header(rows[start], sample[start + 1 :], reading)


def _is_title(row: Row, last: Row) -> bool:
    filled = row.filled()
    return len(filled) == 1 and filled[0] <= last.filled()[0] and not _has_label(row)


def _has_label(row: Row) -> bool:
    """Return whether the row says spam or ham, other than in a header such as "text,spam"."""
    keys = {header_key(cell) for cell in row.cells}
    is_header = "spam" in keys and "ham" not in keys and keys & {"text", "message", "body", "email"}
    return not is_header and any(tidy_label(cell) in USUAL_CLASSES for cell in row.cells)


def _shares_a_label(row: Row, rows: Sequence[Row]) -> bool:
    """Return whether a cell recurs in its column, as the label of the text "message" would."""
    return any(
        other.cell(column) == row.cells[column] and other.cells != row.cells
        for column in row.filled()
        if header_key(row.cells[column]) not in _ANY_TEXT_NAME | _ANY_LABEL_NAME
        for other in rows
    )


def _is_header(first: Row, rest: Sequence[Row], reading: Reading) -> bool:
    """Return whether a first row that names no text column, such as "v1,v2", is a header."""
    if _has_label(first) or not rest:
        return False
    if (_ANY_LABEL_NAME | _names_in(reading.label_column)) & {*map(header_key, first.cells)}:
        return True
    if any(len(cell.split()) > 3 for cell in first.cells):
        return False
    for column in first.filled():
        below = {tidy_label(row.cell(column)) for row in rest}
        is_repeating = 2 * len(below) <= len(rest) or below <= USUAL_CLASSES
        if is_repeating and tidy_label(first.cells[column]) not in below:
            return True
    return False
