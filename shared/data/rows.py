"""A table's rows as messages."""

import logging
import re
from collections.abc import Sequence
from functools import cache

from shared.data.columns import FLAG_VALUES, choose_columns
from shared.data.labels import tidy_label, whole_number
from shared.data.mailboxes import decode_mail_cells
from shared.data.reading import Entry, Reading
from shared.data.table import ListCell, Row, Table

logger = logging.getLogger(__name__)

_LIST_SEPARATOR = re.compile("[,;|]")


def table_entries(table: Table, place: str, reading: Reading) -> list[Entry]:
    """One entry a row. `place` names the table in the ids of rows that have none of their own."""
    if not table.rows:
        return []
    reading.used |= {"--text-column", "--label-column"}
    choice = choose_columns(table, reading.columns, reading.picks_labels)
    if choice.label is not None:
        labels = _column_labels([row.cell(choice.label) for row in table.rows], table, reading)
    else:
        labels = _flag_labels(table, choice.flags)
    entries = [
        Entry(
            _text(row, choice.texts),
            row_labels,
            (choice.id is not None and row.cell(choice.id).strip()) or f"{place}:{row.number}",
        )
        for row, row_labels in zip(table.rows, labels, strict=True)
    ]
    decode_mail_cells(entries, reading)
    return entries


def _text(row: Row, columns: Sequence[int]) -> str:
    if len(columns) == 1:
        return str(row.cell(columns[0]))
    return "\n".join(cell for column in columns if (cell := row.cell(column)).strip())


def _flag_labels(table: Table, flags: Sequence[int]) -> list[tuple[str, ...]]:
    # A nested field, such as `cats.spam`, is named by its last part.
    names = {column: (table.header or [])[column].rpartition(".")[2] for column in flags}
    is_set = cache(lambda cell: FLAG_VALUES.get(tidy_label(whole_number(cell)) or "", False))
    return [
        tuple(name for column, name in names.items() if is_set(row.cell(column)))
        for row in table.rows
    ]


def _column_labels(cells: Sequence[str], table: Table, reading: Reading) -> list[tuple[str, ...]]:
    written = {cell for cell in cells if not isinstance(cell, ListCell)}
    labels = {cell: _split(cell, reading.picks_labels) for cell in written}
    alone = {cell.strip() for cell in written}
    joined = [
        cell
        for cell in sorted(written)
        if len(labels[cell]) == 1 < len(parts := _split(cell, at_separators=True))
        and alone.intersection(parts)
    ]
    if joined:
        logger.warning(
            "%s: took %r for one label. If rows have several labels, --pick-label chooses one.",
            *(table.name, joined[0]),
        )
    return [cell.items if isinstance(cell, ListCell) else labels[cell] for cell in cells]


def _split(cell: str, at_separators: bool) -> tuple[str, ...]:
    """A data frame writes a list into a CSV file as `['a', 'b']`."""
    cell = whole_number(cell).strip()
    if re.fullmatch(r"\[(?:['\"\d].*)?\]", cell):
        return tuple(a or b or c for a, b, c in re.findall(r"'([^']*)'|\"([^\"]*)\"|(\d+)", cell))
    parts = _LIST_SEPARATOR.split(cell) if at_separators else [cell]
    return tuple(part.strip() for part in parts if tidy_label(part))
