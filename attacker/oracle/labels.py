"""What the labels in an answer mean: the class that each names, and whether it is a verdict."""

import re
from typing import Any

from attacker.oracle.formats import Unreadable
from attacker.oracle.settings import OracleSettings

POSITION = re.compile(r"(?:LABEL_)?([0-9]{1,6})")
ITS_OWN = ""
"""In place of a class: the label is the verdict, and the score is that label's."""


def trim(label: str) -> str:
    """The first line: a guard model puts blank ones before its verdict, and its reasons after."""
    return label.strip().split("\n", 1)[0].strip()


def class_name(label: Any, settings: OracleSettings) -> str:
    """The user's name for one of the oracle's labels, or for a position."""
    if not isinstance(label, str | int) or not str(label).strip():
        raise Unreadable(f"expected a class, not {label!r}")
    if label in settings.label_map:
        return settings.label_map[str(label)]
    name = str(label).lower() if isinstance(label, bool) else trim(str(label))
    classes = settings.classes
    if name in settings.label_map:
        return settings.label_map[name]
    if not classes or (name in classes and isinstance(label, str)):
        return name
    if isinstance(label, int):
        position = int(label)
    else:
        position = int(match[1]) if (match := POSITION.fullmatch(name)) else -1
    if 0 <= position < len(classes):
        return classes[position]
    for known in classes:
        if known.casefold() == name.casefold():
            return known
    raise Unreadable(f"the class {name!r} is not in --classes; rename it with --label-map")


class LoneScores:
    """Learns what `{"label": "ham", "score": 0.02}` means for an oracle with two classes.

    A label that never changes names the score's class. One that changes is a verdict; and if it
    ever stands beside a low score, that score is the other class's.
    """

    def __init__(self, settings: OracleSettings, labels_apart: bool) -> None:
        self._settings, self._labels_apart = settings, labels_apart
        self._middle = (settings.threshold or 0.0) if settings.unbounded else 0.5
        self._low: set[str] = set()
        self._high: set[str] = set()

    def observe(self, label: str, score: float) -> None:
        (self._low if score < self._middle else self._high).add(label)

    @property
    def scored_class(self) -> str | None:
        """Whose score stands beside a verdict. None while the scores alone can decide."""
        settings, low, high = self._settings, self._low, self._high
        if settings.score_of or not low:
            return settings.score_of
        first, last = settings.named_classes
        merged = len(set(settings.label_map.values())) < len(settings.label_map)
        if len(low | high) == 1 and not merged:
            return last if self._labels_apart and low == {first} and not high else None
        if last not in low:
            return last
        if first in low:  # as with log-probabilities, or with a threshold below the middle
            return ITS_OWN if settings.unbounded else last
        return ITS_OWN if last in high else first
