"""Model files: versioned plain arrays, which open after any library's upgrade."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from oracle_service.models.backstop import Backstopped
from oracle_service.models.base import Arrays, Classifier, Model, require
from oracle_service.models.estimator import Estimator
from oracle_service.models.files import save_pickle
from oracle_service.models.hardened import Hardened
from oracle_service.models.logistic import Logistic
from oracle_service.models.naive_bayes import NaiveBayes
from shared.bridging import VERSION_MISMATCH
from shared.classes import ClassRoles
from shared.errors import InputError
from shared.terminal import printable

_FORMAT = "dancin-oracle model"
_VERSION = 2
"""Version 2 added `Hardened`. Other models are written as 1, which earlier releases read."""

log = logging.getLogger(__name__)


def save_model(model: Model, path: Path, hardened_for: ClassRoles | None = None) -> None:
    """Write the result of `train`, or that of `harden` with the classes that it went by."""
    version = _VERSION if isinstance(model, Hardened) else 1
    contents = {"format": _FORMAT, "version": version, "model": _to_arrays(model)}
    if hardened_for:
        contents["class_roles"] = asdict(hardened_for)
    save_pickle(contents, path, "harden" if hardened_for else "train")


def load_classifier(source: str) -> Classifier:
    """Load a model file or a pickled scikit-learn pipeline. Opening a file can run code."""
    with _checking_versions(source, refuse=False):
        contents = _read(Path(source))
        if isinstance(contents, dict) and contents.get("format") == _FORMAT:
            return _open_model(contents, source)
        if hasattr(contents, "predict"):
            return _open_pipeline(contents, source)
        raise InputError(
            f"{source} holds a {type(contents).__name__}, not a model from `dancin-oracle train` "
            "or a scikit-learn pipeline."
        )


def load_pipeline(path: Path) -> Any:
    """Load a fitted classifier of texts that this scikit-learn saved. It can run code."""
    if not path.is_file():
        raise InputError(f"There is no file {path}. Save your pipeline with `joblib.dump`.")
    with _checking_versions(str(path), refuse=True):
        if not hasattr(contents := _read(path), "predict"):
            raise InputError(
                f"{path} is not a scikit-learn pipeline. For a model from `dancin-oracle train`, "
                "leave out --base: `harden` then trains it again from the data."
            )
        _open_pipeline(contents, str(path))
    return contents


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
            raise InputError(f"{path} needs code that can't be imported here: {error}") from error
        except Exception as error:  # Unpickling broken bytes can raise anything.
            raise InputError(
                f"{path} is not a model file, or it is cut short or damaged ({error!r:.200})."
            ) from error


def _open_model(contents: Arrays, source: str) -> Model:
    version = contents.get("version")
    if version not in range(1, _VERSION + 1):
        raise InputError(
            f"{source} has format version {version}, and this release reads up to {_VERSION}. "
            "Upgrade dancin, or train the model again."
        )
    try:
        model = _from_arrays(contents["model"])
        _try_out(model)
    except (KeyError, TypeError, ValueError, IndexError, AttributeError, RuntimeError) as error:
        raise InputError(f"{source} is damaged ({error!r:.200}). Train it again.") from error
    return model


def _open_pipeline(estimator: Any, source: str) -> Estimator:
    log.warning("%s is a pickle, and a pickle is code: open only files of your own.", source)
    try:
        pipeline = Estimator(classes=list(map(str, estimator.classes_)), estimator=estimator)
        _try_out(pipeline)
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


def _to_arrays(model: Model) -> Arrays:
    values = {field.name: getattr(model, field.name) for field in fields(model)}
    return {"kind": model.kind} | {
        name: _to_arrays(value) if isinstance(value, Model) else value
        for name, value in values.items()
    }


def _from_arrays(arrays: Arrays) -> Model:
    values: Arrays = {
        name: _from_arrays(value) if isinstance(value, dict) and "kind" in value else value
        for name, value in arrays.items()
    }
    return _model_type(values.pop("kind"))(**values)


def _model_type(kind: str) -> type[Model]:
    if kind == "lstm":
        require("An LSTM", "torch")
        from oracle_service.models.lstm import Lstm

        return Lstm
    types: tuple[type[Model], ...] = (NaiveBayes, Logistic, Backstopped, Hardened)
    return {model_type.kind: model_type for model_type in types}[kind]
