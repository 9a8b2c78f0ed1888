"""Which column of a table holds the texts, and which the labels."""

import logging
import re
from collections.abc import Sequence

from shared.data.labels import USUAL_CLASSES, tidy_label
from shared.data.table import LABEL_NAMES, SAMPLE_ROWS, TEXT_NAMES, Columns, Table, header_key
from shared.errors import InputError
from shared.messages import Message

logger = logging.getLogger(__name__)

NO_COLUMN = "none"
MAX_GUESSED_CLASSES = 50
_LETTER = re.compile(r"[^\W\d_]")


def table_messages(table: Table, columns: Columns) -> list[Message]:
    """One message a row."""
    if not table.rows:
        return []
    chooser = _Chooser(table)
    text, label = chooser.choose(columns)
    return [
        Message(row.cell(text), None if label is None else _label(row.cell(label)))
        for row in table.rows
    ]


def _label(cell: str) -> str | None:
    """Data frames write the label 1 as 1.0 once a column has a gap."""
    return tidy_label(re.sub(r"^\s*(-?\d+)[.,]0+\s*$", r"\1", cell))


class _Chooser:
    """A column is chosen by the user's flag, else by its name, else by what it holds."""

    def __init__(self, table: Table) -> None:
        self._name = table.name
        sample = table.rows[:: len(table.rows) // SAMPLE_ROWS + 1]
        self._header = table.header or []
        width = max(len(self._header), *(len(row.cells) for row in sample))
        self._values = {
            column: [cell for row in sample if (cell := row.cell(column).strip())]
            for column in range(width)
        }
        self._keys = [header_key(name) for name in self._header]

    def choose(self, columns: Columns) -> tuple[int, int | None]:
        wants_labels = (columns.label or "").lower() != NO_COLUMN
        text = self._flagged(columns.text, "text")
        label = self._flagged(columns.label, "label") if wants_labels else None
        if text is None:
            text = self._named(TEXT_NAMES, "text", taken=label)
        if label is None and wants_labels:
            label = self._named(LABEL_NAMES, "label", taken=text)
        if text is None:
            text = self._guess_text(taken=label)
        if label is None and wants_labels:
            label = self._guess_label(taken=text)
        if text == label:
            raise InputError(f"{self._name}: the text and the label can't be the same column.")
        return text, label

    def _flagged(self, name: str | None, role: str) -> int | None:
        if name is None:
            return None
        found = [column for column, title in enumerate(self._header) if title == name] or [
            column for column, key in enumerate(self._keys) if key and key == header_key(name)
        ]
        if not found and name.isdecimal() and int(name) - 1 in self._values:
            return int(name) - 1
        if not found:
            raise InputError(
                f"{self._name}: there is no column {name!r} for --{role}-column. "
                f"The columns are {self._listed(list(self._values))}."
            )
        return self._only(found, role, f"several columns are called {name!r}")

    def _named(self, ranks: Sequence[set[str]], role: str, taken: int | None) -> int | None:
        found = [
            [column for column, key in enumerate(self._keys) if key in names and column != taken]
            for names in ranks
        ]
        if role == "text" and found[-1]:
            # The last rank's names also head addresses and remarks.
            prose = self._prose()
            found[-1] = [column for column in found[-1] if prose in ([], [column])]
        best = next(filter(None, found), None)
        if best is None:
            return None
        column = self._only(best, role, f"more than one column is named like the {role}")
        if others := [other for rank in found for other in rank if other != column]:
            self._tell(column, role, f", not {self._listed(others)}")
        return column

    def _guess_text(self, taken: int | None) -> int:
        others = self._filled(taken)
        filled = [column for column in others if not self._is_usual(column)]
        worded = [column for column in filled if any(map(_LETTER.search, self._values[column]))]
        found = [column for column in self._prose() if column != taken] or (
            [column for column in worded if not self._is_repeating(column)] or worded or filled
        )
        if not found:
            raise InputError(
                f"{self._name}: no column holds texts. "
                f"The columns are {self._listed(list(self._values))}."
            )
        column = self._only(found, "text", "no column is named 'text', and several could hold it")
        if len(others) > 1:
            self._tell(column, "text")
        return column

    def _guess_label(self, taken: int) -> int | None:
        others = self._filled(taken)
        found = [column for column in others if self._is_usual(column)] or [
            column
            for column in others
            if self._is_repeating(column) and len(self._classes(column)) > 1
        ]
        if not found and not self._header and len(others) == 1 and others[0] not in self._prose():
            found = [column for column in others if not self._is_counter(column)]
        if not found:
            if others:
                logger.warning(
                    "%s: found no labels among %s. --label-column names one.",
                    *(self._name, self._listed(others)),
                )
            return None
        reason = "no column is named 'label', and several could hold it"
        column = self._only(found, "label", reason)
        self._tell(column, "label")
        return column

    def _filled(self, taken: int | None) -> list[int]:
        return [column for column, values in self._values.items() if values and column != taken]

    def _prose(self) -> list[int]:
        """Columns that mostly hold several words, or a long run of a script without spaces."""
        return [
            column
            for column, values in self._values.items()
            if 2 * sum(map(_is_prose, values)) > len(values) and not self._is_repeating(column)
        ]

    def _classes(self, column: int) -> set[str | None]:
        return set(map(_label, self._values[column]))

    def _is_usual(self, column: int) -> bool:
        values = self._values[column]
        return 2 * sum(tidy_label(value) in USUAL_CLASSES for value in values) > len(values)

    def _is_repeating(self, column: int) -> bool:
        values = self._values[column]
        is_short = all(len(value.split()) <= 3 and len(value) <= 40 for value in values)
        return is_short and len(self._classes(column)) <= min(len(values) / 2, MAX_GUESSED_CLASSES)

    def _is_counter(self, column: int) -> bool:
        return len(self._classes(column)) == len(self._values[column]) > 2

    def _only(self, found: Sequence[int], role: str, reason: str) -> int:
        if len(found) > 1:
            way_out = f", or pass --label-column {NO_COLUMN}" if role == "label" else ""
            raise InputError(
                f"{self._name}: {reason}: {self._listed(found)}. "
                f"Give the name or number of one with --{role}-column{way_out}."
            )
        return found[0]

    def _tell(self, column: int, role: str, rest: str = "") -> None:
        logger.warning(
            "%s: took column %s for the %s%s. --%s-column names another.",
            *(self._name, self._listed([column]), role, rest, role),
        )

    def _listed(self, columns: Sequence[int]) -> str:
        return ", ".join(f"{column + 1} ({self._title(column)})" for column in columns[:30])

    def _title(self, column: int) -> str:
        if column < len(self._header) and self._header[column].strip():
            return repr(self._header[column].strip()[:40])
        return f"starting {self._values[column][0][:30]!r}" if self._values[column] else "empty"


def _is_prose(value: str) -> bool:
    words = [word for word in value[:200].split() if _LETTER.search(word)]
    return len(words) >= 3 or (len(value) >= 8 and sum(ord(c) > 0xE00 for c in value[:20]) >= 6)
