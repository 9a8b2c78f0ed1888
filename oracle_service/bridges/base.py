"""What the bridges share: how they fail, and the names of their classes."""

import logging
import re
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from shared.errors import InputError

USUAL_CLASSES = ("ham", "spam")
"""For a model that gives a score and no names."""
QUOTED_CHARS = 200
_POSITION = re.compile(r"(?:LABEL_)?([0-9]{1,6})")

log = logging.getLogger(__name__)


class NoScore(Exception):
    """The model gave no usable answer. The message says why, and is shown to the client."""


class Unavailable(Exception):
    """The model can't be reached, whatever the text. It is worth asking again later."""


@contextmanager
def failing_as(subject: str) -> Iterator[None]:
    """Log whatever the model's code raises, and raise a `NoScore` that names it."""
    try:
        yield
    except (NoScore, Unavailable):
        raise
    except (Exception, SystemExit) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        log.exception("Scoring failed in %s, line %s.", place.filename, place.lineno)
        raise NoScore(f"{subject} raised {quoted(error)}") from error


def quoted(said: object) -> str:
    """What a model said, short enough for an error."""
    shown = repr(said.decode(errors="replace").strip() if isinstance(said, bytes) else said)
    return shown if len(shown) <= QUOTED_CHARS else f"{shown[:QUOTED_CHARS]}..."


def two_classes(classes: Sequence[str], purpose: str) -> list[str]:
    if len(classes) not in (0, 2):
        raise InputError(f"{purpose} needs two classes, and there are {len(classes)}.")
    return list(classes or USUAL_CLASSES)


def position_of(label: str, classes: Sequence[str]) -> int | None:
    """Which of `classes` a model means, by its name or as in `1` and `LABEL_1`."""
    if label in classes:
        return classes.index(label)
    folded = [name.casefold() for name in classes]
    if label.casefold() in folded:
        return folded.index(label.casefold())
    match = _POSITION.fullmatch(label)
    return int(match[1]) if match and int(match[1]) < len(classes) else None
