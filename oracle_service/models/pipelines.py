"""Open the user's scikit-learn model in the shapes that people keep it in, or name the remedy."""

from contextlib import suppress
from typing import Any

import numpy as np

from oracle_service.models.base import Classifier
from oracle_service.models.estimator import Estimator
from shared.errors import InputError

_JOIN = (
    "Give a fitted Pipeline that starts with its vectorizer: make_pipeline(vectorizer, classifier)"
)
_OR_CALL = "call the model from a function of a list of texts, as in py:MODULE:NAME"


def open_pipeline(contents: Any, name: str) -> Estimator:
    """Return a classifier of texts, which has been tried on two. Errors start with `name`."""
    estimator = _joined(contents)
    if not hasattr(estimator, "predict"):
        raise InputError(
            f"{name} holds a {type(contents).__name__}, which is no classifier. {_JOIN}. "
            f"Or {_OR_CALL}."
        )
    try:
        return _tried(estimator)
    except InputError as error:
        raise InputError(f"{name} needs the model that it was made from. {error}") from error
    except Exception as error:  # The user's own steps can raise anything.
        if columns := [*getattr(estimator, "feature_names_in_", ())]:
            return _fed_by_a_column(estimator, columns, name)
        raise InputError(
            f"{name} can't classify a list of texts ({_first_words(error)}). {_JOIN}. "
            f"Or {_OR_CALL}."
        ) from error


def try_out(classifier: Classifier) -> None:
    probabilities = classifier.probabilities(["A first text.", "And a second."])
    if probabilities.shape != (2, len(classifier.classes)) or not np.isfinite(probabilities).all():
        raise ValueError("it does not give one finite score for each class")


def _tried(estimator: Any) -> Estimator:
    try_out(model := Estimator(classes=list(map(str, estimator.classes_)), estimator=estimator))
    return model


def _joined(contents: Any) -> Any:
    """Join a vectorizer and a classifier. Anything beside them might change the verdict."""
    parts = [*contents.values()] if isinstance(contents, dict) else contents
    if isinstance(parts, list | tuple) and len(parts) == 2:
        first, last = sorted(parts, key=lambda part: hasattr(part, "predict"))
        if hasattr(first, "transform") and hasattr(last, "predict"):
            from sklearn.pipeline import make_pipeline

            return make_pipeline(first, last)
    return contents


def _fed_by_a_column(estimator: Any, columns: list[str], name: str) -> Estimator:
    """Put the texts into the one column of a data frame that the pipeline reads."""
    import pandas
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    for column in columns:
        as_frame = FunctionTransformer(pandas.DataFrame, kw_args={"columns": [column]})
        with suppress(Exception):
            return _tried(make_pipeline(as_frame, estimator))
    shown = ", ".join(columns[:5]) + ", ..." * (len(columns) > 5)
    raise InputError(
        f"{name} takes a data frame ({shown}), and texts in one column are not enough for it. "
        f"Fill in the others, and {_OR_CALL}."
    )


def _first_words(error: Exception) -> str:
    """Name an error by its first sentence, as scikit-learn's go on to print the input."""
    sentence = str(error).partition("\n")[0].partition(". ")[0].rstrip(".:")
    return f"{type(error).__name__}: {sentence[:200]}"
