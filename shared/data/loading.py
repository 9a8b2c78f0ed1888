"""Turn a file, a folder, a corpus name or a table in memory into messages.

Readers are imported where they are needed, so that a command starts without them.
"""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from shared.data.corpora import CORPORA
from shared.data.labels import NO_COLUMN, final_labels
from shared.data.reading import (
    MAX_TEXT_LENGTH,
    Entry,
    LabelSource,
    Reading,
    Unit,
    UnusedColumnError,
    warn,
)
from shared.decoding import check_encoding
from shared.errors import InputError
from shared.messages import Message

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
    """Return every message in a file, a folder, a known corpus or a table in memory, in order.

    Each argument does what the command-line option of its name does. With `raw_mail`, a text is a
    whole mail, each byte as the code point of the same number. Guesses, and anything left out, are
    logged as warnings. Input that can't be read, is ambiguous or holds no message raises
    `InputError`.
    """
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "The data"
    if encoding:
        check_encoding(encoding)
    wants_labels = (label_column or "").lower() != NO_COLUMN
    reading = Reading(
        name,
        text_column=text_column or None,
        label_column=label_column if label_column and wants_labels else None,
        wants_labels=wants_labels,
        encoding=encoding,
        label_from=label_from,
        one_per=one_per,
        pick_label=pick_label or None,
        raw_mail=raw_mail,
    )
    is_corpus = name in CORPORA and not (isinstance(source, Path) and source.exists())
    entries = CORPORA[name]() if is_corpus else _read(source, reading)
    if raw_mail:
        entries = _only_mail(entries, reading)
    reading.log_notes()
    if not entries:
        raise InputError(f"{name} holds no messages.")
    _check_lengths(entries, reading)
    _check_options(reading, is_corpus)
    renames = [rename_label] if isinstance(rename_label, str) else rename_label or ()
    labels = final_labels(entries, reading, renames, bool(keep_case))
    messages = [
        Message(each.text, labels[each.labels], each.id, each.from_mail) for each in entries
    ]
    if empty := sum(not message.text or message.text.isspace() for message in messages):
        warn(name, f"{empty} of {len(messages)} messages have no text.")
    if 0 < (unlabelled := sum(message.label is None for message in messages)) < len(messages):
        warn(name, f"{unlabelled} of {len(messages)} messages have no label.")
    return messages


def _read(source: Source, reading: Reading) -> list[Entry]:
    from shared.data.columns import table_entries
    from shared.data.folders import read_path
    from shared.data.objects import read_object

    name = reading.name
    if not isinstance(source, str | os.PathLike):
        return table_entries(read_object(source, reading), "row", reading)
    path = Path(source).expanduser()
    if not name or not os.path.lexists(path):
        raise InputError(
            f"There is no file or folder {name!r}, and the known corpora are {', '.join(CORPORA)}."
        )
    try:
        return read_path(path, reading)
    except MemoryError:
        raise InputError(f"{name}: there is not enough memory to read it. Use a part.") from None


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


def _check_lengths(entries: list[Entry], reading: Reading) -> None:
    for number, entry in enumerate(entries, 1):
        length = len(entry.text)
        if reading.raw_mail and length > MAX_TEXT_LENGTH:
            from shared.mail.view import Part, ReaderView

            length = len(ReaderView(Part(entry.text)).text)  # Attachments don't count.
        if length > MAX_TEXT_LENGTH:
            raise InputError(
                f"{reading.name}: message {number:,} has {length:,} characters, and the limit is "
                f"{MAX_TEXT_LENGTH:,}. Shorten or remove it."
            )


def _check_options(reading: Reading, is_corpus: bool) -> None:
    """Report each option that no reader used. A known corpus needs none, so it only warns."""
    given = {
        "--text-column": reading.text_column,
        "--label-column": reading.label_column,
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
        warn(reading.name, f"{flag} {value} does not apply to this data.")
