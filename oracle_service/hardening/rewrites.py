"""The rewrites in a results file, and keeping them out of the held-out figures."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from oracle_service.models.base import Examples
from oracle_service.training import to_examples
from shared import results
from shared.data import match_label
from shared.data.splits import without_duplicates
from shared.errors import InputError
from shared.messages import Message


class Row(BaseModel):
    """The part of a result that hardening needs. `label` is the original's true class."""

    original: str
    label: str
    rewrite: str | None


def read_rows(path: Path, classes: Sequence[str]) -> list[Row]:
    """Every line of a results file, with its label spelt as in `classes`."""
    rows = []
    for number, row in results.read_rows(path, Row).items():
        if (label := match_label(row.label, classes)) is None:
            raise InputError(
                f"Line {number} of {path}: the label {row.label!r} is not among the data's "
                f"classes, which are {', '.join(classes)}."
            )
        rows.append(row.model_copy(update={"label": label}))
    return rows


def with_rewrites(examples: Examples, rows: Sequence[Row]) -> Examples:
    """The examples, and each distinct rewrite under its true label."""
    rewrites = dict.fromkeys(Message(row.rewrite, row.label) for row in rows if row.rewrite)
    added = to_examples(list(rewrites), examples.classes)
    labels = np.append(examples.labels, added.labels)
    return replace(examples, texts=examples.texts + added.texts, labels=labels)


def unrelated_rows(rows: Sequence[Row], examples: Examples) -> list[Row]:
    """The rows that a model may train on and still be tested on `examples`."""
    free = set(without_duplicates(_texts(rows), of=examples.texts))
    return [row for row in rows if free.issuperset(_texts([row]))]


def unrelated_examples(examples: Examples, rows: Sequence[Row]) -> Examples:
    """The examples that a model may be tested on after training on `rows`."""
    if not (trained_on := _texts(rows)):
        return examples
    free = set(without_duplicates(examples.texts, of=trained_on))
    unrelated = np.array([text in free for text in examples.texts], bool)
    return replace(
        examples, texts=list(compress(examples.texts, unrelated)), labels=examples.labels[unrelated]
    )


def _texts(rows: Sequence[Row]) -> list[str]:
    return [text for row in rows if row.rewrite for text in (row.original, row.rewrite)]
