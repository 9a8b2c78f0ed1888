"""The files of a folder or archive, and the classes that their folders name."""

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from shared.data.files import File
from shared.data.formats import (
    BINARY_SUFFIXES,
    JSON_SUFFIXES,
    TABLE_SUFFIXES,
    NotTextError,
    read_file,
)
from shared.data.labels import tidy_label, usual_class, with_default_label
from shared.data.mail import in_maildir, is_mail, is_mbox
from shared.data.table import Columns
from shared.messages import Message

logger = logging.getLogger(__name__)

_NOTES = re.compile(
    r"(readme|licen[cs]e)(\.\w+)?|cmds|dovecot[-.].*|courier\w+|maildir(folder|size)|subscriptions",
    re.IGNORECASE,
)
_LABELLED_LINE = re.compile(rb"(ham|spam|label|text)\t", re.IGNORECASE)
_SPLITS = ("train", "test", "val", "valid", "validation", "dev")
_DATA_SUFFIXES = (*BINARY_SUFFIXES, *JSON_SUFFIXES, *TABLE_SUFFIXES, ".eml", ".mbox")


def read_folder(files: Sequence[File], columns: Columns, name: str) -> Iterator[Message]:
    """A row's own label wins over its folder's."""
    parents = {parent for file in files for parent in file.path.parent.parents}
    kept: list[File] = []
    left_out: list[File] = []
    for file in files:
        is_note = _NOTES.fullmatch(file.path.name) or (
            file.path.parent in parents and not _is_data(file)
        )
        (left_out if is_note else kept).append(file)
    has_classes = len({_folders(file.path) for file in kept}) > 1
    for file in kept:
        folders = _folders(file.path)
        label = next(filter(None, map(usual_class, reversed(folders))), None)
        by_name = None if label else usual_class(file.path.stem)
        if has_classes and folders and not label and not by_name:
            label = None if folders[-1].lower() in _SPLITS else tidy_label(folders[-1])
        is_lone = len(kept) == 1 and not label
        whole = not (by_name or is_lone or _LABELLED_LINE.match(file.data))
        try:
            yield from with_default_label(read_file(file, columns, whole=whole), label or by_name)
        except NotTextError:
            left_out.append(file)
    if left_out:
        shown = ", ".join(repr(str(file.path)) for file in left_out[:5])
        logger.warning(
            "%s: left out %d files that are not messages, such as %s.", name, len(left_out), shown
        )


def _is_data(file: File) -> bool:
    """Whether a file that lies beside folders holds messages, rather than a note about them."""
    return (
        file.path.suffix.lower() in _DATA_SUFFIXES
        or any(map(usual_class, (file.path.stem, *file.path.parent.parts)))
        or is_mail(file.data)
        or is_mbox(file.data)
    )


def _folders(path: PurePosixPath) -> tuple[str, ...]:
    """The folders above a file, less a Maildir's own. `.Junk` is Maildir's way to write `Junk`."""
    folders = path.parent.parts
    if in_maildir(path):
        folders = folders[:-1] or ("inbox",)
    return tuple(folder.lstrip(".") for folder in folders)
