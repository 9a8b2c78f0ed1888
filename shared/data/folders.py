"""Read the files of a folder or archive, with labels from their places or from a file of labels."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path, PurePosixPath

from shared.data import layout
from shared.data.files import read_files
from shared.data.formats import HTML_SUFFIXES, TABLE_SUFFIXES, NotTextError, read_file
from shared.data.labels import usual_class
from shared.data.mailboxes import holds_mail, is_mbox, is_presorted
from shared.data.reading import Entry, File, Reading, check_count, take, warn
from shared.decoding import split_lines
from shared.errors import InputError

_NOTES = re.compile(
    r"(readme|licen[cs]e)(\.\w+)?|cmds|dovecot[-.].*|courier\w+|maildir(folder|size)|subscriptions"
    r"|.*\.msf|table_of_contents|info\.plist",
    re.IGNORECASE,
)
_FOLD = re.compile(r"(?:part|fold|split|cv|batch|shard|chunk)[ _-]?\d+", re.IGNORECASE)
_MAILBOXES = ("inbox", "junk", "trash", "bulk", "junk e-mail", "junk email")
_LABEL_WORDS = {"label", "labels", "lab", "y", "target", "targets", "classes", "cats", "gold"}
_TEXT_WORDS = {"text", "texts", "x", "sentences", "sents", "data", "messages", "tweets", "reviews"}
_TEXT_WORDS |= {"seq", "in", "input", "inputs", "src", "source", "docs", "txt"}
_INDEX_WORDS = _LABEL_WORDS | {"index", "key", "truth"}
_MAPPING_NAMES = ("mapping.txt", "classes.txt")
_UNLABELLED_HINT = (
    "read each text file as one message without a label. --one-per line reads a "
    "message from each line, and --label-from file takes a file's name as its label."
)


def read_path(path: Path, reading: Reading) -> list[Entry]:
    """Return the entries of a file, a folder or an archive."""
    files = read_files(path)
    if len(files) != 1 or files[0].path.parent.parts:
        return take(_read_folder(files, reading), reading.name)
    files[0].unit = "line"
    if reading.label_from == "file":
        reading.used.add("--label-from")
        files[0].label = files[0].path.stem
    return read_file(files[0], reading)


def _read_folder(files: Sequence[File], reading: Reading) -> Iterator[Entry]:
    indexes, listed = _find_indexes(files, reading)
    pairs = {} if listed else _find_pairs(files)
    mappings = {f.path.parent: f for f in files if pairs and f.path.name in _MAPPING_NAMES}
    aside = {file.path for file in (*indexes, *mappings.values(), *pairs.values())}
    kept = _without_notes([f for f in files if f.path not in aside], {*pairs, *listed}, reading)
    unpaired = [file for file in kept if file.path not in pairs]
    _label_by_place(unpaired, listed, _has_mailboxes(files), reading)
    if not reading.one_per:
        single = [f for f in unpaired if f.unit != "line" and f.path not in listed and _is_text(f)]
        for file, label in layout.find_class_files(single, reading).items():
            file.label, file.unit = label, "line"
            _note_class_file(file, reading)
        if any(file.label is None and file.unit is None and _is_plain(file) for file in unpaired):
            reading.label_hints.add(_UNLABELLED_HINT)
    for file in kept:
        if file.path in pairs:
            yield from _read_pair(file, pairs[file.path], mappings.get(file.path.parent), reading)
            continue
        try:
            yield from read_file(file, reading)
        except NotTextError:
            reading.leave_out("file", file.path, "not messages")


def _label_by_place(
    files: Sequence[File], listed: dict[PurePosixPath, str], has_mailboxes: bool, reading: Reading
) -> None:
    """Set each file's `label` and `unit`, by the first rule that applies."""
    source = reading.label_from
    places = {layout.folders_of(file.path) for file in files}
    last = {place[-1] for place in places if place}
    are_folds = bool(last) and all(map(_FOLD.fullmatch, last))
    has_class_folders = len(places) > 1 and not are_folds
    unsorted = [file for file in files if not layout.usual_folder(file.path)]
    paths = [file.path for file in (files if source == "file" else unsorted)]
    by_name = source == "file" or not has_class_folders or {*map(str.lower, last)} <= layout.SPLITS
    named = layout.classes_in_names(paths) if by_name else {}
    if len(named) < len(paths):
        named = _twins(files)
    if are_folds and len(last) > 1 and not (named or listed or source):
        warn(
            reading.name,
            f"folders such as {min(last)!r} look like folds, not classes. --label-from file takes "
            "the labels from the files' names, and --label-from folder from these folders.",
        )
    share_stem = len({file.path.stem for file in files}) == 1
    are_splits = all(layout.is_split_file(file.path) for file in unsorted if _is_plain(file))
    for file in files:
        path, folder = file.path, next(reversed(layout.folders_of(file.path)), "")
        if source == "file" or (source == "folder" and folder):
            reading.used.add("--label-from")
        if source == "folder" and folder:
            file.label, file.unit = folder, "file"
        elif source == "file" and path in named:
            file.label, file.unit = named[path]
        elif source == "file":
            is_numbered = share_stem and path.suffix[1:].isdecimal()
            file.label = path.suffix[1:] if is_numbered else path.stem
            file.unit = "line" if usual_class(path.stem) else None
        elif path in listed:
            file.label, file.unit = listed[path], "file"
        elif usual := layout.usual_folder(path):
            file.label, file.unit = usual, "file"
        elif usual_class(path.stem):
            file.label, file.unit = path.stem, "line"
        elif has_mailboxes and path.name != "mbox" and is_mbox(file.data):
            file.label = path.name.removesuffix(".mbox")
        elif path in named:
            file.label, file.unit = named[path]
            if file.unit == "line" and _is_plain(file):
                _note_class_file(file, reading)
            else:
                reading.note("labelled {} by name", "file", path)
        elif has_class_folders and folder and folder.lower() not in layout.SPLITS:
            file.label, file.unit = folder, None if layout.is_split_file(path) else "file"
        elif len(files) == 1 or are_splits:
            file.unit = "line"


