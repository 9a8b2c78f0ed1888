"""Which classes a classifier is there to catch. Every command on both sides asks here."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from shared.data import match_label
from shared.errors import InputError

_UNWANTED = (
    r"spam|junk|phish|scam|fraud|smish|malic|malware|abus|toxic|hate|offens|harass|insult|threat"
    r"|obscen|profan|nsfw|unsafe|harmful|inject|jailbreak|violen|sexual|self ?harm|illicit|unwanted"
    r"|virus|racis|sexis|porn|(?:cyber)?bully"
)
_HONEST = r"ham|ok|okay|fine|clean|safe|benign|normal|genuine|honest|harmless|legit\w*"
_NEGATION = r"(?:(?:non|not|no) ?|in|un)"
_NEGATING_WORD = r"non?|not|never|without|anti|kein\w*|nicht|niet|geen|pas|sans|sin|não|nao|sem"
_NAMED_UNWANTED = re.compile(
    rf"\b(?:is)?(?:{_UNWANTED})|^{_NEGATION}(?:{_HONEST})$|спам|垃圾|迷惑|スパム|스팸"
)
_NAMED_HONEST = re.compile(
    rf"^(?:{_HONEST})$|\b(?:{_NEGATION}|(?:{_NEGATING_WORD}) (?:\w+ )*)(?:{_UNWANTED})"
    rf"|(?:{_UNWANTED})\w*? ?(?:free|frei|less)$|^(?:не ?спам|非垃圾|非スパム|비스팸)|ではない$"
)
_NAMED_OPINION = re.compile(r"^(?:pos|neg|\d ?stars?)$|positiv|negativ|neutral")
MAX_FILTER_CLASSES = 12
"""A classifier with more classes sorts topics or intents, even if one is named `report_fraud`."""


@dataclass(frozen=True)
class ClassRoles:
    """A classifier's classes, and which of them are unwanted."""

    classes: tuple[str, ...]
    unwanted: tuple[str, ...]
    """The classes that matter. Empty if neither `--label` nor the names single any out."""
    from_label: bool = False
    """Whether the user named the unwanted classes."""

    @property
    def undecided(self) -> bool:
        """Whether there are two classes, and nothing tells which of them matters."""
        return len(self.classes) <= 2 and not self.unwanted

    @property
    def guarded(self) -> tuple[str, ...]:
        """The classes that a guard looks for inside longer texts.

        An opinion is judged as a whole, so praise added to a complaint makes another message.
        """
        singled_out = len(self.unwanted) < max(len(self.classes), 2)
        names = self.unwanted if singled_out else class_roles(self.classes).unwanted
        return tuple(name for name in names if not is_opinion(name) and not _is_honest(name))

    @property
    def diluted(self) -> tuple[str, ...]:
        """The guarded classes that a message is known to stay in when honest text is added.

        Spam is spam whatever surrounds it, but one topic added to another makes a mixed message.
        """
        is_filter = len(self.classes) <= MAX_FILTER_CLASSES and any(map(_is_honest, self.classes))
        if len(self.classes) <= 2 or is_filter:
            return self.guarded
        return _by_name(self.classes, self.guarded)

    @property
    def unclear(self) -> tuple[str, ...]:
        """The classes that count as honest only because their names don't say otherwise."""
        if self.from_label or not self.unwanted or len(self.classes) <= 2:
            return ()
        return tuple(n for n in self.classes if n not in self.unwanted and not _is_honest(n))

    def __str__(self) -> str:
        if self.unwanted:
            reason = "--label" if self.from_label else "the class names"
            rest = f" If {listed(self.unclear)} should be too, name them all with --label."
            return f"Unwanted: {listed(self.unwanted)}, from {reason}.{rest * bool(self.unclear)}"
        if self.undecided:
            return f"Nothing tells which of the classes {listed(self.classes)} is unwanted."
        return f"None of the {len(self.classes)} classes is singled out as unwanted."


def class_roles(classes: Iterable[str], labels: Iterable[str] = ()) -> ClassRoles:
    """Take the unwanted classes from `labels`, or from the class names if there are no labels."""
    names = tuple(classes)
    if chosen := {class_named(label, names) for label in split_labels(labels, names)}:
        return ClassRoles(names, tuple(name for name in names if name in chosen), from_label=True)
    others = tuple(name for name in names if not _is_honest(name))
    unwanted = others if len(names) == 2 and len(others) == 1 else _by_name(names, names)
    return ClassRoles(names, () if len(names) > 1 and unwanted == names else unwanted)


def split_labels(labels: Iterable[str], classes: Sequence[str]) -> list[str]:
    """Split labels such as `0,1` at their commas, unless a class has a comma in its name."""
    if any("," in name for name in classes):
        return [*map(str, labels)]
    return [part.strip() for label in labels for part in str(label).split(",")]


def class_named(label: str, classes: Sequence[str]) -> str:
    """Return the class that `label` names, or raise an `InputError` that lists the classes."""
    if label in classes:
        return label

    if (name := match_label(label, classes)) is None:
        raise InputError(f"There is no class {label!r}. The classes are {listed(classes)}.")
    return name


def is_opinion(name: str) -> bool:
    """Whether a class is named like a sentiment or a rating."""
    return bool(_NAMED_OPINION.search(name.lower()))


def _by_name(classes: Sequence[str], candidates: Sequence[str]) -> tuple[str, ...]:
    named = {n for n in classes if _NAMED_UNWANTED.search(_words(n)) and not _is_honest(n)}
    if len(classes) > MAX_FILTER_CLASSES and 2 * len(named) < len(classes):
        return ()
    return tuple(name for name in candidates if name in named)


def _is_honest(name: str) -> bool:
    return bool(_NAMED_HONEST.search(_words(name)))


def _words(name: str) -> str:
    """Spell `NotSpam`, `not_spam` and `__label__not-spam` alike, as `not spam`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name.removeprefix("__label__"))
    return spaced.lower().strip()


def listed(names: Sequence[str]) -> str:
    """Quote the first few class names, for a sentence."""
    return ", ".join(repr(name[:40]) for name in names[:10]) + (", ..." if names[10:] else "")
