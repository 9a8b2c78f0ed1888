"""Text files with a message on each line, and perhaps a label in it."""

import logging
import re
from collections import Counter
from collections.abc import Sequence

from shared.data import limits
from shared.data.columns import MAX_GUESSED_CLASSES
from shared.data.delimited import is_regular, is_table, read_delimited
from shared.data.files import File
from shared.data.labels import FAMILIAR_CLASSES, NO_COLUMN, USUAL_CLASSES
from shared.data.reading import Entry, Reading
from shared.data.records import is_json, read_json
from shared.data.rows import table_entries
from shared.data.table import SAMPLE_ROWS, Columns, Row, from_grid
from shared.decoding import split_lines

logger = logging.getLogger(__name__)

Line = tuple[int, str]

_FASTTEXT = re.compile(r"(?<!\S)__label__([^\s,]++)(?:\s*+,(?=\s|__label__|$))?\s*+")
_LABEL = r"(?P<label>[+-]?\w[\w:./-]{0,60}+)"
_FIRST_WORD = re.compile(rf"\s*+{_LABEL}(?: ?[,-])?\s++(?P<text>.+)")
# Each shape comes with whether its separator is so rare in texts that any repeated name will do.
_SHAPES = (
    (re.compile(rf"\s*+{_LABEL} *+[|;] *+(?P<text>.+)"), True),
    (re.compile(rf"(?P<text>.*\S) ?[|;] ?{_LABEL}\s*+"), True),
    (re.compile(rf"(?P<text>.*[^\w\s]|.*\s\S+)@{_LABEL}\s*+"), False),
    (_FIRST_WORD, False),
    (re.compile(rf"\s*+{_LABEL},(?P<text>\D.*)"), False),
    (re.compile(rf"(?P<text>.*[^\s,]) ?, ?{_LABEL}\s*+"), False),
    (re.compile(r"(?P<text>.*\S)\s(?P<label>[a-zA-Z]++|[01])\s*+"), False),
)
# Labels stand at a line's ends, so a longer line is matched by its ends alone.
_END_LENGTH = 100
# The share of lines that have to fit a shape; the others are kept whole, without a label.
_FITTING_SHARE = 0.95
_LETTER = re.compile(r"[^\W\d_]")


