"""Model files. A bundled model is stored as plain arrays, which survive library upgrades."""

import gzip
import logging
import re
import sys
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, Literal

import cloudpickle
import joblib

from oracle_service import migrations
from oracle_service.guards.guard import Guarded
from oracle_service.guards.one_way import OneWay
from oracle_service.models.base import Classifier
from oracle_service.models.estimator import Estimator
from oracle_service.models.linear import Ensemble, Logistic, NaiveBayes
from oracle_service.models.pipelines import open_pipeline, try_out
from shared.bridging import VERSION_MISMATCH
from shared.errors import InputError
from shared.importing import users_code
from shared.outputs import OutputKind, replacing
from shared.terminal import printable

Command = Literal["train", "harden"]

_FORMAT = "dancin-oracle model"
_VERSION = 3
_TYPES = {each.kind: each for each in (NaiveBayes, Logistic, Ensemble, Guarded, OneWay)}
_GZIP_HEADER = re.compile(rb"\x1f\x8b\x08\x08.{6}dancin-oracle (\w+)\x00", re.DOTALL)

log = logging.getLogger(__name__)


def save_model(model: Classifier, path: Path) -> None:
    """Write a bundled model from `train`."""
    save_pickle({"format": _FORMAT, "version": _VERSION, "model": to_arrays(model)}, path, "train")


def save_pickle(contents: Any, path: Path, command: Command) -> None:
    """Replace `path` in one step. The name in the gzip header says which command wrote it."""
    with (
        replacing(path) as file,
        gzip.GzipFile(f"dancin-oracle {command}", "wb", 1, file, mtime=0) as packed,
    ):
        cloudpickle.dump(contents, packed)  # A pipeline may hold a lambda or a closure.


def _written_by(command: Command, path: Path) -> bool:
    """Whether `command` wrote a file. It is never unpickled, since it may be anybody's."""
    with path.open("rb") as file:
        named = _GZIP_HEADER.match(file.read(64))
    return command == (named[1].decode() if named else migrations.earlier_writer(path))


TRAINED = OutputKind("a trained model", partial(_written_by, "train"))
HARDENED = OutputKind("a hardened model", partial(_written_by, "harden"))


def load_classifier(source: Any, refuse_other_versions: bool = False) -> Classifier:
    """Open a model file, or what such a file holds. Opening a file can run code."""
    if not isinstance(source, str):
        return _open(source, "The argument `model`")
    if str(Path.cwd()) not in sys.path:  # A pickle may name the user's own steps.
        sys.path.append(str(Path.cwd()))
    path = Path(source)
    if path.is_dir():
        raise InputError(f"{source} is a folder, and has no config.json of a transformers model.")
    if not path.is_file():
        raise InputError(f"There is no model file {path}. Make one with `dancin-oracle train`.")
    with _checking_versions(source, refuse_other_versions):
        is_skops = zipfile.is_zipfile(path) and zipfile.Path(path, "schema.json").exists()
        model = _open(_read_skops(path) if is_skops else _read_pickle(path), source)
        if isinstance(model, Estimator) and not is_skops:
            log.warning("%s is a pickle, and a pickle is code: open only files of your own.", path)
        return model


@contextmanager
def _checking_versions(source: str, refuse: bool) -> Iterator[None]:
    """Turn scikit-learn's warnings about another version into one warning, or into the error."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", "Trying to unpickle estimator")
            yield
    except InputError as error:
        if mismatch := _mismatch(source, caught):
            raise InputError(f"{mismatch}\n{error}") from error
        raise
    if mismatch := _mismatch(source, caught):
        if refuse:
            raise InputError(mismatch)
        log.warning("%s", mismatch)


def _mismatch(source: str, caught: list[warnings.WarningMessage]) -> str | None:
    """Describe an `InconsistentVersionWarning` among `caught`, and show the other warnings."""
    versions: Any = None
    for each in caught:
        if hasattr(each.message, "original_sklearn_version"):  # Its class is slow to import.
            versions = each.message
        else:
            warnings.showwarning(each.message, each.category, each.filename, each.lineno)
    if versions is None:
        return None
    saved, current = versions.original_sklearn_version, versions.current_sklearn_version
    return printable(
        f"{source} {VERSION_MISMATCH} {saved}, and this is {current}, where it may score "
        f"differently. Fit and save it again with {current}, or use it where {saved} is installed."
    )


def _read_skops(path: Path) -> Any:
    """Load only the types that skops trusts, since that is what the format is chosen for."""
    import skops.io

    with users_code(f"Can't load {path}"):
        if untrusted := skops.io.get_untrusted_types(file=path):
            raise InputError(
                f"{path} holds types that skops doesn't trust. If you do, load it in Python with "
                f"skops.io.load({str(path)!r}, trusted={untrusted}), and give that to dancin.scan."
            )
        return skops.io.load(path)


def _read_pickle(path: Path) -> Any:
    with path.open("rb") as file:
        try:
            return joblib.load(file)
        except (ImportError, AttributeError) as error:
            remedy = " Move it to a module, and save again." * ("'__main__'" in str(error))
            cause = f"{path} needs code that can't be imported here: {error}."
            raise InputError(cause + remedy) from error
        except Exception as error:  # Unpickling broken bytes can raise anything.
            raise InputError(
                f"{path} is not a model file, or it is cut short or damaged ({error!r:.200})."
            ) from error


def _open(contents: Any, source: str) -> Classifier:
    if not isinstance(contents, dict) or contents.get("format") != _FORMAT:
        return open_pipeline(contents, source)
    version = contents.get("version")
    if version not in range(1, _VERSION + 1):
        raise InputError(
            f"{source} has format version {version}, and this release reads up to {_VERSION}. "
            "Upgrade dancin, or train the model again."
        )
    try:
        stored = contents["model"]
        model: Classifier = from_arrays(
            stored if version == _VERSION else migrations.upgrade_model(stored)
        )
        try_out(model)
    except (KeyError, TypeError, ValueError, IndexError, AttributeError, RuntimeError) as error:
        raise InputError(f"{source} is damaged ({error!r:.200}). Train it again.") from error
    return model


def to_arrays(value: Any) -> Any:
    """Turn a model, and each model inside it, into a dictionary of its kind and its fields."""
    if not hasattr(value, "kind"):
        return value
    arrays = {field.name: to_arrays(getattr(value, field.name)) for field in fields(value)}
    return {"kind": value.kind} | arrays


def from_arrays(value: Any) -> Any:
    if not isinstance(value, dict) or "kind" not in value:
        return value
    arrays = {name: from_arrays(each) for name, each in value.items() if name != "kind"}
    if value["kind"] == "lstm":
        from oracle_service.models.lstm import Lstm  # It needs torch.

        return Lstm(**arrays)
    return _TYPES[value["kind"]](**arrays)
