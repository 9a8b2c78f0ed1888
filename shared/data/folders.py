"""The files of a folder or archive, and the classes that their places name."""

import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from shared.data import names, parallel
from shared.data.class_files import find_class_files, may_hold_lines
from shared.data.files import File
from shared.data.formats import (
    BINARY_SUFFIXES,
    JSON_SUFFIXES,
    TABLE_SUFFIXES,
    NotTextError,
    read_file,
    with_default_label,
)
from shared.data.labels import usual_class
from shared.data.mailboxes import holds_mail, is_mbox
from shared.data.reading import Entry, Reading

logger = logging.getLogger(__name__)

_NOTES = re.compile(
    r"(readme|licen[cs]e)(\.\w+)?|cmds|dovecot[-.].*|courier\w+|maildir(folder|size)|subscriptions"
    r"|.*\.msf|table_of_contents|info\.plist",
    re.IGNORECASE,
)
_TABLES = (*BINARY_SUFFIXES, *JSON_SUFFIXES, *TABLE_SUFFIXES)
_MAILBOXES = ("inbox", "junk", "trash", "bulk", "junk e-mail", "junk email")
_NOT_MESSAGES = "not messages"
_BY_LINE = "read {} as a class, with one message per line. --one-per changes that"


def read_folder(files: Sequence[File], reading: Reading) -> Iterator[Entry]:
    """A row's own label wins over its file's and its folder's."""
    indexes, listed = parallel.find_index(files, reading)
    unclassed = [file for file in files if _is_plain(file) and not names.usual_folder(file.path)]
    pairs = {} if listed else {a.path: (a, b) for a, b in parallel.find_pairs(unclassed)}
    mappings = parallel.find_mappings(files) if pairs else {}
    aside = {file.path for file in (*indexes, *mappings.values(), *(b for _, b in pairs.values()))}
    kept = _without_notes([f for f in files if f.path not in aside], {*pairs, *listed}, reading)
    places = _Places([file for file in kept if file.path not in pairs], files, listed, reading)
    plans = {file: places.of(file) for file in kept if file.path not in pairs}
    if not reading.one_per:
        single = {
            file: label
            for file, (label, whole) in plans.items()
            if whole is not False and file.path not in listed and _is_text(file)
        }
        for file, name in find_class_files(single, reading).items():
            plans[file] = name, False
            reading.note(_BY_LINE, "file", file.path)
    for file in kept:
        if file.path in pairs:
            mapping = mappings.get(file.path.parent)
            yield from parallel.paired_entries(*pairs[file.path], mapping, reading)
            continue
        label, whole = plans[file]
        reading.unlabelled_files += (label, whole) == (None, None) and _is_plain(file)
        try:
            yield from with_default_label(read_file(file, reading, whole=whole), label)
        except NotTextError:
            reading.leave_out("file", file.path, _NOT_MESSAGES)


class _Places:
    """Gives each file the label of its place, and says whether it is one message."""

    def __init__(
        self,
        kept: Sequence[File],
        files: Sequence[File],
        listed: dict[PurePosixPath, str],
        reading: Reading,
    ) -> None:
        self._reading, self._listed = reading, listed
        self._is_lone = len(kept) == 1
        self._share_stem = len({file.path.stem for file in kept}) == 1
        places = {names.folders(file.path) for file in kept}
        last = {place[-1] for place in places if place}
        self._are_folds = bool(last) and all(map(names.is_fold, last))
        self._has_classes = len(places) > 1 and not self._are_folds
        unnamed = [file for file in kept if not names.usual_folder(file.path)]
        by_name = reading.label_from == "file" or not (
            self._has_classes and not all(map(names.is_split, last))
        )
        paths = [file.path for file in (kept if reading.label_from == "file" else unnamed)]
        self._named = names.classes_in_names(paths) if by_name else {}
        if len(self._named) < len(paths):
            self._named = _twins(kept)
        self._are_splits = all(names.names_split(f.path) for f in unnamed if _is_plain(f))
        self._are_mailboxes = any(
            file.path.suffix == ".msf"
            or (file.path.stem.lower() in _MAILBOXES and is_mbox(file.data))
            for file in files
        )
        if self._are_folds and len(last) > 1 and not (self._named or listed or reading.label_from):
            logger.warning(
                "%s: folders such as %r look like folds, not classes. --label-from file takes "
                "the labels from the files' names, and --label-from folder from these folders.",
                *(reading.name, min(last)),
            )

    def of(self, file: File) -> tuple[str | None, bool | None]:
        """The label, and `whole` for `read_file`."""
        path, source = file.path, self._reading.label_from
        folder = next(reversed(names.folders(path)), None)
        named = self._named.get(path)
        if source == "file" or (source == "folder" and folder):
            self._reading.used.add("--label-from")
            if source == "folder":
                return folder, True
            if named is None:
                is_numbered = self._share_stem and path.suffix[1:].isdecimal()
                name = path.suffix[1:] if is_numbered else path.stem
                return name, False if usual_class(path.stem) else None
            return named.label, not named.has_lines
        if path in self._listed:
            return self._listed[path], True
        if usual := names.usual_folder(path):
            return usual, True
        if usual_class(path.stem):
            return path.stem, False
        if self._are_mailboxes and path.name != "mbox" and is_mbox(file.data):
            return path.name.removesuffix(".mbox"), None
        if named is not None:
            has_lines = named.has_lines and _is_plain(file)
            self._reading.note(_BY_LINE if has_lines else "labelled {} by name", "file", path)
            return named.label, not named.has_lines
        if self._has_classes and folder and not names.is_split(folder):
            return folder, None if names.names_split(path) else True
        if self._is_lone or self._are_splits:
            return None, False
        return None, None


def _without_notes(
    files: Sequence[File], wanted: set[PurePosixPath], reading: Reading
) -> list[File]:
    parents = {parent for file in files for parent in file.path.parent.parents}
    # A mail program keeps indexes, rules and attachments among its mail.
    is_mail_store = any(
        file.path.suffix in (".msf", ".emlx") or file.path.parent.suffix == ".mbox"
        for file in files
    )
    twins = _twins(files)
    class_folders = {path.parent for path in twins if reading.one_per != "file"}
    kept = []
    for file in files:
        if _NOTES.fullmatch(file.path.name):
            is_note = True
        elif is_mail_store:
            is_note = not holds_mail(file) and file.path.suffix.lower() not in (".eml", ".emlx")
        elif file.path.parent in class_folders:
            is_class = file.path in twins or may_hold_lines(file, twins, reading)
            is_note = not is_class and not _is_data(file)
        else:
            is_note = file.path.parent in parents and not _is_data(file)
        if is_note and file.path not in wanted:
            reading.leave_out("file", file.path, _NOT_MESSAGES)
        else:
            kept.append(file)
    return kept


def _twins(files: Sequence[File]) -> dict[PurePosixPath, names.NamedClass]:
    twins = names.class_twins([file.path for file in files])
    return {file.path: twins[file.path] for file in files if file.path in twins and _is_text(file)}


def _is_plain(file: File) -> bool:
    return file.path.suffix.lower() not in (*_TABLES, ".eml", ".mbox") and not holds_mail(file)


def _is_text(file: File) -> bool:
    return _is_plain(file) and file.path.suffix.lower() not in (".html", ".htm")


def _is_data(file: File) -> bool:
    """Whether a file that lies beside folders holds messages, rather than a note about them."""
    return not _is_plain(file) or any(map(usual_class, (file.path.stem, *file.path.parent.parts)))