def line_entries(file: File, text: str, reading: Reading) -> list[Entry]:
    """A file whose name says nothing: JSON, a table, labelled lines or plain lines."""
    place, columns = str(file.path), reading.columns
    if reading.one_per == "line":
        return plain_entries(file, text)
    if is_json(text, file.name):
        return table_entries(read_json(text, file.name, reading), place, reading)
    if _is_fasttext(text):
        return [_fasttext(line, f"{place}:{n}") for n, line in _lines(text, file.name)]
    if is_table(text, columns):
        return table_entries(read_delimited(text, file.name, columns), place, reading)
    lines = _lines(text, file.name)
    sample = [line for _, line in lines[:: len(lines) // SAMPLE_ROWS + 1]]
    shape = _find_shape(sample)
    if names_columns(columns):
        if shape is None and is_regular(text, columns):
            return table_entries(read_delimited(text, file.name, columns), place, reading)
        shape = shape or (_FIRST_WORD if columns.label == "1" else None)
        if shape is not None:
            grid = (Row(number, _cells(line, shape)) for number, line in lines)
            return table_entries(from_grid(grid, file.name, columns), place, reading)
    if shape is not None:
        note = "took a label out of each line of {}. --one-per line keeps the lines as they are"
        reading.note(note, "file", place)
        return [_labelled(line, shape, f"{place}:{number}") for number, line in lines]
    if _repeats(starts := _labels(sample, _FIRST_WORD)) and len(starts) > 1:
        logger.warning(
            "%s: every line starts with one of a few words, such as %s. If those are labels, "
            "--label-column 1 reads them.",
            *(file.name, ", ".join(map(repr, list(starts)[:3]))),
        )
    return plain_entries(file, text)


def plain_entries(file: File, text: str) -> list[Entry]:
    return [Entry(line, (), f"{file.path}:{n}") for n, line in _lines(text, file.name)]


def names_columns(columns: Columns) -> bool:
    return bool(columns.text or (columns.label and columns.label.lower() != NO_COLUMN))


def has_labelled_lines(text: str) -> bool:
    """Whether a file is surely not one message: its lines have labels of several classes."""
    if _is_fasttext(text):
        return True
    lines = [line for line in split_lines(text[:10_000]) if line.strip()]
    tabbed = Counter(
        min(cells, key=len).strip() for line in lines if len(cells := line.split("\t")) == 2
    )
    if tabbed.total() >= _FITTING_SHARE * len(lines) and len(tabbed) > 1:
        return _are_familiar(tabbed) or _repeats(tabbed)
    return len(lines) > 2 and _find_shape(lines) is not None


def _lines(text: str, name: str) -> list[Line]:
    limits.check_count(text.count("\n"), name)
    return [(number, line) for number, line in enumerate(split_lines(text), 1) if line.strip()]


def _is_fasttext(text: str) -> bool:
    lines = [line for line in text[:100_000].split("\n", 200)[:200] if line.strip()]
    return 2 * sum(bool(_FASTTEXT.search(line)) for line in lines) > len(lines)


def _fasttext(line: str, place: str) -> Entry:
    return Entry(_FASTTEXT.sub("", line).strip(), tuple(_FASTTEXT.findall(line)), place)


def _find_shape(lines: Sequence[str]) -> re.Pattern[str] | None:
    for shape, takes_any_name in _SHAPES:
        labels = _labels(lines, shape)
        # With a third cell the file is a table, whose columns have to be chosen.
        if takes_any_name and all(len(re.findall("[|;]", line)) > 1 for line in lines):
            continue
        if labels and (_are_familiar(labels) or (takes_any_name and _repeats(labels))):
            return shape
    return None


def _labels(lines: Sequence[str], shape: re.Pattern[str]) -> Counter[str]:
    """How often each label occurs, or nothing if the lines are not of this shape."""
    found: list[tuple[str, str]] = []
    for count, line in enumerate(lines):
        if count - len(found) > (1 - _FITTING_SHARE) * len(lines):
            break
        if pair := _match(line, shape):
            found.append(pair)
    is_worded = 2 * sum(bool(_LETTER.search(text)) for _, text in found) > len(found)
    fits = is_worded and len(found) >= _FITTING_SHARE * len(lines)
    return Counter(label for label, _ in found) if fits else Counter()


def _are_familiar(labels: Counter[str]) -> bool:
    """Whether the names are classes wherever they stand, or small numbers that count nothing."""
    names = {label.lower() for label in labels}
    if all(re.fullmatch(r"[+-]?\d\d?", name) for name in names):
        is_binary = len(names) > 1 and names <= {"0", "1", "-1", "+1"}
        return is_binary or (len(names) > 1 and _repeats(labels))
    known = sum(count for label, count in labels.items() if label.lower() in FAMILIAR_CLASSES)
    is_varied = len(names) > 1 or (names <= USUAL_CLASSES and known > 2)
    return is_varied and known >= _FITTING_SHARE * labels.total()


def _repeats(labels: Counter[str]) -> bool:
    return 0 < len(labels) <= min(labels.total() / 2, 2 * MAX_GUESSED_CLASSES)


def _match(line: str, shape: re.Pattern[str]) -> tuple[str, str] | None:
    """The line's label and text."""
    cut = max(0, len(line) - 2 * _END_LENGTH)
    found = shape.fullmatch(line[:_END_LENGTH] + line[_END_LENGTH + cut :])
    if found is None:
        return None
    return found["label"].rstrip(":"), line[found.start("text") : found.end("text") + cut]


def _cells(line: str, shape: re.Pattern[str]) -> list[str]:
    cells = list(_match(line, shape) or ("", line))
    return cells if shape.groupindex["label"] == 1 else cells[::-1]


def _labelled(line: str, shape: re.Pattern[str], place: str) -> Entry:
    label, text = _match(line, shape) or ("", line)
    return Entry(text, (label,) if label else (), place)
