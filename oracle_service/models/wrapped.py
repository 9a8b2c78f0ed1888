"""A model that is no scikit-learn estimator, held as one. Stored pickles name this module.

A hardened pipeline loads without the command line's packages, so what needs those is imported late.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oracle_service.bridges.fitted import adapted
from oracle_service.models.base import Classifier, Floats
from oracle_service.models.estimator import Estimator


@dataclass(eq=False)
class Wrapped:
    """A bundled model, which is stored as plain arrays, or the source of a `ModelSpec`."""

    model: Any
    classes: list[str]
    loaded: dict[float | None, Classifier] = field(default_factory=dict, repr=False)
    """The source's model at each threshold that it has been opened with. This is not stored."""

    @property
    def classes_(self) -> NDArray[np.str_]:
        return np.array(self.classes)

    def predict_proba(self, texts: Sequence[str]) -> Floats:
        return self.opened(None).probabilities(list(texts))

    def predict(self, texts: Sequence[str]) -> NDArray[np.str_]:
        chosen: NDArray[np.str_] = self.classes_[self.predict_proba(texts).argmax(axis=1)]
        return chosen

    def opened(self, threshold: float | None) -> Classifier:
        """Return the model at this threshold. A source is opened once."""
        if hasattr(self.model, "probabilities") and not callable(self.model):
            return adapted(self.model, (), threshold)
        if threshold not in self.loaded:
            from oracle_service.bridges.spec import ModelSpec

            self.loaded[threshold] = ModelSpec(self.model, tuple(self.classes), threshold).open()
        return self.loaded[threshold]

    def __getstate__(self) -> dict[str, Any]:
        from oracle_service.models.storage import to_arrays

        return {"model": to_arrays(self.model), "classes": self.classes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        from oracle_service.models.storage import from_arrays

        self.model, self.classes, self.loaded = from_arrays(state["model"]), state["classes"], {}


def classifier_of(estimator: Any, threshold: float | None) -> Classifier:
    """Read a fitted estimator by its own verdict, or at the user's threshold."""
    if isinstance(estimator, Wrapped):
        return estimator.opened(threshold)
    own = Estimator(classes=list(map(str, estimator.classes_)), estimator=estimator)
    return adapted(own, (), threshold)
