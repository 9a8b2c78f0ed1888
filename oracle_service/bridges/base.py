"""What the bridges share: which one opens a model, how they fail, and their classes' names."""

import logging
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from shared.answers import Unreadable
from shared.bridging import ONE_TEXT_AT_A_TIME
from shared.errors import InputError

USUAL_CLASSES = ("ham", "spam")
"""The classes of a model that gives a score and no names."""
SOME_TEXTS = ("A first text.", "Win a free prize now!", "You are a stupid idiot.", "")
QUOTED_CHARS = 200

log = logging.getLogger(__name__)


class NoScore(Exception):
    """The model gave no usable answer. The message says why, and is shown to the client."""


class Unavailable(Exception):
    """The model can't be reached, whatever the text. It is worth asking again later."""


def kind_of(source: Any) -> tuple[str, Any]:
    """Return `hf`, `py`, `cmd`, `spamd` or `fitted`, and the source without that prefix."""
    if not isinstance(source, str):
        if type(source).__name__ == "TextClassificationPipeline":  # A subclass may score otherwise.
            return "hf", source
        return "py" if callable(source) and not hasattr(source, "classes_") else "fitted", source
    if source.startswith(("hf:", "py:", *ONE_TEXT_AT_A_TIME)):
        kind, _, target = source.partition(":")
        return kind, target
    return "hf" if Path(source, "config.json").is_file() else "fitted", source


@contextmanager
def failing_as(subject: str) -> Iterator[None]:
    """Log whatever the model's code raises, and raise a `NoScore` that names it."""
    try:
        yield
    except (NoScore, Unavailable):
        raise
    except Unreadable as error:
        raise NoScore(_shortened(str(error))) from None
    except (Exception, SystemExit) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        log.exception("Scoring failed in %s, line %s.", place.filename, place.lineno)
        raise NoScore(f"{subject} raised {quoted(error)}") from error


def quoted(said: object) -> str:
    """Quote what a model said, briefly enough for an error."""
    return _shortened(
        repr(said.decode(errors="replace").strip() if isinstance(said, bytes) else said)
    )


def _shortened(text: str) -> str:
    return text if len(text) <= QUOTED_CHARS else f"{text[:QUOTED_CHARS]}..."


def two_classes(classes: Sequence[str], purpose: str) -> list[str]:
    if len(classes) not in (0, 2):
        raise InputError(f"{purpose} needs two classes, and there are {len(classes)}.")
    return list(classes or USUAL_CLASSES)
