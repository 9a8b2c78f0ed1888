"""Find a file's format, by its content and else by its name, and read its entries.

The formats with a message on each line are read here. The others have their own modules.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from shared.data.columns import LETTER, MAX_GUESSED_CLASSES, table_entries
from shared.data.files import is_workbook
from shared.data.labels import FAMILIAR_CLASSES, USUAL_CLASSES, usual_class
from shared.data.mailboxes import mail_entries
from shared.data.objects import read_parquet
from shared.data.reading import Entry, File, Reading, check_count, listed, warn
from shared.data.records import is_json, read_json
from shared.data.spreadsheets import read_delimited, read_workbook, separator_evidence
from shared.data.table import SAMPLE_ROWS, Row, from_grid
from shared.decoding import split_lines
from shared.errors import InputError
from shared.mail.excerpt import read_html

_JSON = (".json", ".jsonl", ".ndjson")
_DELIMITED = (".csv", ".tsv", ".tab", ".psv")
_BINARY = (".xlsx", ".xlsm", ".parquet")
TABLE_SUFFIXES = (*_JSON, *_DELIMITED, *_BINARY)
HTML_SUFFIXES = (".html", ".htm")
_OTHER_FORMAT = re.compile(rb"%PDF-|\x89PNG|GIF8[79]a|\xff\xd8\xff|\xd0\xcf\x11\xe0|SQLite format")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")

_STARTS_LABELLED = re.compile(r"(?:ham|spam|label|text)\t|__label__", re.IGNORECASE)
_FASTTEXT = re.compile(r"(?<!\S)__label__([^\s,]++)(?:\s*+,(?=\s|__label__|$))?\s*+")
_LABEL = r"(?P<label>[+-]?\w[\w:./-]{0,60}+)"
_FIRST_WORD = re.compile(rf"\s*+{_LABEL}(?: ?[,-])?\s++(?P<text>.+)")
# The shapes of a labelled line. True marks a separator that is so rare in texts that any repeated
# name beside it is a label.
_SHAPES = {
    re.compile(rf"\s*+{_LABEL} *+[|;] *+(?P<text>.+)"): True,
    re.compile(rf"(?P<text>.*\S) ?[|;] ?{_LABEL}\s*+"): True,
    re.compile(rf"(?P<text>.*[^\w\s]|.*\s\S+)@{_LABEL}\s*+"): False,
    _FIRST_WORD: False,
    re.compile(rf"\s*+{_LABEL},(?P<text>\D.*)"): False,
    re.compile(rf"(?P<text>.*[^\s,]) ?, ?{_LABEL}\s*+"): False,
    re.compile(r"(?P<text>.*\S)\s(?P<label>[a-zA-Z]++|[01])\s*+"): False,
}
# Labels stand at a line's ends, so only this many characters of each end are matched.
_END_LENGTH = 100
# The share of lines that have to fit a shape. The others are kept whole, without a label.
_FITTING_SHARE = 0.95


class NotTextError(InputError):
    """The file is of a kind that holds no messages, such as a picture."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name}: this kind of file can't be read. Save the messages as CSV, TSV, xlsx, "
            "JSON, JSON Lines, Parquet, plain lines, .eml or mbox."
        )


def read_file(file: File, reading: Reading) -> list[Entry]:
    """Return the file's entries. Those without a label of their own get the file's."""
    return _with_label(_entries(file, reading), file.label)


def _with_label(entries: list[Entry], label: str | None) -> list[Entry]:
    for entry in entries:
        if label and not entry.labels:
            entry.labels = (label,)
    return entries


def _entries(file: File, reading: Reading) -> list[Entry]:
    place, suffix = str(file.path), file.suffix
    if not file.data:
        is_message = file.unit != "line" and suffix in ("", ".txt", ".eml")
        return [Entry("", (), place)] if is_message else []
    if file.data.startswith(b"PAR1") and (suffix == ".parquet" or file.data.endswith(b"PAR1")):
        return table_entries(read_parquet(file), place, reading)
    if is_workbook(file.data):
        return list(_sheet_entries(file, reading))
    if suffix in _BINARY:
        raise InputError(f"{file.name}: this is not a {suffix} file, or it is damaged or locked.")
    if _OTHER_FORMAT.match(file.data):
        raise NotTextError(file.name)
    if suffix not in TABLE_SUFFIXES and (mails := mail_entries(file, reading)) is not None:
        return mails
    text = reading.text(file)
    if suffix not in _JSON and is_binary(file.data, text):
        raise NotTextError(file.name)
    if suffix in TABLE_SUFFIXES:
        read = read_json if suffix in _JSON else read_delimited
        return table_entries(read(_without_fence(text), file.name, reading), place, reading)
    if suffix in HTML_SUFFIXES:
        return [Entry(read_html(text).text, (), place)]
    reading.used.add("--one-per")
    unit = reading.one_per or ("line" if _STARTS_LABELLED.match(text) else file.unit)
    if unit == "file" or (unit is None and not has_labelled_lines(text)):
        return [Entry(text, (), place)]
    if not reading.one_per and (entries := _guess_format(file, text, reading)) is not None:
        return entries
    return [Entry(line, (), f"{place}:{number}") for number, line in _lines(text, file.name)]


def _sheet_entries(file: File, reading: Reading) -> Iterator[Entry]:
    for title, table in read_workbook(file, reading).items():
        entries = table_entries(table, f"{file.path}:{title}", reading)
        yield from _with_label(entries, title if usual_class(title) else None)


def is_binary(data: bytes, text: str) -> bool:
    """Return whether a file is no text. Real mail has a few control characters, but not 5%."""
    head = text[:4096]
    return bool(_OTHER_FORMAT.match(data)) or len(_CONTROL.findall(head)) > max(8, len(head) / 20)


