"""From the labels that a source gives to the one label of each message."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from shared.data.labels import USUAL_CLASSES, match_label, other_than, tidy_label
from shared.data.reading import Entry
from shared.errors import InputError

logger = logging.getLogger(__name__)

ANY_LABEL, FIRST_LABEL = "any", "first"
FLAGGED, CLEAN = "flagged", "clean"
OTHER = "other"
_SHOWN = 12


def final_labels(
    entries: Sequence[Entry],
    name: str,
    *,
    keep_case: bool,
    pick: str | None,
    renames: Sequence[str],
) -> list[str | None]:
    """Each entry's label: tidied, picked from several, renamed, and put in lower case."""
    given = {
        labels: tuple(dict.fromkeys(filter(None, (tidy_label(each, True) for each in labels))))
        for labels in dict.fromkeys(entry.labels for entry in entries)
    }
    known = sorted({label for labels in given.values() for label in labels})
    if pick is not None:
        wanted = _wanted(pick, known, name)
        picked = {key: _pick(labels, wanted, pick) for key, labels in given.items()}
    elif several := [entry for entry in entries if len(given[entry.labels]) > 1]:
        example = given[several[0].labels]
        raise InputError(
            f"{name}: this is a multi-label set: {len(several):,} of {len(entries):,} messages "
            f"have several labels, such as {_listed(example)} at {several[0].id}. Labels: "
            f"{_listed(known)}. Choose a class with --pick-label: a label such as {example[0]!r} "
            f"for that one against the rest, {ANY_LABEL!r} for any label against none, or "
            f"{FIRST_LABEL!r} for each message's first."
        )
    else:
        picked = {key: next(iter(labels), None) for key, labels in given.items()}
    renamed = _renamed(set(picked.values()), renames, keep_case, name)
    final = renamed if keep_case else _lowered(renamed, name)
    if not renames:
        _tell_of_variants(set(filter(None, final.values())), name)
    return [final[picked[entry.labels]] for entry in entries]


def _wanted(pick: str, known: Sequence[str], name: str) -> list[str] | None:
    """The labels that `--pick-label` lists, or None for one of its two words."""
    if pick in (ANY_LABEL, FIRST_LABEL) and pick not in known:
        return None
    wanted = []
    for part in [pick] if pick in known else pick.split(","):
        found = [label for label in known if match_label(part, [label])]
        if not found:
            raise InputError(
                f"{name}: no message has the label {part.strip()!r} for --pick-label. "
                f"The labels are {_listed(known) or 'missing'}."
            )
        wanted += [part] if part in found else found
    return wanted


def _pick(labels: Sequence[str], wanted: Sequence[str] | None, pick: str) -> str | None:
    if wanted is None:
        return (FLAGGED if labels else CLEAN) if pick == ANY_LABEL else next(iter(labels), None)
    rest = other_than(wanted[0]) if len({label.lower() for label in wanted}) == 1 else OTHER
    return next((label for label in wanted if label in labels), rest)


def _renamed(
    labels: set[str | None], renames: Sequence[str], keep_case: bool, name: str
) -> dict[str | None, str | None]:
    """The first rule that fits a label renames it, once, so that two labels can be swapped."""
    renamed: dict[str | None, str | None] = {}
    for old, new in _rules(renames):
        found = {label for label in labels if (label or "") == old} if keep_case else set()
        found = found or {label for label in labels if _fits(label, old)}
        if not found:
            logger.warning(
                "%s: --rename-label %s=%s fits no label. The labels are %s.",
                *(name, old, new, _listed(sorted(filter(None, labels))) or "missing"),
            )
        renamed = dict.fromkeys(found, tidy_label(new, keep_case)) | renamed
    return {label: renamed.get(label, label) for label in labels}


def _rules(renames: Sequence[str]) -> Iterable[tuple[str, str]]:
    for rename in renames:
        parts = rename.split(",")
        for rule in parts if all("=" in part for part in parts) else [rename]:
            old, equals, new = rule.rpartition("=")
            if not equals or not new.strip():
                raise InputError(f"--rename-label takes OLD=NEW, as in 1=spam, and got {rule!r}.")
            yield old.strip(), new.strip()


def _fits(label: str | None, pattern: str) -> bool:
    if label is None:
        return not pattern
    return any(
        label.lower() == part or fnmatchcase(label.lower(), part)
        for part in filter(None, map(tidy_label, [pattern, *pattern.split(",")]))
    )


def _lowered(labels: dict[str | None, str | None], name: str) -> dict[str | None, str | None]:
    spellings = defaultdict(list)
    for label in sorted({new for old, new in labels.items() if new and new == old}):
        spellings[label.lower()].append(label)
    if merged := [group for group in spellings.values() if len(group) > 1]:
        logger.warning(
            "%s: lower case merged the labels %s. --keep-case keeps them apart.",
            *(name, "; ".join(" and ".join(map(repr, group)) for group in merged[:_SHOWN])),
        )
    return {old: new and new.lower() for old, new in labels.items()}


def _tell_of_variants(labels: set[str], name: str) -> None:
    """A corpus may divide a class into parts, such as `easy_ham` and `spam_2`."""
    rules = []
    for label in sorted(labels):
        words = set(re.findall("[a-z]+", label.lower()))
        found = words & USUAL_CLASSES
        if len(found) == 1 and label.lower() not in found and not words & {"not", "non", "no"}:
            rules.append(f"{label}={found.pop()}")
    if rules:
        logger.warning(
            "%s: some labels look like kinds of ham or spam, and stay classes of their own. "
            "--rename-label %r merges them.",
            *(name, ",".join(rules[:_SHOWN])),
        )


def _listed(labels: Sequence[str]) -> str:
    return ", ".join(map(repr, labels[:_SHOWN])) + ", …" * (len(labels) > _SHOWN)
