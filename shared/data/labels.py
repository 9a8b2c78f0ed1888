"""Labels as people type them."""

import re
import unicodedata
from collections.abc import Iterable

# Names that are a class wherever they stand: as a folder, a file or a column's only value.
USUAL_CLASSES = frozenset({"spam", "ham"})
# Names that are a class where each line of a file, or each file's name, has one of them.
FAMILIAR_CLASSES = USUAL_CLASSES | {"pos", "neg", "neu", "positive", "negative", "neutral"}
NO_COLUMN = "none"
_INVISIBLE = re.compile("[\\0\\u200b\\u2060\\ufeff]")


def tidy_label(label: str, keep_case: bool = False) -> str | None:
    """The label in lower case with single spaces and no full stop, or None if it is blank."""
    plain = _INVISIBLE.sub("", unicodedata.normalize("NFKC", label))
    return " ".join((plain if keep_case else plain.lower()).split()).removesuffix(".") or None


def whole_number(label: str) -> str:
    """Data frames write the label 1 as 1.0 once a column has a gap."""
    return re.sub(r"^\s*+(-?\d++)[.,]0++\s*$", r"\1", label)


def usual_class(name: str) -> str | None:
    label = tidy_label(name)
    return label if label in USUAL_CLASSES else None


def other_than(label: str) -> str:
    """The class of a message that is known not to have `label`."""
    return "ham" if tidy_label(label) == "spam" else f"not {label}"


def match_label(label: str, classes: Iterable[str]) -> str | None:
    """The one class that `label` names, ignoring case, spacing and underscores."""
    names = set(classes)
    if label in names:
        return label
    matches = [name for name in names if _bare(name) == _bare(label)]
    return matches[0] if len(matches) == 1 else None


def _bare(label: str) -> str:
    return re.sub("[ _]", "", tidy_label(label) or "").casefold()