def _note_class_file(file: File, reading: Reading) -> None:
    what = "read {} as a class, with one message per line"
    reading.note(what, "file", file.path, "--one-per changes that.")


def _has_mailboxes(files: Sequence[File]) -> bool:
    return any(
        file.path.suffix == ".msf" or (file.path.stem.lower() in _MAILBOXES and is_mbox(file.data))
        for file in files
    )


def _without_notes(
    files: Sequence[File], wanted: Collection[PurePosixPath], reading: Reading
) -> list[File]:
    """Leave out files that are about the messages, such as a README, unless they are `wanted`."""
    folders = {file.path.parent for file in files}
    above_folders = {parent for folder in folders for parent in folder.parents}
    # A mail program keeps indexes, rules and attachments among its mail.
    is_mail_store = any(folder.suffix == ".mbox" for folder in folders) or any(
        file.path.suffix in (".msf", ".emlx") for file in files
    )
    twins = _twins(files)
    with_twins = {path.parent for path in twins if reading.one_per != "file"}
    kept = []
    for file in files:
        if _NOTES.fullmatch(file.path.name):
            is_note = True
        elif is_mail_store:
            is_note = not holds_mail(file) and file.suffix not in (".eml", ".emlx")
        elif (folder := file.path.parent) in with_twins:
            is_class = file.path in twins or layout.may_hold_lines(file, twins, reading)
            is_note = not is_class and _is_plain(file) and not is_presorted(file)
        else:
            is_note = folder in above_folders and _is_plain(file) and not is_presorted(file)
        if is_note and file.path not in wanted:
            reading.leave_out("file", file.path, "not messages")
        else:
            kept.append(file)
    return kept


def _twins(files: Sequence[File]) -> layout.NamedClasses:
    twins = layout.class_twins([file.path for file in files])
    return {file.path: twins[file.path] for file in files if file.path in twins and _is_text(file)}


def _is_plain(file: File) -> bool:
    """Return whether the file is neither a table nor mail."""
    return file.suffix not in (*TABLE_SUFFIXES, ".eml", ".mbox") and not holds_mail(file)


