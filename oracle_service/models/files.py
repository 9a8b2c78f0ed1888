"""Writing model files, and telling which command wrote one without unpickling it."""

import gzip
import re
from functools import partial
from pathlib import Path
from typing import Any, Literal

import joblib

from shared.outputs import OutputKind, replacing

Command = Literal["train", "harden"]

_NAMED_HEADER = re.compile(rb"\x1f\x8b\x08\x08.{6}dancin-oracle (\w+)\x00", re.DOTALL)
_UNNAMED_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x04"
"""Earlier releases wrote gzip at level 1, with no name and no time."""
_HEAD_BYTES, _TAIL_BYTES = 1_024, 1 << 20
"""The tail is longer than a backstop, which is all that follows the settings of a guard."""
_OWN_MODEL = re.compile(rb"\A.{,32}dancin-oracle model.{,32}kind\x94\x8c.(\w+)", re.DOTALL)
_GUARDED = re.compile(rb"\A.{,16}oracle_service\.guards\.estimators.{3}GuardedClassifier", re.S)
_SET_MARGIN = re.compile(rb"\x06margin\x94G.{8}\x8c\x04tilt\x94G", re.DOTALL)


def save_pickle(contents: Any, path: Path, command: Command) -> None:
    """Replace `path` in one step. The name in the gzip header says which command wrote it."""
    with (
        replacing(path) as file,
        gzip.GzipFile(f"dancin-oracle {command}", "wb", 1, file, mtime=0) as packed,
    ):
        joblib.dump(contents, packed)


def _written_by(command: Command, path: Path) -> bool:
    with path.open("rb") as file:
        header = file.read(_HEAD_BYTES)
    if named := _NAMED_HEADER.match(header):
        return named[1].decode() == command
    return header.startswith(_UNNAMED_HEADER) and _earlier_writer(path) == command


def _earlier_writer(path: Path) -> Command | None:
    """Tell from the bytes of its pickle which command of an earlier release wrote a file."""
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


TRAINED = OutputKind("a trained model", partial(_written_by, "train"))
HARDENED = OutputKind("a hardened model", partial(_written_by, "harden"))
