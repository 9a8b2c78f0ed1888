"""Which column of a table holds the texts, and which the labels."""

import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

from shared.data.labels import NO_COLUMN, USUAL_CLASSES, tidy_label, whole_number
from shared.data.table import LABEL_NAMES, SAMPLE_ROWS, TEXT_NAMES, Columns, Table, header_key
from shared.errors import InputError

logger = logging.getLogger(__name__)

MAX_GUESSED_CLASSES = 50
_LETTER = re.compile(r"[^\W\d_]")
_DATE_WORD = re.compile(
    r"\b(?:(?:mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
    r"|[ap]m|at|utc|(?-i:[A-Z]{1,3}T))\b",
    re.IGNORECASE,
)
_ID_NAMES = ("id", "messageid", "msgid", "tweetid", "commentid", "uuid", "uid")
_TITLE_NAMES = ("subject", "title", "headline")
FLAG_VALUES = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


class Choice(NamedTuple):
    """Columns by their position from 0."""

    texts: list[int]
    label: int | None
    flags: list[int]
    """In place of `label`: columns that each say whether a row has the label that heads them."""
    id: int | None


def choose_columns(table: Table, columns: Columns, picks_labels: bool) -> Choice:
    return _Chooser(table, picks_labels).choose(columns)


def _label(cell: str) -> str | None:
    return tidy_label(whole_number(cell))


class _Chooser:
    """A column is chosen by the user's flag, else by its name, else by what it holds."""

    def __init__(self, table: Table, picks_labels: bool) -> None:
        self._name = table.name
        self._picks_labels = picks_labels
        self._header = table.header or []
        self._values: dict[int, list[str]] = {column: [] for column in range(len(self._header))}
        for row in table.rows[:: len(table.rows) // SAMPLE_ROWS + 1]:
            for column, cell in enumerate(row.cells):
                values = self._values.setdefault(column, [])
                if cell := cell.strip():
                    values.append(cell)
        self._keys = [header_key(name) for name in self._header]

    def choose(self, columns: Columns) -> Choice:
        wants_labels = (columns.label or "").lower() != NO_COLUMN
        texts = self._flagged(columns.text, "text")
        labels = self._flagged(columns.label, "label") if wants_labels else []
        texts = texts or self._named(TEXT_NAMES, "text", taken=labels)
        if wants_labels and not labels and self._picks_labels:
            named = {key for names in LABEL_NAMES[:-1] for key in names}.intersection(self._keys)
            labels = [] if named else self._flags(taken=texts)
        if wants_labels and not labels:
            labels = self._named(LABEL_NAMES, "label", taken=texts)
        texts = texts or [self._guess_text(taken=labels)]
        if wants_labels and not labels:
            labels = self._guess_labels(taken=texts)
        if set(texts) & set(labels):
            raise InputError(f"{self._name}: the text and the label can't be the same column.")
        if len(labels) > 1 and not set(labels) <= set(self._flags(taken=texts)):
            raise InputError(
                f"{self._name}: several label columns have to be named flags of 0 and 1, "
                f"and these are not: {self._listed(labels)}."
            )
        if columns.text is None:
            self._tell_of_title([*texts, *labels], texts[0])
        own_id = next((self._keys.index(name) for name in _ID_NAMES if name in self._keys), None)
        if len(labels) > 1:
            return Choice(texts, None, labels, own_id)
        return Choice(texts, next(iter(labels), None), [], own_id)

    def _flagged(self, name: str | None, role: str) -> list[int]:
        if name is None:
            return []
        found = [column for column, title in enumerate(self._header) if title == name]
        if not found and "," in name:
            return [one for part in name.split(",") for one in self._flagged(part.strip(), role)]
        found = found or [
            column for column, key in enumerate(self._keys) if key and key == header_key(name)
        ]
        if not found and name.isdecimal() and int(name[:9]) - 1 in self._values:
            return [int(name) - 1]
        if not found:
            raise InputError(
                f"{self._name}: there is no column {name!r} for --{role}-column. "
                f"The columns are {self._listed(list(self._values))}."
            )
        return [self._only(found, role, f"several columns are called {name!r}")]

    def _named(self, ranks: Sequence[set[str]], role: str, taken: Sequence[int]) -> list[int]:
        found = [
            [
                column
                for column, key in enumerate(self._keys)
                if key in names and column not in taken
            ]
            for names in ranks
        ]
        if role == "text" and found[-1]:
            # The last rank's names also head addresses and remarks.
            prose = self._prose()
            found[-1] = [column for column in found[-1] if prose in ([], [column])]
        best = next(filter(None, found), None)
        if best is None:
            return []
        column = self._only(best, role, f"more than one column is named like the {role}")
        if others := [other for rank in found for other in rank if other != column]:
            self._tell(column, role, f", not {self._listed(others)}")
        return [column]

    def _guess_text(self, taken: Sequence[int]) -> int:
        others = self._filled(taken)
        filled = [column for column in others if not self._is_usual(column)]
        worded = [column for column in filled if any(map(_LETTER.search, self._values[column]))]
        found = [column for column in self._prose() if column not in taken] or (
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

    def _guess_labels(self, taken: Sequence[int]) -> list[int]:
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
            return []
        if len(found) > 1 and set(found) <= set(flags := self._flags(taken)):
            logger.warning(
                "%s: took the columns %s for flags, each of which gives a label.",
                *(self._name, self._listed(flags)),
            )
            return flags
        reason = "no column is named 'label', and several could hold it"
        column = self._only(found, "label", reason)
        self._tell(column, "label")
        return [column]

    def _filled(self, taken: Sequence[int]) -> list[int]:
        return [column for column, values in self._values.items() if values and column not in taken]

    def _flags(self, taken: Sequence[int]) -> list[int]:
        """The named columns of 0 and 1, if there are several."""
        found = [
            column
            for column, key in enumerate(self._keys)
            if key and key not in _ID_NAMES and column not in taken and self._values[column]
            if self._classes(column) <= FLAG_VALUES.keys()
        ]
        return found if len(found) > 1 else []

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
            way_out = f", or pass --label-column {NO_COLUMN}"
            if role == "text":
                way_out = f", or join them with --text-column {found[0] + 1},{found[1] + 1}"
            raise InputError(
                f"{self._name}: {reason}: {self._listed(found)}. "
                f"Give the name or number of one with --{role}-column{way_out}."
            )
        return found[0]

    def _tell_of_title(self, taken: Sequence[int], text: int) -> None:
        for column in self._filled(taken):
            if column < len(self._keys) and self._keys[column] in _TITLE_NAMES:
                logger.warning(
                    "%s: left out column %s. --text-column %s,%s joins it to the text.",
                    *(self._name, self._listed([column]), self._flag(column), self._flag(text)),
                )

    def _flag(self, column: int) -> str:
        """What to type for a column."""
        is_plain = column < len(self._header) and self._header[column].isidentifier()
        return self._header[column] if is_plain else str(column + 1)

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
    if len(value) <= 60 and re.search(r"\d:\d\d", value):
        value = _DATE_WORD.sub("", value)
    words = [word for word in value[:200].split() if _LETTER.search(word)]
    return len(words) >= 3 or (len(value) >= 8 and sum(ord(c) > 0xE00 for c in value[:20]) >= 6)
