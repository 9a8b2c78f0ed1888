"""Tell from a folder's files which class each has, and whether it has a message on each line."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from shared.classes import class_roles, is_opinion
from shared.data.formats import has_labelled_lines, is_binary
from shared.data.labels import FAMILIAR_CLASSES, usual_class
from shared.data.mailboxes import in_maildir
from shared.data.reading import File, Reading, Unit
from shared.decoding import encoding_of, split_lines, unify_line_ends
from shared.errors import InputError

NamedClasses = dict[PurePosixPath, tuple[str, Unit]]
"""The class that each file's name holds, and what counts as one message in that file."""

SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation", "dev", "eval"}
_CLASS_WORD = re.compile(
    rf"(?<![a-z])(?:no[nt]?[ _-]?)?(?:{'|'.join(sorted(FAMILIAR_CLASSES))})(?![a-z])", re.IGNORECASE
)
# Ling-Spam and the PU corpora have this in the name of each spam file.
_SPAM_MARK = "spmsg"
_NOT_A_CLASS = {"txt", "text", "md", "log", "bak", "old", "orig", "html", "htm", "eml", "mbox"}
_COLLECTIONS = {"all", "data", "dataset", "corpus", "lines", "list", "texts", "messages", "sms"}
_COLLECTIONS |= {"samples", "examples", "sentences", "tweets", "reviews", "comments", "txt"}
_NOT_DATA = re.compile(r"\.(?:md|rst|py|sh|ya?ml|toml|cfg|ini|log|readme|info)")
_HEADER = re.compile(r"(?:subject|from|to|date):", re.IGNORECASE)
# With more files than this, in a class and without one, each file is one message.
_FEW_IN_CLASS, _FEW_UNLABELLED = 4, 12
# How many lines suggest a list of messages: if the name does too, if not, and if it has a number.
_SOME_LINES, _MANY_LINES, _MANY_LINES_IF_NUMBERED = 5, 10, 20
_LONGEST_MESSAGE = 200


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.lower())


def is_split_file(path: PurePosixPath) -> bool:
    """Return whether the name is like `train.txt` or `sst.dev`, and not like `test_17.txt`."""
    return not SPLITS.isdisjoint(words(path.name)) and not re.search(r"[^a-z]\d+$", path.stem)


def folders_of(path: PurePosixPath) -> tuple[str, ...]:
    """Return the folders above a file, without those that a mail program adds to a mailbox."""
    parts = (path.parts[:-2] or ("inbox",)) if in_maildir(path) else path.parts[:-1]
    # Apple Mail keeps a mailbox in NAME.mbox, and Maildir writes `Junk` as `.Junk`.
    boxes = [index for index, part in enumerate(parts) if part.endswith((".mbox", ".imapmbox"))]
    parts = parts[: boxes[-1] + 1] if boxes else parts
    return tuple(re.sub(r"^\.+|\.(?:mbox|imapmbox|sbd)$", "", part) for part in parts)


def usual_folder(path: PurePosixPath) -> str | None:
    """Return the nearest folder above a file that is called `spam` or `ham`."""
    return next(filter(usual_class, reversed(folders_of(path))), None)


def classes_in_names(paths: Sequence[PurePosixPath]) -> NamedClasses:
    """Find the classes in names such as `17.spam.txt`, if every name has one and they differ."""
    if any(_SPAM_MARK in path.name for path in paths):
        return {path: ("spam" if _SPAM_MARK in path.name else "ham", "file") for path in paths}
    found = {path: each for path in paths if (each := _class_word(path.name))}
    if len(found) < len({*paths}) or len({label.lower() for label, _ in found.values()}) < 2:
        # Any suffix is a class where each stem has several, as in `meals.fact`, `meals.opinion`.
        stems = Counter(path.stem for path in paths)
        found = {
            path: (suffix, path.stem)
            for path in paths
            if (suffix := path.suffix[1:]).isalpha() and stems[path.stem] > 1
            if suffix.lower() not in _NOT_A_CLASS | SPLITS
        }
    classes_of = defaultdict(set)
    for label, rest in found.values():
        classes_of[rest].add(label.lower())
    if len(found) < len(paths) or len(set().union(*classes_of.values())) < 2:
        return {}
    # `train_pos.txt` has a twin in each class. `spam_1.txt` may have one too, but is numbered.
    twins = {r for r in classes_of if len(classes_of[r]) > 1 and not re.search(r"\d(\.\w*)?$", r)}
    return {p: (label, "line" if rest in twins else "file") for p, (label, rest) in found.items()}


def class_twins(paths: Sequence[PurePosixPath]) -> NamedClasses:
    """Find files in a small folder whose names differ only by class, whatever is beside them."""
    groups = defaultdict(list)
    sizes = Counter(path.parts[:-1] for path in paths)
    for path in paths:
        is_candidate = sizes[path.parts[:-1]] <= _FEW_UNLABELLED and not usual_folder(path)
        if is_candidate and (found := _class_word(path.name)):
            groups[path.parent, found[1]].append(path)
    named = (each for group in groups.values() for each in classes_in_names(group).items())
    return {path: (label, unit) for path, (label, unit) in named if unit == "line"}


