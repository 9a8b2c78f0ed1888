"""Reading what earlier releases stored, so that the rest of the package knows one format.

| Format | A model file | A pickled `GuardedClassifier` or `FoldDisguises` |
|---|---|---|
| 1 | The kind `ensemble` is called `backstopped` | It has no `_format`, and ignores `predict` |
| 2 | Adds `hardened`, which reads only folded text | `logit_bias` is still called `tilt` |

Stored pickles name `guards.estimators` and `guards.one_way.OneWay`, so those paths have to stay.
"""

import gzip
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from oracle_service.guards.characters import PLAIN, UNSTYLED, Table
from oracle_service.guards.guard import guarded_classes
from oracle_service.models.base import Floats, Mask, softmax
from oracle_service.models.estimator import Estimator, margins_of
from shared.classes import class_named

_SPLIT_LETTERS = Table(lambda c: c.translate(UNSTYLED) if c.translate(PLAIN) == c else c)
_UNNAMED_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x04"
"""Gzip at level 1, with no name and no time."""
_HEAD_BYTES, _TAIL_BYTES = 1_024, 1 << 20
"""The tail is longer than a backstop, which is all that follows the settings of a guard."""
_OWN_MODEL = re.compile(rb"\A.{,32}dancin-oracle model.{,32}kind\x94\x8c.(\w+)", re.DOTALL)
_GUARDED = re.compile(rb"\A.{,16}oracle_service\.guards\.estimators.{3}GuardedClassifier", re.S)
_SET_MARGIN = re.compile(rb"\x06margin\x94G.{8}\x8c\x04tilt\x94G", re.DOTALL)


def upgrade_model(stored: dict[str, Any]) -> dict[str, Any]:
    """Convert the model in a file of format 1 or 2 to today's fields."""
    fields = dict(stored)
    if "model" in fields:
        fields["model"] = upgrade_model(fields["model"])
    if fields["kind"] == "backstopped":
        fields |= {"kind": "ensemble", "bayes": fields.pop("backstop")}
    elif fields["kind"] == "hardened":
        del fields["classes"]
        backstop = {"kind": "one-way", **fields["backstop"]} if fields["backstop"] else None
        fields |= {"backstop": backstop, "logit_bias": fields.pop("tilt"), "as_written": False}
    return fields


def upgrade_pickle(state: dict[str, Any]) -> dict[str, Any]:
    """Convert the attributes of a pickled `GuardedClassifier` or `FoldDisguises`."""
    renamed = {"logit_bias" if name == "tilt" else name: value for name, value in state.items()}
    return {"_format": 1} | renamed


def split_letters(texts: Sequence[str]) -> list[str]:
    """Split letters such as Thai sara am, as format 1 did. Its models know only the parts."""
    return [text if text.isascii() else text.translate(_SPLIT_LETTERS) for text in texts]


@dataclass(kw_only=True)
class _Format1Estimator(Estimator):
    """An estimator read by its raw scores, which a guard of format 1 was calibrated on."""

    fitted_on_folded_text: bool

    def probabilities(self, texts: Sequence[str]) -> Floats:
        texts = split_letters(texts) if self.fitted_on_folded_text else list(texts)
        if hasattr(self.estimator, "predict_proba"):
            return np.asarray(self.estimator.predict_proba(texts), np.float64)
        if hasattr(self.estimator, "decision_function"):
            return softmax(margins_of(self.estimator, texts))
        return super().probabilities(texts)


def format_1_guard(
    old: Any, classes: list[str], labels: list[str] | None
) -> tuple[Estimator, Mask]:
    """Return the model and the guarded classes of a `GuardedClassifier` of format 1."""
    model = _Format1Estimator(
        classes=classes,
        estimator=getattr(old, "estimator_", old.estimator),
        # `fit` sets `estimator_`, and `harden` sets the margin.
        fitted_on_folded_text=hasattr(old, "estimator_") or old.margin is not None,
    )
    if labels:  # Any class could be guarded, even an opinion.
        return model, np.isin(classes, [class_named(label, classes) for label in labels])
    return model, guarded_classes(classes, labels)


def earlier_writer(path: Path) -> str | None:
    """Tell from a file's bytes which command wrote it, before the gzip header said so."""
    with path.open("rb") as raw:
        if raw.read(len(_UNNAMED_HEADER)) != _UNNAMED_HEADER:
            return None
    with gzip.open(path) as file:
        head = file.read(_HEAD_BYTES)
        if model := _OWN_MODEL.match(head):
            defended = model[1] in (b"hardened", b"backstopped") or b"number_shapes\x94\x88" in head
            return "harden" if defended else "train"
        if not _GUARDED.match(head):
            return None
        tail = head
        while block := file.read(_TAIL_BYTES):
            tail = tail[-_TAIL_BYTES:] + block
    # `harden` always set the margin, and only later releases store `_format`.
    return "harden" if _SET_MARGIN.search(tail) and b"\x07_format\x94" not in tail else None
