"""`py:MODULE:NAME`: a function from a list of texts to a list of answers."""

import importlib
import logging
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from oracle_service.bridges import confidences
from oracle_service.bridges.base import (
    USUAL_CLASSES,
    NoScore,
    failing_as,
    position_of,
    quoted,
    two_classes,
)
from oracle_service.bridges.versions import reporting_mismatches
from oracle_service.models.base import Floats
from shared.errors import InputError

ROUNDING_ERROR = 1e-6
"""How far above 1 a probability in single precision may come."""

log = logging.getLogger(__name__)


class Function:
    """Without `classes`, the first answer names them. Nothing is asked at start-up."""

    def __init__(self, target: str, classes: Sequence[str], threshold: float | None) -> None:
        self.classes = list(classes) if threshold is None else two_classes(classes, "--threshold")
        self._function, self._threshold = _imported(target), threshold

    def probabilities(self, texts: Sequence[str]) -> Floats:
        with failing_as("the function"):
            answers = self._function(list(texts))
            if isinstance(answers, Iterable) and not isinstance(answers, str | bytes | Mapping):
                answers = list(answers)
        if not isinstance(answers, list) or len(answers) != len(texts):
            raise NoScore(f"expected a list of {len(texts)} answers, not {quoted(answers)}")
        return np.array([self._read(_plain(answer)) for answer in answers])

    def _read(self, answer: Any) -> Floats:
        names = self.classes or _classes_in(answer)
        scores = self._by_shape(answer, names)
        self.classes = names
        return scores

    def _by_shape(self, answer: Any, classes: list[str]) -> Floats:
        many = len(classes) > 2
        if isinstance(answer, str | bool) or (isinstance(answer, int) and many):
            if self._threshold is not None:
                raise NoScore("the function gives labels, so --threshold can't apply")
            return np.array(np.eye(len(classes))[_position(answer, classes)])
        if isinstance(answer, list):
            if len(answer) != len(classes):
                raise NoScore(f"{len(answer)} scores for {len(classes)} classes; see --classes")
            return self._from_all(np.array([_number(value) for value in answer]))
        if not isinstance(answer, dict):
            if many:
                raise NoScore(f"expected a score for each class, not {quoted(answer)}")
            return self._from_one(_number(answer))
        if _is_labelled(answer):
            return self._from_top(_position(answer["label"], classes), answer["score"], classes)
        scores = {_position(name, classes): _number(value) for name, value in answer.items()}
        if len(scores) != len(answer) or not scores:
            raise NoScore(f"expected one score for each class, not {quoted(answer)}")
        if list(scores) == [1] and not many:
            return self._from_one(scores[1])
        if len(scores) < len(classes) and not all(0 <= value <= 1 for value in scores.values()):
            raise NoScore(f"expected a score for each class, not {quoted(answer)}")
        absent = 1 - sum(scores.values()) if len(scores) == len(classes) - 1 else 0.0
        return self._from_all(
            np.array([scores.get(i, max(absent, 0)) for i in range(len(classes))])
        )

    def _from_one(self, score: float) -> Floats:
        threshold = 0.5 if self._threshold is None else self._threshold
        return np.array(confidences.from_scores(np.array([score]), threshold)[0])

    def _from_top(self, top: int, value: Any, classes: list[str]) -> Floats:
        """The label is the verdict. Of two classes, a score below a half is the other's."""
        if not 0 <= (score := _number(value)) <= 1 + ROUNDING_ERROR:
            raise NoScore(f"expected a probability beside the label, not {score}")
        score = min(max(score, 1 - score) if len(classes) == 2 else score, 1)
        scores = np.full(len(classes), (1 - score) / (len(classes) - 1))
        scores[top] = score
        if self._threshold is not None:
            return self._from_all(scores)
        return np.array(confidences.with_verdicts(scores[None], [top])[0])

    def _from_all(self, scores: Floats) -> Floats:
        if not scores.any():
            raise NoScore("every score is 0")
        if scores.min() < 0 or scores.max() > 1 + ROUNDING_ERROR:
            scores = confidences.from_margins(scores[None])[0]
        if self._threshold is None:
            return scores.clip(max=1)
        if not 0 < self._threshold < 1:
            raise NoScore("with a score for each class, --threshold lies between 0 and 1")
        return np.array(confidences.with_threshold(scores[None], self._threshold)[0])


