"""The rewrites in a results file, and keeping them out of the held-out figures."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, islice
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from oracle_service.models.base import Examples
from oracle_service.training import to_examples
from shared.data import match_label
from shared.errors import InputError
from shared.messages import Message

_VERSION = 1
_OPENING_LETTERS = 60


class Row(BaseModel):
    """The part of a result that hardening needs. `label` is the original's true class."""

    original: str
    label: str
    rewrite: str | None


def read_rows(path: Path, classes: Sequence[str]) -> list[Row]:
    """Every line of a results file, with its label spelt as in `classes`."""
    data = path.read_bytes()
    try:
        lines = re.split("\r\n?|\n", data.decode(json.detect_encoding(data), "surrogatepass"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not a results file: it is not UTF-8 text.") from error
    rows = [
        _parse(line, classes, f"{path}, line {number}")
        for number, line in enumerate(lines, start=1)
        if line.strip()
    ]
    if not rows:
        raise InputError(f"{path} is empty. Give the results.jsonl of an audit or an attack.")
    return rows


def _parse(line: str, classes: Sequence[str], place: str) -> Row:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{place}: expected one whole JSON result a line ({error}).") from error
    version = fields.get("version") if isinstance(fields, dict) else None
    if isinstance(version, int) and version > _VERSION:
        raise InputError(f"{place}: format version {version} is newer than this release reads.")
    try:
        row = Row.model_validate(fields)
    except ValidationError as error:
        raise InputError(
            f'{place}: a result needs the strings "original" and "label", '
            'and "rewrite" as a string or null.'
        ) from error
    label = match_label(row.label, classes)
    if label is None:
        raise InputError(
            f"{place}: the label {row.label!r} is not among the data's classes, "
            f"which are {', '.join(classes)}."
        )
    return row.model_copy(update={"label": label})


def with_rewrites(examples: Examples, rows: Sequence[Row]) -> Examples:
    """The examples, and each distinct rewrite under its true label."""
    rewrites = dict.fromkeys(Message(row.rewrite, row.label) for row in rows if row.rewrite)
    added = to_examples(list(rewrites), examples.classes)
    labels = np.append(examples.labels, added.labels)
    return replace(examples, texts=examples.texts + added.texts, labels=labels)


def unrelated_rows(rows: Sequence[Row], examples: Examples) -> list[Row]:
    """The rows that a model may train on and still be tested on `examples`."""
    openings = set(map(_opening, examples.texts))
    return [row for row in rows if openings.isdisjoint(_openings(row))]


def unrelated_examples(examples: Examples, rows: Sequence[Row]) -> Examples:
    """The examples that a model may be tested on after training on `rows`."""
    openings = {opening for row in rows for opening in _openings(row)}
    unrelated = np.array([_opening(text) not in openings for text in examples.texts], bool)
    return replace(
        examples, texts=list(compress(examples.texts, unrelated)), labels=examples.labels[unrelated]
    )


def _openings(row: Row) -> list[str]:
    return [_opening(row.original), _opening(row.rewrite)] if row.rewrite else []


def _opening(text: str) -> str:
    """Texts that start with the same letters are taken for near-duplicates."""
    return "".join(islice(filter(str.isalpha, text.casefold()), _OPENING_LETTERS))
