"""Choose the columns of a table that hold the texts and the labels, and read its rows."""

import re
from collections.abc import Sequence
from functools import cache

from shared.data.labels import NO_COLUMN, Labels, tidy_label, usual_class
from shared.data.mailboxes import decode_mail_cells
from shared.data.reading import Entry, Reading, warn
from shared.data.table import LABEL_NAMES, SAMPLE_ROWS, TEXT_NAMES, ListCell, Row, Table, header_key
from shared.errors import InputError

MAX_GUESSED_CLASSES = 50
LETTER = re.compile(r"[^\W\d_]")
_DATE_WORD = re.compile(
    r"\b(?:(?:mon|tue|wed|thu|fri|sat|sun|jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
    r"|[ap]m|at|utc|(?-i:[A-Z]{1,3}T))\b",
    re.IGNORECASE,
)
_ID_NAMES = ("id", "messageid", "msgid", "tweetid", "commentid", "uuid", "uid")
_TITLE_NAMES = ("subject", "title", "headline")
_YES, _NO = {"1", "true", "yes"}, {"0", "false", "no"}


def table_entries(table: Table, place: str, reading: Reading) -> list[Entry]:
    """Return an entry for each row. A row with no id of its own gets `place` and its number."""
    if not table.rows:
        return []
    reading.used |= {"--text-column", "--label-column"}
    columns = _Columns(table)
    texts, labels = columns.choose(reading)
    own_id = next((columns.keys.index(name) for name in _ID_NAMES if name in columns.keys), None)
    entries = []
    for row, row_labels in zip(table.rows, _labels(table, labels, reading), strict=True):
        row_id = "" if own_id is None else row.cell(own_id).strip()
        entries.append(Entry(_text(row, texts), row_labels, row_id or f"{place}:{row.number}"))
    decode_mail_cells(entries, reading)
    return entries


def _text(row: Row, columns: Sequence[int]) -> str:
    if len(columns) == 1:
        return str(row.cell(columns[0]))
    return "\n".join(cell for column in columns if (cell := row.cell(column)).strip())


def _labels(table: Table, columns: Sequence[int], reading: Reading) -> list[Labels]:
    """Return each row's labels, from one column of labels or from any number of 0/1 flags."""
    if len(columns) != 1:
        # A nested field, such as `cats.spam`, is named by its last part.
        names = {column: table.header[column].rpartition(".")[2] for column in columns}
        is_set = cache(lambda cell: tidy_label(_whole_number(cell)) in _YES)
        return [tuple(names[n] for n in names if is_set(row.cell(n))) for row in table.rows]
    cells = [row.cell(columns[0]) for row in table.rows]
    written = sorted({cell for cell in cells if not isinstance(cell, ListCell)})
    labels = {cell: _split(cell, at_separators=bool(reading.pick_label)) for cell in written}
    alone = {cell.strip() for cell in written}
    for cell in written:
        parts = _split(cell, at_separators=True)
        if len(labels[cell]) == 1 < len(parts) and alone.intersection(parts):
            advice = "If rows have several labels, --pick-label chooses one."
            warn(table.name, f"took {cell!r} for one label. {advice}")
            break
    return [cell.items if isinstance(cell, ListCell) else labels[cell] for cell in cells]


def _split(cell: str, at_separators: bool) -> Labels:
    cell = _whole_number(cell).strip()
    if re.fullmatch(r"\[(?:['\"\d].*)?\]", cell):  # A data frame writes a list as ['a', 'b'].
        return tuple(a or b or c for a, b, c in re.findall(r"'([^']*)'|\"([^\"]*)\"|(\d+)", cell))
    parts = re.split("[,;|]", cell) if at_separators else [cell]
    return tuple(part.strip() for part in parts if tidy_label(part))


def _whole_number(cell: str) -> str:
    """Turn "1.0" into "1". A data frame writes the former once a column of labels has a gap."""
    return re.sub(r"^\s*+(-?\d++)[.,]0++\s*$", r"\1", cell)


