"""Labels as people type them."""

from collections.abc import Iterable

# Names that are a class wherever they stand: as a folder, a file or a column's only value.
USUAL_CLASSES = frozenset({"spam", "ham"})


def tidy_label(label: str) -> str | None:
    """The label in lower case with single spaces, or None if it is blank."""
    return " ".join(label.lower().split()) or None


def match_label(label: str, classes: Iterable[str]) -> str | None:
    """The one class that `label` names, ignoring case, spacing and underscores."""
    names = set(classes)
    if label in names:
        return label
    matches = [name for name in names if _bare(name) == _bare(label)]
    return matches[0] if len(matches) == 1 else None


def _bare(label: str) -> str:
    return "".join(label.casefold().replace("_", " ").split())
