"""A function from a list of texts to a list of answers, in memory or as `py:MODULE:NAME`."""

import logging
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from oracle_service.bridges import confidences
from oracle_service.bridges.base import USUAL_CLASSES, NoScore, failing_as, quoted, two_classes
from oracle_service.bridges.digest import reporting_mismatches
from oracle_service.models.base import Floats
from shared.answers import ROUNDING_ERROR, Shape, number, position_of, shape_of
from shared.importing import imported

Scoring = Callable[[list[str]], Any]

log = logging.getLogger(__name__)


class Function:
    """Without `classes`, the first answer names them. Nothing is asked at start-up."""

    def __init__(
        self, target: str | Scoring, classes: Sequence[str], threshold: float | None
    ) -> None:
        if not classes:  # A method such as `predict_proba` has its estimator's classes.
            classes = [*map(str, getattr(getattr(target, "__self__", None), "classes_", ()))]
        self.classes = list(classes) if threshold is None else two_classes(classes, "--threshold")
        self._function = _imported(target) if isinstance(target, str) else target
        self._threshold = threshold

    def probabilities(self, texts: Sequence[str]) -> Floats:
        with failing_as("the function"):
            answers = self._function(list(texts))
            if hasattr(answers, "columns"):  # A data frame doesn't iterate by rows.
                answers = [dict(zip(answers.columns, r, strict=True)) for r in answers.to_numpy()]
            if isinstance(answers, Iterable) and not isinstance(answers, str | bytes | Mapping):
                answers = list(answers)
            if not isinstance(answers, list) or len(answers) != len(texts):
                raise NoScore(f"expected a list of {len(texts)} answers, not {quoted(answers)}")
            rows = []
            for answer in answers:
                shape = shape_of(_plain(answer), integers_are_labels=len(self.classes) > 2)
                classes = self.classes or self._classes_in(shape)
                rows.append(self._read(shape, classes))
                self.classes = classes
        return np.concatenate(rows)

    def _classes_in(self, shape: Shape) -> list[str]:
        # Sorted, because an answer may list its likeliest class first.
        names = sorted(str(name) for name, _ in shape.scores) if shape.kind == "names" else []
        if len(names) == 1 and names[0] not in USUAL_CLASSES:
            return [f"not {names[0]}", names[0]]
        return names if len(names) > 1 else list(USUAL_CLASSES)

    def _read(self, shape: Shape, classes: list[str]) -> Floats:
        """Return one answer's confidences, as (1, classes)."""
        if shape.kind == "label":
            if self._threshold is not None:
                raise NoScore("the function gives labels, so --threshold can't apply")
            return np.eye(len(classes))[[_position(shape.label, classes)]]
        scores, verdict = _scores(shape, classes), shape.label
        if shape.kind == "pair":  # Its label is the verdict.
            verdict = shape.scores[0][0]
            row = _from_top_class(*scores.popitem(), len(classes))
        elif len(classes) == 2 and list(scores) == [1]:
            threshold = 0.5 if self._threshold is None else self._threshold
            return confidences.from_scores(np.array([scores[1]]), threshold)
        else:
            row = _from_each_class(scores, shape, len(classes))
        if self._threshold is not None:
            if not 0 < self._threshold < 1:
                raise NoScore("with a score for each class, --threshold lies between 0 and 1")
            return confidences.with_threshold(row, self._threshold)
        if verdict is None:
            return row
        return confidences.with_verdicts(row, [_position(verdict, classes)])


class IndependentFunction(Function):
    """Gives each class a probability of its own, which is passed on unchanged."""

    _warned = False

    def probabilities(self, texts: Sequence[str]) -> Floats:
        scores = super().probabilities(texts)
        if not self._warned and confidences.sum_to_one(scores[scores.max(axis=1) < 1]):
            self._warned = True
            log.warning(
                "The function's scores add up to 1, as those of a softmax do. "
                "If it chooses one class, leave out --scores independent."
            )
        return scores

    def _classes_in(self, shape: Shape) -> list[str]:
        return sorted(str(name) for name, _ in shape.scores)

    def _read(self, shape: Shape, classes: list[str]) -> Floats:
        # Classes that are named after positions are sorted as text, so they are found by name.
        scores = _scores(shape._replace(kind="names"), classes)
        if shape.kind in ("label", "number") or len(scores) != len(classes):
            raise NoScore("--scores independent needs one score for each class")
        if not _are_probabilities(scores.values()):
            raise NoScore(f"--scores independent needs scores from 0 to 1: {quoted(shape.scores)}")
        return np.array([[scores[place] for place in range(len(classes))]])


def _scores(shape: Shape, classes: list[str]) -> dict[int, float]:
    """Return the answer's scores by the position of their class."""
    scores = {}
    for label, value in shape.scores:
        place = label if shape.by_position else _position(label, classes)
        scores[place] = number(int(value) if isinstance(value, bool) else value, sys.float_info.max)
    if len(scores) != len(shape.scores):
        raise NoScore("the answer names a class twice")
    return scores


def _from_top_class(top: int, score: float, count: int) -> Floats:
    """The other classes share the rest. Of two classes, a score below a half is the other's."""
    if not _are_probabilities([score]):
        raise NoScore(f"expected a probability beside the label, not {score}")
    score = min(max(score, 1 - score) if count == 2 else score, 1)
    row = np.full((1, count), (1 - score) / (count - 1))
    row[0, top] = score
    return row


def _from_each_class(scores: dict[int, float], shape: Shape, count: int) -> Floats:
    """Probabilities may leave out classes, and any other numbers are read as margins."""
    probabilities = _are_probabilities(scores.values())
    if len(scores) != count and (shape.by_position or not probabilities):
        raise NoScore(f"{len(scores)} scores for {count} classes; see --classes")
    absent = max(1 - sum(scores.values()), 0) if len(scores) == count - 1 else 0.0
    row = np.array([[scores.get(place, absent) for place in range(count)]])
    if not row.any():
        raise NoScore("every score is 0")
    return row.clip(max=1) if probabilities else confidences.from_margins(row)


def _are_probabilities(scores: Iterable[float]) -> bool:
    return all(0 <= score <= 1 + ROUNDING_ERROR for score in scores)


def _position(label: Any, classes: list[str]) -> int:
    name = str(int(label) if isinstance(label, bool) else label).strip()
    if (position := position_of(name, classes)) is None:
        raise NoScore(f"{quoted(label)} is none of {', '.join(classes)}; see --classes")
    return position


def _plain(answer: Any) -> Any:
    """Convert an answer to the types that JSON has."""
    answer = answer.tolist() if hasattr(answer, "tolist") else answer
    if isinstance(answer, Mapping):
        return {_plain(name): _plain(value) for name, value in answer.items()}
    if not isinstance(answer, list | tuple):
        return answer
    parts = [_plain(part) for part in answer]
    if len(parts) == 2 and isinstance(parts[0], str):
        return {"label": parts[0], "score": parts[1]}
    return parts


def _imported(target: str) -> Scoring:
    with reporting_mismatches(f"py:{target}"):
        return imported(target)