def _is_text(file: File) -> bool:
    return _is_plain(file) and file.suffix not in HTML_SUFFIXES


def _find_pairs(files: Sequence[File]) -> dict[PurePosixPath, File]:
    """Map each file of texts to its file of labels, as `train_text.txt` to `train.labels`."""
    texts: dict[tuple[object, ...], list[File]] = defaultdict(list)
    labels: dict[tuple[object, ...], list[File]] = defaultdict(list)
    for file in files:
        path = file.path
        if not layout.usual_folder(path) and _is_plain(file) and path.name not in _MAPPING_NAMES:
            words = layout.words(path.name)
            rest = [word for word in words if word not in _LABEL_WORDS and word not in _TEXT_WORDS]
            (texts if _LABEL_WORDS.isdisjoint(words) else labels)[path.parent, *rest].append(file)
    return {texts[k][0].path: labels[k][0] for k in labels if len(texts[k]) == len(labels[k]) == 1}


def _read_pair(
    texts: File, labels: File, mapping: File | None, reading: Reading
) -> Iterator[Entry]:
    """Label each line of `texts` by that line of `labels`. `mapping` names numbered classes."""

    def lines(file: File) -> list[str]:
        text = reading.text(file).rstrip("\r\n")
        check_count(text.count("\n"), file.name)
        return split_lines(text)

    text_lines, label_lines = lines(texts), lines(labels)
    if len(text_lines) != len(label_lines):
        raise InputError(
            f"{labels.name} has {len(label_lines):,} lines, and {texts.name} has "
            f"{len(text_lines):,}. Line n of the one has to label line n of the other."
        )
    reading.note("labelled the lines of {} from a file of labels", "file", texts.path)
    rows = [re.fullmatch(r"(\d+)\s+(.+)", line) for line in lines(mapping)] if mapping else []
    names = {row[1]: row[2] for row in rows if row}
    if mapping and names:
        reading.note(f"took the class names for {{}} from {mapping.path.name}", "file", labels.path)
    for number, (text, label) in enumerate(zip(text_lines, label_lines, strict=True), 1):
        if (label := label.strip()) or text.strip():
            yield Entry(text, (names.get(label, label),) if label else (), f"{texts.path}:{number}")


def _find_indexes(
    files: Sequence[File], reading: Reading
) -> tuple[list[File], dict[PurePosixPath, str]]:
    """Return the files whose lines are a label and a file's name, and each listed file's label."""
    candidates = [file for file in files if _INDEX_WORDS.intersection(layout.words(file.path.name))]
    by_name = defaultdict[str, dict[str, PurePosixPath]](dict)
    for file in files if candidates else ():
        for name in (file.path.name, file.path.stem):
            by_name[name][file.path.parent.name] = file.path
    indexes, listed = [], dict[PurePosixPath, str]()
    for file in candidates:
        lines = [line for line in file.data.decode(errors="replace").splitlines() if line.strip()]
        found = dict(filter(None, (_index_line(line, by_name) for line in lines)))
        if len(found) > max(1, len(lines) / 2):
            indexes.append(file)
            listed |= found
            reading.note("took the labels of other files from {}", "list", file.path)
    return indexes, listed


def _index_line(
    line: str, by_name: dict[str, dict[str, PurePosixPath]]
) -> tuple[PurePosixPath, str] | None:
    """Return the file that a line names, and its label. `by_name` has paths by name and folder."""
    cells = re.split(r"[,;\t]" if re.search(r"[,;\t]", line) else " ", line.strip(), maxsplit=2)
    cells = [cell.strip('" ') for cell in cells]
    # The longer cell comes first, since a label such as 1 may be a file's stem too.
    for name in sorted(cells, key=len, reverse=True) if len(cells) == 2 else ():
        path = PurePosixPath(name.replace("\\", "/"))
        if places := by_name.get(path.name):
            found = places.get(path.parent.name) or next(iter(places.values()))
            return found, cells[1 - cells.index(name)]
    return None
