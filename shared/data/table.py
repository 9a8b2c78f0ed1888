"""What every tabular format is read into, and how its header is found."""

import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

from shared.data import limits
from shared.data.labels import USUAL_CLASSES, tidy_label
from shared.errors import InputError

logger = logging.getLogger(__name__)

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
# How far down a header is looked for, and how many rows decide what a column holds.
HEAD_ROWS = 20
SAMPLE_ROWS = 2_000


class ListCell(str):
    """A cell that was a list. As a text it is its items with commas; as a label, several."""

    items: tuple[str, ...]

    def __new__(cls, items: Iterable[str]) -> "ListCell":
        kept = tuple(items)
        cell = super().__new__(cls, ", ".join(kept))
        cell.items = kept
        return cell


@dataclass(frozen=True, slots=True)
class Row:
    """`number` is the line or row that an editor shows."""

    number: int
    cells: Sequence[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    def filled(self) -> list[int]:
        return [column for column, cell in enumerate(self.cells) if cell.strip()]


@dataclass(frozen=True, slots=True)
class Table:
    name: str
    header: Sequence[str] | None
    rows: Sequence[Row]


@dataclass(frozen=True, slots=True)
class Columns:
    """The columns that the user named, by header or by position from 1, with commas between."""

    text: str | None = None
    label: str | None = None


def header_key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def as_cell(value: object) -> str:
    """A typed value as it would be typed: 1.0 is "1", and a missing value is empty."""
    match value:
        case str():
            return value
        case None:
            return ""
        case bytes():
            return value.decode(errors="replace")
        case float() if value != value:
            return ""
        case float() if value.is_integer():
            return str(int(value))
        case _:
            return str(value)


def names_text(cells: Iterable[str], columns: Columns) -> bool:
    """Whether one of the cells is a name for the text column."""
    names = set().union(*TEXT_NAMES)
    if columns.text and not columns.text.isdecimal():
        names.update(map(header_key, [columns.text, *columns.text.split(",")]))
        names = {name for name in names if name and not name.isdecimal()}
    return any(header_key(cell) in names for cell in cells if len(cell) < 100)


def from_grid(grid: Iterable[Row], name: str, columns: Columns) -> Table:
    """A table from cells that may have a title above them, a header or none, and empty rows."""
    rows = [row for row in limits.take(grid, name) if "".join(row.cells).strip()]
    if not rows:
        return Table(name, None, [])
    start = _first_named_header(rows, columns)
    has_header = start is not None
    if start is None:
        start = _title_length(rows)
        has_header = _stands_out(rows[start], rows[start + 1 : SAMPLE_ROWS], columns)
    if start:
        logger.warning(
            "%s: took what stands above row %d for a title, not a message.",
            name,
            rows[start].number,
        )
    if not has_header:
        return Table(name, None, rows[start:])
    header = rows[start].cells
    body = [row for row in rows[start + 1 :] if row.cells != header or len(header) == 1]
    if repeats := len(rows) - start - 1 - len(body):
        logger.warning("%s: left out %d rows that repeat the header.", name, repeats)
    return Table(name, header, body)


def check_widths(table: Table) -> None:
    """Refuse a row that spills past the header, as a text with an unquoted separator does."""
    if not table.rows:
        return
    widths = [len(row.cells) for row in table.rows[:SAMPLE_ROWS]]
    width = len(table.header) if table.header else max(sorted(set(widths)), key=widths.count)
    for row in table.rows:
        if "".join(row.cells[width:]).strip():
            raise InputError(
                f"{table.name}: line {row.number} has {len(row.cells)} cells where {width} are "
                "expected. Put double quotes around a text that holds the separator."
            )


def _first_named_header(rows: Sequence[Row], columns: Columns) -> int | None:
    is_wide = _is_wide(rows)
    head = takewhile(lambda row: not _is_data(row), rows[: HEAD_ROWS if is_wide else 3])
    found = [
        index
        for index, row in enumerate(head)
        if names_text(row.cells, columns) and not _shares_a_label(row, rows)
    ]
    # A lone "Messages" above the real header is a title.
    wide = [index for index in found if len(rows[index].filled()) > 1]
    return next(iter(wide or found), None)


def _shares_a_label(row: Row, rows: Sequence[Row]) -> bool:
    """Tells a header from a labelled message whose whole text is a word such as "message"."""
    keys = {column: header_key(row.cells[column]) for column in row.filled()}
    return any(
        other.cell(column) == row.cells[column] and other.cells != row.cells
        for column, key in keys.items()
        if not any(key in names for names in (*TEXT_NAMES, *LABEL_NAMES))
        for other in rows[:SAMPLE_ROWS]
    )


def _is_data(row: Row) -> bool:
    """Whether the row has a label. "spam" may also head a column, as in "text,spam"."""
    keys = {header_key(cell) for cell in row.cells}
    return bool({tidy_label(cell) for cell in row.cells} & USUAL_CLASSES) and not (
        "spam" in keys and "ham" not in keys and keys & {"text", "message", "body", "email"}
    )


def _is_wide(rows: Sequence[Row]) -> bool:
    sample = rows[:SAMPLE_ROWS]
    return 2 * sum(len(row.filled()) > 1 for row in sample) >= len(sample)


def _title_length(rows: Sequence[Row]) -> int:
    """How many leading rows of a wide table hold a single cell that is not a label."""
    if not _is_wide(rows):
        return 0
    return next(
        index
        for index, row in enumerate(rows)
        if len(row.filled()) > 1 or _is_data(row) or row.filled()[0] > rows[-1].filled()[0]
    )


def _stands_out(first: Row, rest: Sequence[Row], columns: Columns) -> bool:
    """Whether a first row of unknown names, such as "v1,v2", is a header."""
    cells = [first.cells[column] for column in first.filled()]
    if _is_data(first) or not rest:
        return False
    if columns.label and not columns.label.isdecimal():
        asked = map(header_key, [columns.label, *columns.label.split(",")])
        names = {name for name in asked if not name.isdecimal()}.union(*LABEL_NAMES)
    else:
        names = set().union(*LABEL_NAMES)
    if any(header_key(cell) in names for cell in cells):
        return True
    if any(len(cell.split()) > 3 for cell in cells):
        return False
    for column in first.filled():
        below = {tidy_label(row.cell(column)) for row in rest}
        is_repeating = 2 * len(below) <= len(rest) or below <= USUAL_CLASSES
        if is_repeating and tidy_label(first.cells[column]) not in below:
            return True
    return False