class IndependentFunction(Function):
    """Gives each class a probability of its own, which is passed on unchanged."""

    _warned = False

    def probabilities(self, texts: Sequence[str]) -> Floats:
        scores = super().probabilities(texts)
        if not self._warned and are_shares(scores[scores.max(axis=1) < 1]):
            self._warned = True
            log.warning(
                "The function's scores add up to 1, as those of a softmax do. "
                "If it chooses one class, leave out --scores independent."
            )
        return scores

    def _read(self, answer: Any) -> Floats:
        if _is_labelled(answer):
            answer = {answer["label"]: answer["score"]}
        if not isinstance(answer, dict | list) or not answer:
            raise NoScore(f"--scores independent needs a score by class, not {quoted(answer)}")
        named = answer if isinstance(answer, dict) else dict(enumerate(answer))
        classes = self.classes or sorted(map(str, named))
        scores = {_position(name, classes): _number(value) for name, value in named.items()}
        if not len(named) == len(scores) == len(classes):
            raise NoScore(f"expected one score for each class, not {quoted(answer)}")
        if not all(0 <= score <= 1 + ROUNDING_ERROR for score in scores.values()):
            raise NoScore(f"--scores independent needs scores from 0 to 1, not {quoted(answer)}")
        self.classes = classes
        return np.array([scores[place] for place in range(len(classes))])


def are_shares(scores: Floats) -> bool:
    """Whether there are rows, and each of them adds up to 1 over several classes."""
    return len(scores) > 0 and scores.shape[1] > 1 and np.allclose(scores.sum(axis=1), 1)


def _imported(target: str) -> Callable[[list[str]], Any]:
    module, _, name = target.rpartition(":")
    if not module or not name:
        raise InputError(f"Expected py:MODULE:NAME, such as py:my_filter:score, not py:{target}.")
    folder = Path.cwd()
    if module.endswith(".py"):
        folder, module = Path(module).absolute().parent, Path(module).stem
    sys.path.insert(0, str(folder))
    try:
        with reporting_mismatches(f"py:{target}"):
            function: object = reduce(getattr, name.split("."), importlib.import_module(module))
    except (Exception, SystemExit) as error:  # The user's module can raise anything.
        raise InputError(f"Can't load py:{target}: {type(error).__name__}: {error}") from error
    if not callable(function):
        raise InputError(f"py:{target} is a {type(function).__name__}, not a function.")
    return function


def _plain(answer: Any) -> Any:
    """In Python's own types, and with a list of labelled scores as one mapping."""
    answer = answer.tolist() if hasattr(answer, "tolist") else answer
    if isinstance(answer, Mapping):
        return {_plain(name): _plain(value) for name, value in answer.items()}
    if not isinstance(answer, list | tuple):
        return answer
    parts = [_plain(part) for part in answer]
    if len(parts) == 1:
        return parts[0]
    if parts and all(map(_is_labelled, parts)):
        return {str(part["label"]): part["score"] for part in parts}
    if len(parts) == 2 and isinstance(parts[0], str):
        return {"label": parts[0], "score": parts[1]}
    return parts


def _is_labelled(answer: Any) -> bool:
    return isinstance(answer, dict) and "label" in answer and "score" in answer


def _classes_in(answer: Any) -> list[str]:
    if not isinstance(answer, dict) or not answer or _is_labelled(answer):
        return list(USUAL_CLASSES)
    names = sorted(map(str, answer))  # An answer may list its likeliest class first.
    if len(names) > 1:
        return names
    return list(USUAL_CLASSES) if names[0] in USUAL_CLASSES else [f"not {names[0]}", names[0]]


def _position(label: Any, classes: list[str]) -> int:
    name = str(int(label) if isinstance(label, bool) else label).strip()
    if (position := position_of(name, classes)) is None:
        raise NoScore(f"{quoted(label)} is none of {', '.join(classes)}; see --classes")
    return position


def _number(value: Any) -> float:
    if isinstance(value, int | float) and abs(value) < sys.float_info.max:
        return float(value)
    raise NoScore(f"expected a score, not {quoted(value)}")
