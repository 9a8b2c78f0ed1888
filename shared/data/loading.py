"""The way in: a file, a folder, a corpus name or a table in memory becomes messages."""

import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from shared.data import limits, objects
from shared.data.corpora import CORPORA
from shared.data.files import read_files
from shared.data.folders import read_folder
from shared.data.formats import read_file, with_default_label
from shared.data.labelling import final_labels
from shared.data.labels import NO_COLUMN
from shared.data.reading import Entry, LabelSource, Reading, Unit, UnusedColumnError
from shared.data.rows import table_entries
from shared.data.table import Columns
from shared.decoding import check_encoding
from shared.errors import InputError
from shared.mail.view import ReaderView
from shared.messages import Message

logger = logging.getLogger(__name__)

Source = str | os.PathLike[str] | Iterable[Any]
"""A file, a folder or a corpus name; or a data frame, a data set, columns, records or pairs."""


def load_messages(
    source: Source,
    *,
    text_column: str | None = None,
    label_column: str | None = None,
    encoding: str | None = None,
    label_from: LabelSource | None = None,
    one_per: Unit | None = None,
    pick_label: str | None = None,
    rename_label: Sequence[str] | None = None,
    keep_case: bool | None = None,
    raw_mail: bool = False,
) -> list[Message]:
    """Every message in a file, a folder, a known corpus or a table in memory, in order.

    Each argument does what the command-line option of its name does. With `raw_mail`, a text is a
    whole mail, each byte as the code point of the same number. Guesses, and anything left out, are
    logged as warnings. Input that can't be read, is ambiguous or holds no message raises
    `InputError`.
    """
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else objects.NAME
    if encoding:
        check_encoding(encoding)
    columns = Columns(text_column or None, label_column or None)
    reading = Reading(name, columns, encoding, label_from, one_per, bool(pick_label), raw_mail)
    is_corpus = name in CORPORA and not (isinstance(source, Path) and source.exists())
    if isinstance(source, str | os.PathLike):
        entries = _corpus(name) if is_corpus else _files(Path(source).expanduser(), reading)
    else:
        entries = table_entries(objects.read_object(source, columns), "row", reading)
    if raw_mail:
        entries = _only_mail(entries, reading)
    reading.tell()
    if not entries:
        raise InputError(f"{name} holds no messages.")
    _check_sizes(entries, reading)
    _check_options(reading, is_corpus)
    if (label_column or "").lower() == NO_COLUMN:
        for entry in entries:
            entry.labels = ()
    elif not any(entry.labels for entry in entries):
        _suggest_labels(reading)
    renames = [rename_label] if isinstance(rename_label, str) else rename_label or ()
    labels = final_labels(
        entries, name, keep_case=bool(keep_case), pick=pick_label or None, renames=renames
    )
    messages = [
        Message(entry.text, label, entry.id, entry.from_mail)
        for entry, label in zip(entries, labels, strict=True)
    ]
    _note_gaps(messages, name)
    return messages


def _corpus(name: str) -> list[Entry]:
    return [Entry(each.text, (each.label or "",), each.id or name) for each in CORPORA[name]()]


def _files(path: Path, reading: Reading) -> list[Entry]:
    name = reading.name
    if not name or not os.path.lexists(path):
        raise InputError(
            f"There is no file or folder {name!r}, and the known corpora are {', '.join(CORPORA)}."
        )
    try:
        files = read_files(path)
        if len(files) != 1 or files[0].path.parent.parts:
            return limits.take(read_folder(files, reading), name)
        entries = read_file(files[0], reading, whole=False)
    except MemoryError:
        raise InputError(f"{name}: there is not enough memory to read it. Use a part.") from None
    if reading.label_from == "file":
        reading.used.add("--label-from")
        return list(with_default_label(entries, files[0].path.stem))
    return entries


def _only_mail(entries: list[Entry], reading: Reading) -> list[Entry]:
    mails = [entry for entry in entries if entry.from_mail]
    if entries and not mails:
        raise InputError(
            f"{reading.name} holds texts and no whole mail, which --mail raw needs: .eml or .emlx "
            "files, an mbox, a Maildir, or a table with a mail and its headers in each row."
        )
    for entry in entries:
        if not entry.from_mail:
            reading.leave_out("text", entry.id, "not a whole mail")
    return mails


def _check_sizes(entries: list[Entry], reading: Reading) -> None:
    limits.check_count(len(entries), reading.name)
    for number, entry in enumerate(entries, 1):
        text = entry.text
        if reading.raw_mail and len(text) > limits.MAX_TEXT_LENGTH:
            text = ReaderView(text).text  # Attachments don't count.
        limits.check_length(text, reading.name, number)


def _check_options(reading: Reading, is_corpus: bool) -> None:
    """No option is ignored in silence. A known corpus is read rightly whatever they say."""
    label = reading.columns.label
    given = {
        "--text-column": reading.columns.text,
        "--label-column": None if (label or "").lower() == NO_COLUMN else label,
        "--encoding": reading.encoding,
        "--label-from": reading.label_from,
        "--one-per": reading.one_per,
    }
    for flag, value in given.items():
        if not value or flag in reading.used:
            continue
        if flag.endswith("-column") and not is_corpus:
            nor = ", nor a mail header of that name" if flag == "--label-column" else ""
            raise UnusedColumnError(
                f"{reading.name}: {flag} {value} can't be used, because this data has no "
                f"columns{nor}. Leave the option out."
            )
        logger.warning("%s: %s %s does not apply to this data.", reading.name, flag, value)


def _suggest_labels(reading: Reading) -> None:
    if reading.label_headers:
        logger.warning(
            "%s: the mail has no labels. --label-column %s takes them from that header.",
            *(reading.name, min(reading.label_headers)),
        )
    if reading.unlabelled_files and not reading.one_per:
        logger.warning(
            "%s: read each text file as one message without a label. --one-per line reads a "
            "message from each line, and --label-from file takes a file's name as its label.",
            reading.name,
        )


def _note_gaps(messages: list[Message], name: str) -> None:
    total = len(messages)
    if empty := sum(not message.text or message.text.isspace() for message in messages):
        logger.warning("%s: %d of %d messages have no text.", name, empty, total)
    if 0 < (unlabelled := sum(message.label is None for message in messages)) < total:
        logger.warning("%s: %d of %d messages have no label.", name, unlabelled, total)
