"""Tells a file that holds a class, a message on each line, from a file of one message."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PurePosixPath
from statistics import mean

from shared.classes import class_roles, is_opinion
from shared.data import names
from shared.data.files import File
from shared.data.formats import is_binary
from shared.data.lines import has_labelled_lines
from shared.data.reading import Reading
from shared.decoding import encoding_of, split_lines, unify_line_ends
from shared.errors import InputError

# A class with more files than this has a message in each.
_FEW_FILES = 4
# How many lines suggest a list of messages: with a name that suggests it too, and without.
_SOME_LINES, _MANY_LINES = 5, 10
_MANY_LINES_IF_NUMBERED = 20
_LONG_MESSAGE = 200
_COLLECTIONS = {"all", "data", "dataset", "corpus", "lines", "list", "texts", "messages", "sms"}
_COLLECTIONS |= {"samples", "examples", "sentences", "tweets", "reviews", "comments"}
_NOT_DATA = re.compile(r"\.(?:md|rst|py|sh|ya?ml|toml|cfg|ini|log|readme|info)", re.IGNORECASE)
_HEAD_BYTES = 2**16
_HEADER = re.compile(r"(?:subject|from|to|date):", re.IGNORECASE)


def find_class_files(labels: Mapping[File, str | None], reading: Reading) -> dict[File, str]:
    """Those of the files that have a message on each line, and the class of each.

    `labels` has the files that their names leave as one message each, with their places' labels.
    Raises `InputError` where both readings are likely.
    """
    groups: defaultdict[str | None, list[File]] = defaultdict(list)
    for file, label in labels.items():
        groups[label].append(file)
    few = {
        label: group
        for label, group in groups.items()
        if len(group) <= (_FEW_FILES if label else names.SMALL_FOLDER)
    }
    found = {
        file: label
        for label, group in few.items()
        if label and all(_names_collection(file, label) for file in group)
        for file in group
    }
    lines = {
        file: _list_length(file, reading, _MANY_LINES if file in found else _LONG_MESSAGE)
        for group in few.values()
        for file in group
    }
    found = {file: label for file, label in found.items() if lines[file]}
    found = found if any(lines[file] > 1 for file in found) else {}
    rest = [file for file in labels if file not in found]
    if len(few) < len(groups) or not rest or not all(lines[file] for file in rest):
        return found
    length = mean(lines[file] for file in rest)
    named = _telling_names(rest) if None in groups else None
    is_numbered = not named and any(re.search(r"\d", file.path.name) for file in rest)
    classes = named or [labels[file] or "" for file in rest]
    # `ham/export.txt` and `inbox.ham` may stand for their class, and `ham/lunch.txt` hardly does.
    is_alike = len({file.path.name for file in rest}) == 1 or all(
        name.lower() in names.words(file.path.name)
        for file, name in zip(rest, classes, strict=True)
    )
    is_one_each = is_alike and all(classes) and len(set(classes)) == len(rest) and not is_numbered
    if (named and length >= 2) or (is_one_each and length >= _SOME_LINES):
        return found | dict(zip(rest, classes, strict=True))
    if length >= (_MANY_LINES_IF_NUMBERED if is_numbered else _MANY_LINES):
        longest = max(rest, key=lines.__getitem__)
        labelling = "" if all(classes) else " --label-from file takes a file's name as its label."
        raise InputError(
            f"{reading.name}: {str(longest.path)!r} could be one message, or have a message on "
            f"each line. Say which with --one-per file or --one-per line.{labelling}"
        )
    return found


def may_hold_lines(file: File, classes: Iterable[PurePosixPath], reading: Reading) -> bool:
    """Whether a file beside the files of `classes` may hold messages too, unlike a note."""
    if _NOT_DATA.fullmatch(file.path.suffix):
        return False
    is_named = names.names_split(file.path) or file.path.stem in (path.stem for path in classes)
    return is_named or _list_length(file, reading) >= _SOME_LINES


def _names_collection(file: File, label: str) -> bool:
    """Whether the name is like `all.txt`, `train.txt` or `spam_messages.txt`."""
    own = {*_COLLECTIONS, *names.words(label), "txt"}
    return all(word in own or names.is_split(word) for word in names.words(file.path.name))


def _telling_names(files: Sequence[File]) -> list[str] | None:
    """The files' stems or suffixes, if they are named like classes: `fine.txt` and `scam.txt`."""
    for found in ([f.path.stem for f in files], [f.path.suffix[1:] for f in files]):
        classes = {name.lower() for name in found}
        is_telling = all(is_opinion(n) or class_roles([n, "other"]).unwanted for n in classes)
        if len(classes) > 1 and all(map(str.isalpha, classes)) and is_telling:
            return found
    return None


def _list_length(file: File, reading: Reading, longest: int = _LONG_MESSAGE) -> int:
    """How many lines the file's head has, or 0 if it is laid out like one message.

    Beyond `longest` lines, a greeting or an empty line is no sign of a single message.
    """
    head = file.data[:_HEAD_BYTES]
    text = head.decode(reading.encoding or encoding_of(head), "replace").removeprefix("\ufeff")
    text = "" if is_binary(file.data, text) else unify_line_ends(text).strip()
    lines = [line.strip() for line in split_lines(text)]
    filled = [line for line in lines if line]
    if len(filled) < 2 or has_labelled_lines(text):
        return int(len(filled) == 1 and not _HEADER.match(text))
    # A mail has one subject, and a list of mails has many.
    subjects = sum(line.lower().startswith("subject:") for line in filled)
    has_opening = filled[0].endswith(",") or (
        _HEADER.match(text) and 5 * subjects < len(filled) + 5
    )
    has_paragraphs = len(lines) > 1.1 * len(filled)
    width = max(map(len, filled))
    full = sum(len(line) > width - 12 and line[-1] not in ".!?" for line in filled)
    is_wrapped = 60 <= width <= 80 and 2 * full > len(filled)
    is_message = is_wrapped or ((has_opening or has_paragraphs) and len(filled) <= longest)
    return 0 if is_message else len(filled)