def _without_fence(text: str) -> str:
    """Remove the lines of backticks around a table that was copied from a chat or a wiki."""
    if not text.startswith("```") or not (trimmed := text.rstrip()).endswith("\n```"):
        return text
    return trimmed[trimmed.index("\n") : -len("```")]


def _guess_format(file: File, text: str, reading: Reading) -> list[Entry] | None:
    """Read a text file as JSON, a table or labelled lines. Return None if it has plain lines."""
    place, name = str(file.path), file.name
    if is_json(text, name):
        return table_entries(read_json(text, name, reading), place, reading)
    if _is_fasttext(text):
        return [
            Entry(_FASTTEXT.sub("", line).strip(), tuple(_FASTTEXT.findall(line)), f"{place}:{n}")
            for n, line in _lines(text, name)
        ]
    separators = separator_evidence(text, reading)
    if separators["\t"].share_of_usual_width >= 0.9 or any(
        each.has_header_or_labels and each.share_of_usual_width >= 0.5
        for each in separators.values()
    ):
        return table_entries(read_delimited(text, name, reading), place, reading)
    lines = _lines(text, name)
    sample = [line for _, line in lines[:: len(lines) // SAMPLE_ROWS + 1]]
    shape = _find_shape(sample)
    if reading.text_column or reading.label_column:  # The user expects a table.
        if not shape and any(each.share_of_usual_width >= 0.9 for each in separators.values()):
            return table_entries(read_delimited(text, name, reading), place, reading)
        if shape := shape or (_FIRST_WORD if reading.label_column == "1" else None):
            order = 1 if shape.groupindex["label"] == 1 else -1
            grid = (Row(number, [*_split_line(line, shape)[::order]]) for number, line in lines)
            return table_entries(from_grid(grid, name, reading), place, reading)
    if shape:
        advice = "--one-per line keeps the lines as they are."
        reading.note("took a label out of each line of {}", "file", place, advice)
        split = ((number, *_split_line(line, shape)) for number, line in lines)
        return [Entry(rest, (label,) if label else (), f"{place}:{n}") for n, label, rest in split]
    if len(starts := _count_labels(sample, _FIRST_WORD)) > 1 and _repeats(starts):
        words = f"every line starts with one of a few words, such as {listed([*starts][:3])}"
        warn(name, f"{words}. If those are labels, --label-column 1 reads them.")
    return None


def has_labelled_lines(text: str) -> bool:
    """Return whether the lines have labels of several classes, so the text is not one message."""
    if _is_fasttext(text):
        return True
    lines = [line for line in split_lines(text[:10_000]) if line.strip()]
    pairs = (cells for line in lines if len(cells := line.split("\t")) == 2)
    tabbed = Counter(min(cells, key=len).strip() for cells in pairs)
    if tabbed.total() >= _FITTING_SHARE * len(lines) and len(tabbed) > 1:
        return _are_familiar(tabbed) or _repeats(tabbed)
    return len(lines) > 2 and _find_shape(lines) is not None


def _lines(text: str, name: str) -> list[tuple[int, str]]:
    check_count(text.count("\n"), name)
    return [(number, line) for number, line in enumerate(split_lines(text), 1) if line.strip()]


def _is_fasttext(text: str) -> bool:
    lines = [line for line in text[:100_000].split("\n", 200)[:200] if line.strip()]
    return 2 * sum(bool(_FASTTEXT.search(line)) for line in lines) > len(lines)


def _find_shape(lines: Sequence[str]) -> re.Pattern[str] | None:
    for shape, takes_any_name in _SHAPES.items():
        # With a third cell the file is a table, whose columns have to be chosen.
        if takes_any_name and all(len(re.findall("[|;]", line)) > 1 for line in lines):
            continue
        labels = _count_labels(lines, shape)
        if labels and (_are_familiar(labels) or (takes_any_name and _repeats(labels))):
            return shape
    return None


def _count_labels(lines: Sequence[str], shape: re.Pattern[str]) -> Counter[str]:
    """Count the labels of the lines. The count is empty if too few lines have this shape."""
    labels, worded = list[str](), 0
    for count, line in enumerate(lines):
        if count - len(labels) > (1 - _FITTING_SHARE) * len(lines):
            break
        label, text = _split_line(line, shape)
        if label:
            labels.append(label)
            worded += bool(LETTER.search(text))
    fits = len(labels) >= _FITTING_SHARE * len(lines) and 2 * worded > len(labels)
    return Counter(labels if fits else ())


def _are_familiar(labels: Counter[str]) -> bool:
    """Return whether the labels are well-known class names, or small numbers that repeat."""
    names = {label.lower() for label in labels}
    if all(re.fullmatch(r"[+-]?\d\d?", name) for name in names):
        return len(names) > 1 and (names <= {"0", "1", "-1", "+1"} or _repeats(labels))
    known = sum(count for label, count in labels.items() if label.lower() in FAMILIAR_CLASSES)
    is_varied = len(names) > 1 or (names <= USUAL_CLASSES and known > 2)
    return is_varied and known >= _FITTING_SHARE * labels.total()


def _repeats(labels: Counter[str]) -> bool:
    return 0 < len(labels) <= min(labels.total() / 2, 2 * MAX_GUESSED_CLASSES)


def _split_line(line: str, shape: re.Pattern[str]) -> tuple[str, str]:
    """Return the line's label and text. The label is empty if the line has another shape."""
    cut = max(0, len(line) - 2 * _END_LENGTH)
    if found := shape.fullmatch(line[:_END_LENGTH] + line[_END_LENGTH + cut :]):
        return found["label"].rstrip(":"), line[found.start("text") : found.end("text") + cut]
    return "", line