class _Columns:
    """A sample of each column's values. A column is known by its position from 0."""

    def __init__(self, table: Table) -> None:
        self._name, self._header = table.name, table.header
        self.keys = [header_key(name) for name in table.header]
        self._values: dict[int, list[str]] = {column: [] for column in range(len(table.header))}
        for row in table.rows[:: len(table.rows) // SAMPLE_ROWS + 1]:
            for column, cell in enumerate(row.cells):
                values = self._values.setdefault(column, [])
                if cell := cell.strip():
                    values.append(cell)

    def choose(self, reading: Reading) -> tuple[list[int], list[int]]:
        """Return the text and the label columns: by option, else by name, else by content.

        Several label columns are flags, each of which says whether a row has the label it names.
        """
        texts = self._by_option(reading.text_column, "text")
        labels = self._by_option(reading.label_column, "label")
        texts = texts or self._by_name(TEXT_NAMES, "text", taken=labels)
        if reading.wants_labels and not labels:
            is_named = any(names.intersection(self.keys) for names in LABEL_NAMES[:-1])
            flags = self._flags(taken=texts) if reading.pick_label and not is_named else []
            labels = flags or self._by_name(LABEL_NAMES, "label", taken=texts)
        texts = texts or self._guess_text(taken=labels)
        if reading.wants_labels and not labels:
            labels = self._guess_labels(taken=texts)
        if set(texts) & set(labels):
            raise InputError(f"{self._name}: the text and the label can't be the same column.")
        if len(labels) > 1 and not set(labels) <= set(self._flags(taken=texts)):
            raise InputError(
                f"{self._name}: several label columns have to be named flags of 0 and 1, "
                f"and these are not: {self._listed(labels)}."
            )
        for column in self._filled(taken=texts + labels) if reading.text_column is None else ():
            if column < len(self.keys) and self.keys[column] in _TITLE_NAMES:
                both = f"{self._as_option(column)},{self._as_option(texts[0])}"
                advice = f"--text-column {both} joins it to the text."
                warn(self._name, f"left out column {self._listed([column])}. {advice}")
        return texts, labels

    def _by_option(self, name: str | None, role: str) -> list[int]:
        if name is None:
            return []
        found = [column for column, title in enumerate(self._header) if title == name]
        if not found and "," in name:
            return [one for part in name.split(",") for one in self._by_option(part.strip(), role)]
        found = found or [n for n, key in enumerate(self.keys) if key and key == header_key(name)]
        if not found and name.isdecimal() and int(name[:9]) - 1 in self._values:
            return [int(name) - 1]
        if not found:
            raise self._missing(f"there is no column {name!r} for --{role}-column")
        self._require_one(found, role, f"several columns are called {name!r}")
        return found

    def _by_name(self, ranks: Sequence[set[str]], role: str, taken: Sequence[int]) -> list[int]:
        free = {column: key for column, key in enumerate(self.keys) if column not in taken}
        found = [[column for column, key in free.items() if key in names] for names in ranks]
        if role == "text" and found[-1]:
            # The last rank's names, such as "email", also head addresses and remarks.
            prose = self._prose()
            found[-1] = [column for column in found[-1] if prose in ([], [column])]
        best: list[int] = next(filter(None, found), [])
        self._require_one(best, role, f"more than one column is named like the {role}")
        if others := [column for rank in found for column in rank if column not in best]:
            self._report(best, role, f", not {self._listed(others)}")
        return best

    def _guess_text(self, taken: Sequence[int]) -> list[int]:
        others = self._filled(taken)
        filled = [column for column in others if not self._is_spam_or_ham(column)]
        worded = [column for column in filled if any(map(LETTER.search, self._values[column]))]
        found = [column for column in self._prose() if column not in taken] or (
            [column for column in worded if not self._is_repeating(column)] or worded or filled
        )
        if not found:
            raise self._missing("no column holds texts")
        self._require_one(found, "text", "no column is named 'text', and several could hold it")
        if len(others) > 1:
            self._report(found, "text")
        return found

    def _guess_labels(self, taken: Sequence[int]) -> list[int]:
        others = self._filled(taken)
        found = [column for column in others if self._is_spam_or_ham(column)] or [
            n for n in others if self._is_repeating(n) and len(self._classes(n)) > 1
        ]
        if not found and not self._header and len(others) == 1 and others[0] not in self._prose():
            is_counter = len(self._classes(others[0])) == len(self._values[others[0]]) > 2
            found = [] if is_counter else others
        if len(found) > 1 and set(found) <= set(flags := self._flags(taken)):
            shown = self._listed(flags)
            warn(self._name, f"took the columns {shown} for flags, each of which gives a label.")
            return flags
        self._require_one(found, "label", "no column is named 'label', and several could hold it")
        if found:
            self._report(found, "label")
        elif others:
            shown = self._listed(others)
            warn(self._name, f"found no labels among {shown}. --label-column names one.")
        return found

    def _filled(self, taken: Sequence[int]) -> list[int]:
        return [column for column, values in self._values.items() if values and column not in taken]

    def _flags(self, taken: Sequence[int]) -> list[int]:
        """Return the named columns of 0 and 1, if there are several."""
        named = [n for n, key in enumerate(self.keys) if key and key not in _ID_NAMES]
        found = [n for n in self._filled(taken) if n in named and self._classes(n) <= _YES | _NO]
        return found if len(found) > 1 else []

    def _prose(self) -> list[int]:
        """Return the columns that mostly hold sentences."""
        return [
            column
            for column, values in self._values.items()
            if 2 * sum(map(_is_prose, values)) > len(values) and not self._is_repeating(column)
        ]

    def _classes(self, column: int) -> set[str | None]:
        return {tidy_label(_whole_number(value)) for value in set(self._values[column])}

    def _is_spam_or_ham(self, column: int) -> bool:
        values = self._values[column]
        return 2 * sum(bool(usual_class(value)) for value in values) > len(values)

    def _is_repeating(self, column: int) -> bool:
        values = self._values[column]
        is_short = all(len(value.split()) <= 3 and len(value) <= 40 for value in values)
        return is_short and len(self._classes(column)) <= min(len(values) / 2, MAX_GUESSED_CLASSES)

    def _require_one(self, found: Sequence[int], role: str, reason: str) -> None:
        if len(found) > 1:
            join = f"join them with --text-column {found[0] + 1},{found[1] + 1}"
            way_out = join if role == "text" else f"pass --label-column {NO_COLUMN}"
            raise InputError(
                f"{self._name}: {reason}: {self._listed(found)}. "
                f"Give the name or number of one with --{role}-column, or {way_out}."
            )

    def _missing(self, reason: str) -> InputError:
        columns = self._listed(list(self._values))
        return InputError(f"{self._name}: {reason}. The columns are {columns}.")

    def _report(self, chosen: Sequence[int], role: str, rest: str = "") -> None:
        took = f"took column {self._listed(chosen)} for the {role}{rest}"
        warn(self._name, f"{took}. --{role}-column names another.")

    def _as_option(self, column: int) -> str:
        is_plain = column < len(self._header) and self._header[column].isidentifier()
        return self._header[column] if is_plain else str(column + 1)

    def _listed(self, columns: Sequence[int]) -> str:
        return ", ".join(f"{column + 1} ({self._title(column)})" for column in columns[:30])

    def _title(self, column: int) -> str:
        if column < len(self._header) and self._header[column].strip():
            return repr(self._header[column].strip()[:40])
        return f"starting {self._values[column][0][:30]!r}" if self._values[column] else "empty"


def _is_prose(value: str) -> bool:
    """Return whether `value` has several words, or a long run of a script without spaces."""
    if len(value) <= 60 and re.search(r"\d:\d\d", value):
        value = _DATE_WORD.sub("", value)
    words = [word for word in value[:200].split() if LETTER.search(word)]
    return len(words) >= 3 or (len(value) >= 8 and sum(ord(c) > 0xE00 for c in value[:20]) >= 6)
