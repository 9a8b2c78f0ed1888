"""One file becomes messages, by what it holds and, failing that, by its name."""

import re
from collections.abc import Iterable, Iterator

from shared.data.binary import read_parquet, read_workbook
from shared.data.delimited import read_delimited
from shared.data.files import File, is_workbook
from shared.data.labels import usual_class
from shared.data.lines import has_labelled_lines, line_entries
from shared.data.mailboxes import mail_entries
from shared.data.reading import Entry, Reading
from shared.data.records import read_json
from shared.data.rows import table_entries
from shared.decoding import without_fence
from shared.errors import InputError
from shared.mail.markup import read_html

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
BINARY_SUFFIXES = (".xlsx", ".xlsm", ".parquet")
_OTHER_FORMAT = re.compile(rb"%PDF-|\x89PNG|GIF8[79]a|\xff\xd8\xff|\xd0\xcf\x11\xe0|SQLite format")
_LABELLED_LINE = re.compile(r"(?:ham|spam|label|text)\t|__label__", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")


class NotTextError(InputError):
    """The file is of a kind that holds no messages, such as a picture."""


def read_file(file: File, reading: Reading, *, whole: bool | None) -> list[Entry]:
    """With `whole`, a plain text file is one message; without, it has one on each line.

    With None it is one message unless its lines have labels.
    """
    place, suffix = str(file.path), file.path.suffix.lower()
    if not file.data:
        return (
            [Entry("", (), place)] if whole is not False and suffix in ("", ".txt", ".eml") else []
        )
    if file.data.startswith(b"PAR1") and (suffix == ".parquet" or file.data.endswith(b"PAR1")):
        return table_entries(read_parquet(file), place, reading)
    if is_workbook(file.data):
        return list(_sheet_entries(file, reading))
    if suffix in BINARY_SUFFIXES:
        raise InputError(f"{file.name}: this is not a {suffix} file, or it is damaged or locked.")
    if _OTHER_FORMAT.match(file.data):
        raise _not_text(file)
    if suffix in JSON_SUFFIXES:
        table = read_json(without_fence(reading.text(file)), file.name, reading)
        return table_entries(table, place, reading)
    if suffix in TABLE_SUFFIXES:
        table = read_delimited(without_fence(_text(file, reading)), file.name, reading.columns)
        return table_entries(table, place, reading)
    if (mails := mail_entries(file, reading)) is not None:
        return mails
    text = _text(file, reading)
    if suffix in (".html", ".htm"):
        return [Entry(read_html(text).text, (), place)]
    if reading.one_per is not None:
        reading.used.add("--one-per")
        whole = reading.one_per == "file"
    elif _LABELLED_LINE.match(text):
        whole = False
    if whole or (whole is None and not has_labelled_lines(text)):
        return [Entry(text, (), place)]
    return line_entries(file, text, reading)


def with_default_label(entries: Iterable[Entry], label: str | None) -> Iterator[Entry]:
    for entry in entries:
        if label and not entry.labels:
            entry.labels = (label,)
        yield entry


def _sheet_entries(file: File, reading: Reading) -> Iterator[Entry]:
    for title, table in read_workbook(file, reading.columns).items():
        entries = table_entries(table, f"{file.path}:{title}", reading)
        yield from with_default_label(entries, usual_class(title) and title)


def is_binary(data: bytes, text: str) -> bool:
    """Real mail has a stray control character now and then, but not one in twenty."""
    head = text[:4096]
    return bool(_OTHER_FORMAT.match(data)) or len(_CONTROL.findall(head)) > max(8, len(head) / 20)


def _text(file: File, reading: Reading) -> str:
    text = reading.text(file)
    if is_binary(file.data, text):
        raise _not_text(file)
    return text


def _not_text(file: File) -> NotTextError:
    return NotTextError(
        f"{file.name}: this kind of file can't be read. Save the messages as CSV, TSV, xlsx, "
        "JSON, JSON Lines, Parquet, plain lines, .eml or mbox."
    )
