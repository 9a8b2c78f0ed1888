"""Tidy and compare labels, and turn those of a source into one label for each message."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from shared.data.reading import Entry, Reading, listed, warn
from shared.errors import InputError

# Names that are a class wherever they stand: as a folder, a file or a column's only value.
USUAL_CLASSES = frozenset({"spam", "ham"})
# Names that are a class if each line of a file, or each file's name, has one of them.
FAMILIAR_CLASSES = USUAL_CLASSES | {"pos", "neg", "neu", "positive", "negative", "neutral"}
NO_COLUMN = "none"
"""The value of `--label-column` that asks for no labels."""
_INVISIBLE = re.compile("[\\0\\u200b\\u2060\\ufeff]")

Labels = tuple[str, ...]
Renaming = dict[str | None, str | None]


def tidy_label(label: str, keep_case: bool = False) -> str | None:
    """Return the label in lower case with single spaces and no full stop, or None if blank."""
    plain = _INVISIBLE.sub("", unicodedata.normalize("NFKC", label))
    return " ".join((plain if keep_case else plain.lower()).split()).removesuffix(".") or None


def usual_class(name: str) -> str | None:
    """Return "spam" or "ham" if that is what `name` says."""
    label = tidy_label(name)
    return label if label in USUAL_CLASSES else None


def other_than(label: str) -> str:
    """Return the class of a message that is known not to have `label`."""
    return "ham" if tidy_label(label) == "spam" else f"not {label}"


def match_label(label: str, classes: Iterable[str]) -> str | None:
    """Return the one class that `label` names, ignoring case, spacing, underscores and `.0`."""
    names = set(classes)
    if label in names:
        return label
    matches = [name for name in names if _bare(name) == _bare(label)]
    return matches[0] if len(matches) == 1 else None


def _bare(label: str) -> str:
    bare = re.sub("[ _]", "", tidy_label(label) or "").casefold()
    return re.sub(r"^(-?\d+)\.0+$", r"\1", bare)


def final_labels(
    entries: Sequence[Entry], reading: Reading, renames: Sequence[str], keep_case: bool
) -> dict[Labels, str | None]:
    """Map each entry's labels to one: tidied, picked from several, renamed and lower-cased."""
    name, given = reading.name, dict[Labels, Labels]()
    for labels in {entry.labels for entry in entries}:
        tidied = (tidy_label(label, keep_case=True) for label in labels if reading.wants_labels)
        given[labels] = tuple(dict.fromkeys(filter(None, tidied)))
    if reading.wants_labels and not any(given):
        for hint in sorted(reading.label_hints):
            warn(name, hint)
    known = sorted({label for labels in given.values() for label in labels})
    several = [entry for entry in entries if len(given[entry.labels]) > 1]
    if several and not reading.pick_label:
        example = given[several[0].labels]
        raise InputError(
            f"{name}: this is a multi-label set: {len(several):,} of {len(entries):,} messages "
            f"have several labels, such as {listed(example)} at {several[0].id}. Labels: "
            f"{listed(known)}. Choose a class with --pick-label: a label such as {example[0]!r} "
            "for that one against the rest, 'any' for any label against none, or "
            "'first' for each message's first."
        )
    picked = _pick(given, reading.pick_label, known, name)
    final = _rename(set(picked.values()), renames, keep_case, name)
    if not keep_case:
        final = _lower(final, name)
    if not renames:
        _suggest_merging(set(filter(None, final.values())), name)
    return {labels: final[label] for labels, label in picked.items()}


def _pick(
    given: dict[Labels, Labels], pick: str | None, known: Sequence[str], name: str
) -> dict[Labels, str | None]:
    """Apply `--pick-label`. A real label called "any" or "first" wins over those keywords."""
    if pick is None or (pick == "first" and pick not in known):
        return {key: next(iter(labels), None) for key, labels in given.items()}
    if pick == "any" and pick not in known:
        return {key: "flagged" if labels else "clean" for key, labels in given.items()}
    wanted = []
    for part in [pick] if pick in known else pick.split(","):
        found = [label for label in known if match_label(part, [label])]
        if not found:
            raise InputError(
                f"{name}: no message has the label {part.strip()!r} for --pick-label. "
                f"The labels are {listed(known) or 'missing'}."
            )
        wanted += [part] if part in found else found
    rest = other_than(wanted[0]) if len({label.lower() for label in wanted}) == 1 else "other"
    return {
        key: next((label for label in wanted if label in labels), rest)
        for key, labels in given.items()
    }


def _rename(
    labels: set[str | None], renames: Sequence[str], keep_case: bool, name: str
) -> Renaming:
    """Rename each label once, by the first rule that fits, so that two labels can be swapped."""
    renamed: Renaming = {}
    for rename in renames:
        parts = rename.split(",")
        for rule in parts if all("=" in part for part in parts) else [rename]:
            old, equals, new = map(str.strip, rule.rpartition("="))
            if not equals or not new:
                raise InputError(f"--rename-label takes OLD=NEW, as in 1=spam, and got {rule!r}.")
            exact = {label for label in labels if keep_case and (label or "") == old}
            found = exact or {label for label in labels if _fits(label, old)}
            if not found:
                known = listed(sorted(filter(None, labels))) or "missing"
                warn(name, f"--rename-label {old}={new} fits no label. The labels are {known}.")
            renamed = dict.fromkeys(found, tidy_label(new, keep_case)) | renamed
    return {label: renamed.get(label, label) for label in labels}


def _fits(label: str | None, pattern: str) -> bool:
    if label is None:
        return not pattern
    parts = filter(None, map(tidy_label, [pattern, *pattern.split(",")]))
    return any(label.lower() == part or fnmatchcase(label.lower(), part) for part in parts)


def _lower(labels: Renaming, name: str) -> Renaming:
    spellings = defaultdict(list)
    for label in sorted({new for old, new in labels.items() if new and new == old}):
        spellings[label.lower()].append(repr(label))
    if merged := [" and ".join(group) for group in spellings.values() if len(group) > 1]:
        shown = "; ".join(merged[:12])
        warn(name, f"lower case merged the labels {shown}. --keep-case keeps them apart.")
    return {old: new and new.lower() for old, new in labels.items()}


def _suggest_merging(labels: set[str], name: str) -> None:
    """Warn if a corpus divides a class into parts, such as `easy_ham` and `spam_2`."""
    rules = []
    for label in sorted(labels):
        words = set(re.findall("[a-z]+", label.lower()))
        found = words & USUAL_CLASSES
        if len(found) == 1 and label.lower() not in found and not words & {"not", "non", "no"}:
            rules.append(f"{label}={found.pop()}")
    if rules:
        kinds = "some labels look like kinds of ham or spam, and stay classes of their own"
        warn(name, f"{kinds}. --rename-label {','.join(rules[:12])!r} merges them.")
