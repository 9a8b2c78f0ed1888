"""What the names of files and folders say about the class of the messages in them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from shared.data.labels import FAMILIAR_CLASSES, usual_class
from shared.data.mailboxes import in_maildir

_SPLITS = ("train", "training", "test", "testing", "val", "valid", "validation", "dev", "eval")
_FOLD = re.compile(r"(?:part|fold|split|cv|batch|shard|chunk)[ _-]?\d+", re.IGNORECASE)
_CLASS_WORD = re.compile(
    rf"(?<![a-z])(?:no[nt]?[ _-]?)?(?:{'|'.join(sorted(FAMILIAR_CLASSES))})(?![a-z])", re.IGNORECASE
)
# Ling-Spam and the PU corpora start or mark the name of each spam file so.
_SPAM_MARK = "spmsg"
SMALL_FOLDER = 12
"""A folder with more files than this is one of single messages."""
_NOT_A_CLASS = {"txt", "text", "md", "log", "bak", "old", "orig", "html", "htm", "eml", "mbox"}


class NamedClass(NamedTuple):
    label: str
    has_lines: bool
    """Whether the file holds its whole class, a message on each line."""


def is_split(name: str) -> bool:
    return name.lower() in _SPLITS


def names_split(path: PurePosixPath) -> bool:
    """Whether the name is like `train.txt` or `sst.dev`, and not like the message `test_17.txt`."""
    return any(map(is_split, words(path.name))) and not re.search(r"[^a-z]\d+$", path.stem)


def is_fold(name: str) -> bool:
    return bool(_FOLD.fullmatch(name))


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())


def folders(path: PurePosixPath) -> tuple[str, ...]:
    """The folders above a file, less those that a mail program adds inside a mailbox."""
    parts = path.parent.parts
    if in_maildir(path):
        parts = parts[:-1] or ("inbox",)
    # Apple Mail keeps a mailbox in NAME.mbox, and Maildir writes `Junk` as `.Junk`.
    boxes = [index for index, part in enumerate(parts) if part.endswith((".mbox", ".imapmbox"))]
    parts = parts[: boxes[-1] + 1] if boxes else parts
    return tuple(re.sub(r"^\.+|\.(?:mbox|imapmbox|sbd)$", "", part) for part in parts)


def usual_folder(path: PurePosixPath) -> str | None:
    return next(filter(usual_class, reversed(folders(path))), None)


def classes_in_names(paths: Sequence[PurePosixPath]) -> dict[PurePosixPath, NamedClass]:
    """Each file's class, if every name has one and they differ: `17.spam.txt`, `reviews.pos`."""
    if any(_SPAM_MARK in path.name for path in paths):
        return {p: NamedClass("spam" if _SPAM_MARK in p.name else "ham", False) for p in paths}
    found = {path: _class_word(path.name) for path in paths}
    if not all(found.values()) or len({each[0].lower() for each in found.values() if each}) < 2:
        found = {path: _class_suffix(path) for path in paths}
        stems = Counter(path.stem for path in paths)
        if min(stems.values(), default=0) < 2:
            return {}
    split = {path: each for path, each in found.items() if each}
    classes_of: defaultdict[str, set[str]] = defaultdict(set)
    for label, rest in split.values():
        classes_of[rest].add(label.lower())
    if len(split) < len(paths) or len(set().union(*classes_of.values())) < 2:
        return {}
    # `train_pos.txt` has a twin in each class. `spam_1.txt` may have one too, but is numbered.
    return {
        path: NamedClass(label, len(classes_of[rest]) > 1 and not re.search(r"\d(\.\w*)?$", rest))
        for path, (label, rest) in split.items()
    }


def class_twins(paths: Sequence[PurePosixPath]) -> dict[PurePosixPath, NamedClass]:
    """Files of one small folder whose names differ only by class, whatever lies beside them."""
    groups: defaultdict[tuple[PurePosixPath, str], list[PurePosixPath]] = defaultdict(list)
    sizes = Counter(path.parent for path in paths)
    for path in paths:
        is_candidate = sizes[path.parent] <= SMALL_FOLDER and not usual_folder(path)
        if is_candidate and (found := _class_word(path.name)):
            groups[path.parent, found[1]].append(path)
    named = (classes_in_names(group) for group in groups.values() if len(group) > 1)
    return {path: each for group in named for path, each in group.items() if each.has_lines}


def _class_word(name: str) -> tuple[str, str] | None:
    """The last class that a name holds, and the rest of the name."""
    found = list(_CLASS_WORD.finditer(name))
    if not found:
        return None
    last = found[-1]
    return last[0], (name[: last.start()] + name[last.end() :]).removesuffix(".txt").strip("._- ")


def _class_suffix(path: PurePosixPath) -> tuple[str, str] | None:
    suffix = path.suffix[1:]
    is_class = suffix.isalpha() and suffix.lower() not in _NOT_A_CLASS and not is_split(suffix)
    return (suffix, path.stem) if is_class else None
