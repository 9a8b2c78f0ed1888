"""The shapes in which a classifier answers about one text.

The oracle's client reads a server's JSON with this module, and `dancin-oracle` reads the answers
of a `py:` function with it.
"""

import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

ROUNDING_ERROR = 1e-6
"""How far above 1 a probability in single precision may come."""
_POSITION = re.compile(r"(?:LABEL_)?([0-9]{1,6})")


class Unreadable(Exception):
    """An answer that is not what the settings describe. The message may quote the answer."""


class Shape(NamedTuple):
    """The parts of one answer, before its classes are named and its numbers are checked.

    | `kind`      | Example                                             |
    |-------------|-----------------------------------------------------|
    | `label`     | `"spam"`                                            |
    | `number`    | `0.9`, which is the score of the second class       |
    | `positions` | `[0.1, 0.9]`                                        |
    | `pair`      | `{"label": "spam", "score": 0.9}`                   |
    | `names`     | `{"ham": 0.1, "spam": 0.9}`, or a list of pairs     |
    """

    kind: Literal["label", "number", "positions", "pair", "names"]
    scores: list[tuple[Any, Any]]
    """Each score after its class, which is a label or a position."""
    label: Any = None
    """The verdict, if the answer states one apart from its scores."""

    @property
    def by_position(self) -> bool:
        return self.kind in ("number", "positions")


def shape_of(answer: Any, *, integers_are_labels: bool) -> Shape:
    answer, label = _unwrap(answer), None
    if isinstance(answer, dict) and isinstance(answer.get("scores"), list | dict):
        answer, label = _unwrap(answer["scores"]), answer.get("label")
        if label is not None and not isinstance(answer, list | dict):
            return Shape("pair", [(label, answer)])
    if isinstance(answer, str | bool) or (isinstance(answer, int) and integers_are_labels):
        return Shape("label", [], answer)
    if not isinstance(answer, list | dict):
        return Shape("number", [(1, answer)])
    if not answer:
        raise Unreadable("the result is empty: expected a score for each class")
    if isinstance(answer, dict) and answer.keys() == {"label"}:
        return Shape("label", [], answer["label"])
    if isinstance(answer, dict) and "label" in answer and "score" in answer:
        return Shape("pair", [(answer["label"], answer["score"])], label)
    # MLflow keys its pairs by rank, so those keys say nothing about the class.
    parts = answer.values() if isinstance(answer, dict) else answer
    if all(isinstance(part, dict) and "label" in part for part in parts):
        return Shape("names", [(part["label"], part.get("score")) for part in parts], label)
    if isinstance(answer, dict):
        return Shape("names", list(answer.items()), label)
    return Shape("positions", list(enumerate(answer)), label)


def number(value: Any, largest: float = 1e15) -> float:
    """Return a score as a float. The default limit keeps sums of scores far from overflow."""
    if isinstance(value, bool) or not isinstance(value, int | float | None):
        raise Unreadable(f"expected a score, not {value!r}")
    if value is None or not abs(value) < largest:
        raise Unreadable(f"expected a score, not {value} (null, NaN or all but infinite)")
    return float(value)


def position_of(label: str, classes: Sequence[str]) -> int | None:
    """Find a label among `classes`: by its name in any case, or as in `1` and `LABEL_1`."""
    if label in classes:
        return classes.index(label)
    folded = [name.casefold() for name in classes]
    if label.casefold() in folded:
        return folded.index(label.casefold())
    match = _POSITION.fullmatch(label)
    return int(match[1]) if match and int(match[1]) < len(classes) else None


def _unwrap(answer: Any) -> Any:
    while isinstance(answer, list) and len(answer) == 1:
        answer = answer[0]
    return answer