def _class_word(name: str) -> tuple[str, str] | None:
    """Return the last class in a file's name, and the rest of the name."""
    if not (found := list(_CLASS_WORD.finditer(name))):
        return None
    last = found[-1]
    return last[0], (name[: last.start()] + name[last.end() :]).removesuffix(".txt").strip("._- ")


def find_class_files(files: Sequence[File], reading: Reading) -> dict[File, str]:
    """Find the files that hold a whole class, a message on each line, and return their classes.

    `files` are text files that would else be one message each. Raise `InputError` where both
    readings are likely.
    """
    sizes = Counter(file.label for file in files)
    few = [f for f in files if sizes[f.label] <= (_FEW_IN_CLASS if f.label else _FEW_UNLABELLED)]
    of_messages = {file.label for file in few if not _is_named_like_collection(file)}
    found = {file: file.label for file in few if file.label and file.label not in of_messages}
    lines = {
        file: _list_length(file, reading, _MANY_LINES if file in found else _LONGEST_MESSAGE)
        for file in few
    }
    found = {file: label for file, label in found.items() if lines[file]}
    found = found if any(lines[file] > 1 for file in found) else {}
    rest = [file for file in files if file not in found]
    if len(few) < len(files) or not rest or not all(lines[file] for file in rest):
        return found
    length = sum(lines[file] for file in rest) / len(rest)
    named = _names_as_classes(rest) if None in sizes else None
    classes = dict(zip(rest, named or [file.label or "" for file in rest], strict=True))
    is_numbered = not named and any(re.search(r"\d", file.path.name) for file in rest)
    # `ham/export.txt` and `inbox.ham` may stand for their class, but `ham/lunch.txt` hardly does.
    is_alike = len({file.path.name for file in rest}) == 1 or all(
        name.lower() in words(file.path.name) for file, name in classes.items()
    )
    is_one_each = is_alike and not is_numbered and len({*classes.values()} - {""}) == len(rest)
    if (named and length >= 2) or (is_one_each and length >= _SOME_LINES):
        return found | classes
    if length >= (_MANY_LINES_IF_NUMBERED if is_numbered else _MANY_LINES):
        longest = str(max(rest, key=lines.__getitem__).path)
        advice = " --label-from file takes a file's name as its label." * ("" in classes.values())
        raise InputError(
            f"{reading.name}: {longest!r} could be one message, or have a message on "
            f"each line. Say which with --one-per file or --one-per line.{advice}"
        )
    return found


def may_hold_lines(file: File, class_files: Iterable[PurePosixPath], reading: Reading) -> bool:
    """Return whether a file beside `class_files` may hold messages too, rather than be a note."""
    if _NOT_DATA.fullmatch(file.suffix):
        return False
    is_named = is_split_file(file.path) or file.path.stem in (path.stem for path in class_files)
    return is_named or _list_length(file, reading, _LONGEST_MESSAGE) >= _SOME_LINES


def _is_named_like_collection(file: File) -> bool:
    """Return whether the name is like `all.txt`, `train.txt` or `spam_messages.txt`."""
    return {*words(file.path.name)} <= {*_COLLECTIONS, *SPLITS, *words(file.label or "")}


def _names_as_classes(files: Sequence[File]) -> list[str] | None:
    """Return the stems or the suffixes, if they read like classes: `fine.txt` and `scam.txt`."""
    for found in ([f.path.stem for f in files], [f.path.suffix[1:] for f in files]):
        classes = {name.lower() for name in found}
        is_telling = all(is_opinion(n) or class_roles([n, "other"]).unwanted for n in classes)
        if len(classes) > 1 and all(map(str.isalpha, classes)) and is_telling:
            return found
    return None


def _list_length(file: File, reading: Reading, longest: int) -> int:
    """Return how many lines the file's first 64 KiB have, or 0 if they look like one message.

    Beyond `longest` lines, a greeting or an empty line is no sign of a single message.
    """
    head = file.data[: 2**16]
    text = head.decode(reading.encoding or encoding_of(head), "replace").removeprefix("\ufeff")
    text = "" if is_binary(file.data, text) else unify_line_ends(text).strip()
    lines = [line.strip() for line in split_lines(text)]
    filled = [line for line in lines if line]
    if len(filled) < 2 or has_labelled_lines(text):
        return int(len(filled) == 1 and not _HEADER.match(text))
    # A mail has one subject, and a list of mails has many.
    subjects = sum(line.lower().startswith("subject:") for line in filled)
    is_mail = _HEADER.match(text) and 5 * subjects < len(filled) + 5
    is_letter = filled[0].endswith(",") or len(lines) > 1.1 * len(filled)
    width = max(map(len, filled))
    full = sum(len(line) > width - 12 and line[-1] not in ".!?" for line in filled)
    is_wrapped = 60 <= width <= 80 and 2 * full > len(filled)
    return 0 if is_wrapped or ((is_mail or is_letter) and len(filled) <= longest) else len(filled)
