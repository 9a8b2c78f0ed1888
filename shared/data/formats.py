"""One file becomes messages, by what it holds and, failing that, by its name."""

import re

from shared.data import limits
from shared.data.binary import read_parquet, read_workbook
from shared.data.columns import table_messages
from shared.data.delimited import is_table, read_delimited
from shared.data.files import File, is_workbook
from shared.data.labels import usual_class, with_default_label
from shared.data.mail import html_text, in_maildir, is_mail, is_mbox, mail_text, split_mbox
from shared.data.records import is_json, read_json
from shared.data.table import Columns
from shared.data.text import decode, split_lines, without_fence
from shared.errors import InputError
from shared.messages import Message

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".psv")
BINARY_SUFFIXES = (".xlsx", ".xlsm", ".parquet")
_OTHER_FORMAT = re.compile(rb"%PDF-|\x89PNG|GIF8[79]a|\xff\xd8\xff|\xd0\xcf\x11\xe0|SQLite format")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f]")


class NotTextError(InputError):
    """The file is of a kind that holds no messages, such as a picture."""


def read_file(file: File, columns: Columns, *, whole: bool) -> list[Message]:
    """With `whole`, a plain text file is one message; without, it has one on each line."""
    if not file.data:
        return [Message("")] if whole and file.path.suffix.lower() in ("", ".txt", ".eml") else []
    suffix = file.path.suffix.lower()
    if file.data.startswith(b"PAR1") and (suffix == ".parquet" or file.data.endswith(b"PAR1")):
        return table_messages(read_parquet(file), columns)
    if is_workbook(file.data):
        return [
            message
            for title, table in read_workbook(file, columns).items()
            for message in with_default_label(table_messages(table, columns), usual_class(title))
        ]
    if suffix in BINARY_SUFFIXES:
        raise InputError(f"{file.name}: this is not a {suffix} file, or it is damaged or locked.")
    if _OTHER_FORMAT.match(file.data):
        raise _not_text(file)
    if suffix in JSON_SUFFIXES:
        return table_messages(read_json(without_fence(decode(file)), file.name, columns), columns)
    if suffix in TABLE_SUFFIXES:
        table = read_delimited(without_fence(_text(file)), file.name, columns)
        return table_messages(table, columns)
    if (mails := _mails(file)) is not None:
        limits.check_count(len(mails), file.name)
        return [Message(mail_text(mail, file.name)) for mail in mails]
    if suffix in (".html", ".htm"):
        return [Message(html_text(_text(file)))]
    return [Message(_text(file))] if whole else _read_lines(file, columns)


def _mails(file: File) -> list[bytes] | None:
    data = file.data
    # An editor may have saved the mail with a byte-order mark or old Mac line ends.
    if data.startswith((b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff")) or b"\n" not in data:
        data = decode(file).encode()
    suffix = file.path.suffix.lower()
    if is_mbox(data):
        return split_mbox(data)
    if suffix == ".mbox":
        if data.strip():
            raise InputError(f"{file.name}: an mbox file must start with a 'From ' line.")
        return []
    if suffix == ".eml" or in_maildir(file.path) or is_mail(data):
        return [data.lstrip(b"\r\n")]
    return None


def _read_lines(file: File, columns: Columns) -> list[Message]:
    text = _text(file)
    if is_json(text):
        return table_messages(read_json(text, file.name, columns), columns)
    if is_table(text, columns):
        return table_messages(read_delimited(text, file.name, columns), columns)
    limits.check_count(text.count("\n"), file.name)
    return [Message(line) for line in split_lines(text) if line.strip()]


def _text(file: File) -> str:
    """Real mail has a stray control character now and then, but not one in twenty."""
    text = decode(file)
    head = text[:4096]
    if len(_CONTROL.findall(head)) > max(8, len(head) / 20):
        raise _not_text(file)
    return text


def _not_text(file: File) -> NotTextError:
    return NotTextError(
        f"{file.name}: this kind of file can't be read. Save the messages as CSV, TSV, xlsx, "
        "JSON, JSON Lines, Parquet, plain lines, .eml or mbox."
    )
