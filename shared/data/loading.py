"""The way in: a file, a folder or a corpus name becomes messages."""

import logging
import os
from pathlib import Path

from shared.data import limits
from shared.data.corpora import CORPORA
from shared.data.files import read_files
from shared.data.folders import read_folder
from shared.data.formats import read_file
from shared.data.table import Columns
from shared.errors import InputError
from shared.messages import Message

logger = logging.getLogger(__name__)


def load_messages(
    source: str | Path, *, text_column: str | None = None, label_column: str | None = None
) -> list[Message]:
    """Every message in a file, a folder or a known corpus, in order, with labels in lower case.

    A column is given by its name or its number from 1. Guesses, and anything left out, are logged
    as warnings. Input that can't be read, is ambiguous or holds no message raises `InputError`.
    """
    name = str(source)
    path = Path(source).expanduser()
    if name in CORPORA and not (isinstance(source, Path) and path.exists()):
        return CORPORA[name]()
    if not name or not os.path.lexists(path):
        raise InputError(
            f"There is no file or folder {name!r}, and the known corpora are {', '.join(CORPORA)}."
        )
    files = read_files(path)
    columns = Columns(text_column or None, label_column or None)
    if len(files) == 1 and not files[0].path.parent.parts:
        messages = read_file(files[0], columns, whole=False)
    else:
        messages = limits.take(read_folder(files, columns, name), name)
    if not messages:
        raise InputError(f"{name} holds no messages.")
    limits.check_count(len(messages), name)
    for number, message in enumerate(messages, 1):
        limits.check_length(message.text, name, number)
    _note_gaps(messages, name)
    return messages


def _note_gaps(messages: list[Message], name: str) -> None:
    total = len(messages)
    if empty := sum(not message.text or message.text.isspace() for message in messages):
        logger.warning("%s: %d of %d messages have no text.", name, empty, total)
    if 0 < (unlabelled := sum(message.label is None for message in messages)) < total:
        logger.warning("%s: %d of %d messages have no label.", name, unlabelled, total)
