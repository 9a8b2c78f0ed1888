"""Labels that lie in a file of their own: line by line beside the texts, or as a list of files."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from shared.data import limits
from shared.data.files import File
from shared.data.names import words
from shared.data.reading import Entry, Reading
from shared.decoding import split_lines
from shared.errors import InputError

_LABEL_WORDS = {"label", "labels", "lab", "y", "target", "targets", "classes", "cats", "gold"}
_TEXT_WORDS = {"text", "texts", "x", "sentences", "sents", "data", "messages", "tweets", "reviews"}
_TEXT_WORDS |= {"seq", "in", "input", "inputs", "src", "source", "docs"}
_INDEX_WORDS = _LABEL_WORDS | {"index", "key", "truth"}
_MAPPING_NAMES = ("mapping.txt", "classes.txt")
# Of an index's lines, this share has to name a file that is there.
_LISTED_SHARE = 0.5


def find_pairs(files: Sequence[File]) -> list[tuple[File, File]]:
    """Each file of texts with its file of labels, such as `train_text.txt` and `train.labels`."""
    groups: defaultdict[tuple[str, ...], tuple[list[File], list[File]]]
    groups = defaultdict(lambda: ([], []))
    for file in files:
        parts = [word for word in words(file.path.name) if word != "txt"]
        rest = [word for word in parts if word not in _LABEL_WORDS and word not in _TEXT_WORDS]
        if file.path.name not in _MAPPING_NAMES:
            groups[str(file.path.parent), *rest][bool(_LABEL_WORDS & set(parts))].append(file)
    return [
        (texts[0], labels[0]) for texts, labels in groups.values() if len(texts) == len(labels) == 1
    ]


def find_mappings(files: Sequence[File]) -> dict[PurePosixPath, File]:
    """By folder, the file that names the numbered classes."""
    return {file.path.parent: file for file in files if file.path.name in _MAPPING_NAMES}


def paired_entries(
    texts: File, labels: File, mapping: File | None, reading: Reading
) -> Iterator[Entry]:
    text_lines, label_lines = (_lines(file, reading) for file in (texts, labels))
    if len(text_lines) != len(label_lines):
        raise InputError(
            f"{labels.name} has {len(label_lines):,} lines, and {texts.name} has "
            f"{len(text_lines):,}. Line n of the one has to label line n of the other."
        )
    reading.note("labelled the lines of {} from a file of labels", "file", texts.path)
    names = {}
    if mapping is not None:
        rows = (re.fullmatch(r"(\d+)\s+(.+)", line) for line in _lines(mapping, reading))
        names = {row[1]: row[2] for row in rows if row}
        if names:
            reading.note(
                f"took the class names for {{}} from {mapping.path.name}", "file", labels.path
            )
    for number, (text, line) in enumerate(zip(text_lines, label_lines, strict=True), 1):
        if label := line.strip():
            yield Entry(text, (names.get(label, label),), f"{texts.path}:{number}")
        elif text.strip():
            yield Entry(text, (), f"{texts.path}:{number}")


def find_index(
    files: Sequence[File], reading: Reading
) -> tuple[list[File], dict[PurePosixPath, str]]:
    """The files whose lines are a label and a file's name, and the label of each listed file."""
    candidates = [file for file in files if _INDEX_WORDS.intersection(words(file.path.name))]
    if not candidates:
        return [], {}
    by_name: defaultdict[str, dict[str, PurePosixPath]] = defaultdict(dict)
    for file in files:
        for name in (file.path.name, file.path.stem):
            by_name[name][file.path.parent.name] = file.path
    indexes = []
    labels: dict[PurePosixPath, str] = {}
    for file in candidates:
        lines = [line for line in file.data.decode(errors="replace").splitlines() if line.strip()]
        found = dict(filter(None, (_listed(line, by_name) for line in lines)))
        if len(found) > max(1, _LISTED_SHARE * len(lines)):
            indexes.append(file)
            labels |= found
            reading.note("took the labels of other files from {}", "list", file.path)
    return indexes, labels


def _listed(
    line: str, by_name: dict[str, dict[str, PurePosixPath]]
) -> tuple[PurePosixPath, str] | None:
    cells = re.split(r"[,;\t]" if re.search(r"[,;\t]", line) else " ", line.strip(), maxsplit=2)
    cells = [cell.strip('" ') for cell in cells]
    # The longer cell first, since a label such as 1 may be a file's stem too.
    for name in sorted(cells, key=len, reverse=True) if len(cells) == 2 else ():
        path = PurePosixPath(name.replace("\\", "/"))
        if places := by_name.get(path.name):
            found = places.get(path.parent.name) or next(iter(places.values()))
            return found, cells[1 - cells.index(name)]
    return None


def _lines(file: File, reading: Reading) -> list[str]:
    text = reading.text(file).rstrip("\r\n")
    limits.check_count(text.count("\n"), file.name)
    return split_lines(text)
