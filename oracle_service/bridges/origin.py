"""Work out how a served model was made, so that a report can say how to improve it."""

from collections.abc import Iterator
from inspect import isfunction, ismethod
from typing import Any

from oracle_service.bridges.fitted import own_classes
from oracle_service.bridges.function import Function
from oracle_service.guards.guard import Guarded
from oracle_service.models.base import Classifier
from oracle_service.models.estimator import Estimator, is_exactly
from oracle_service.models.tokens import WordModel
from shared.bridging import ModelOrigin

_WRAPPED = ("_model", "model", "estimator", "_function")
"""The attributes in which a wrapper keeps the model behind it."""


def origin_of(model: Classifier) -> ModelOrigin:
    layers: list[Any] = [*_layers(model)]
    # A function may call a guard that its module has loaded.
    named = [f.__globals__.get(n) for f in filter(isfunction, layers) for n in f.__code__.co_names]
    guards = (isinstance(x, Guarded) or is_exactly(x, "GuardedClassifier") for x in layers + named)
    is_file = any(isinstance(x, Estimator | WordModel) for x in layers)
    is_file &= not isinstance(layers[0], Function)
    return ModelOrigin(any(guards), own_classes(model) if is_file else {})


def sources_behind(model: Classifier) -> list[str]:
    """Return the `--model` that a hardened file stores by name, if it does."""
    wrappers = (layer for layer in _layers(model) if is_exactly(layer, "Wrapped"))
    return [each.model for each in wrappers if isinstance(each.model, str)]


def _layers(model: Any) -> Iterator[Any]:
    """Yield the model and what it wraps, from the outside in. None of the user's code is run."""
    for _ in range(10):
        yield model
        if ismethod(model):
            model = model.__self__
        elif is_exactly(model, "Pipeline"):
            model = model.steps[-1][1]
        else:
            held = getattr(model, "__dict__", {})
            model = next((held[name] for name in _WRAPPED if name in held), None)
