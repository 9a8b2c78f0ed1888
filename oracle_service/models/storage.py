"""Model files. A bundled model is stored as plain arrays, which survive library upgrades."""

import gzip
import logging
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, Literal

import cloudpickle
import joblib
import numpy as np

from oracle_service import migrations
from oracle_service.guards.guard import Guarded
from oracle_service.guards.one_way import OneWay
from oracle_service.models.base import Classifier
from oracle_service.models.estimator import Estimator
from oracle_service.models.linear import Ensemble, Logistic, NaiveBayes
from shared.bridging import VERSION_MISMATCH
from shared.errors import InputError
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


def load_classifier(source: str, refuse_other_versions: bool = False) -> Classifier:
    """Load a model file or a pickled scikit-learn pipeline. Opening a file can run code."""
    if Path(source).is_dir():
        raise InputError(f"{source} is a folder. For a Hugging Face model, give hf:{source}.")
    if str(Path.cwd()) not in sys.path:  # A pickle may name the user's own steps.
        sys.path.append(str(Path.cwd()))
    with _checking_versions(source, refuse_other_versions):
        contents = _read(Path(source))
        if isinstance(contents, dict) and contents.get("format") == _FORMAT:
            return _open_model(contents, source)
        if hasattr(contents, "predict"):
            return _open_pipeline(contents, source)
        raise InputError(
            f"{source} holds a {type(contents).__name__}, not a model from `dancin-oracle train` "
            "or a scikit-learn pipeline."
        )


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


def _read(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"There is no model file {path}. Make one with `dancin-oracle train`.")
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


def _open_model(contents: dict[str, Any], source: str) -> Classifier:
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
        _try_out(model)
    except (KeyError, TypeError, ValueError, IndexError, AttributeError, RuntimeError) as error:
        raise InputError(f"{source} is damaged ({error!r:.200}). Train it again.") from error
    return model


def _open_pipeline(estimator: Any, source: str) -> Estimator:
    log.warning("%s is a pickle, and a pickle is code: open only files of your own.", source)
    try:
        pipeline = Estimator(classes=list(map(str, estimator.classes_)), estimator=estimator)
        _try_out(pipeline)
    except InputError as error:
        raise InputError(f"{source} needs the model that it was made from. {error}") from error
    except Exception as error:  # The user's own steps can raise anything.
        raise InputError(
            f"{source} can't classify a list of texts ({error!r:.200}). "
            "Save a fitted Pipeline that starts with its vectorizer."
        ) from error
    return pipeline


def _try_out(classifier: Classifier) -> None:
    probabilities = classifier.probabilities(["A first text.", "And a second."])
    if probabilities.shape != (2, len(classifier.classes)) or not np.isfinite(probabilities).all():
        raise ValueError("it does not give one finite score for each class")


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
