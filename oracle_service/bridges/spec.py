"""From `--model` and its options to a classifier."""

from dataclasses import dataclass
from typing import Any

from oracle_service.bridges.base import SOME_TEXTS, NoScore, kind_of
from oracle_service.bridges.command import Command
from oracle_service.bridges.confidences import sum_to_one
from oracle_service.bridges.fitted import adapted
from oracle_service.bridges.function import Function, IndependentFunction
from oracle_service.bridges.spamd import Spamd
from oracle_service.guards import guarded
from oracle_service.models.base import Classifier
from oracle_service.models.hugging_face import HuggingFaceModel
from oracle_service.models.storage import load_classifier
from shared.errors import InputError


@dataclass(frozen=True)
class ModelSpec:
    """A model that is not opened yet, so that each worker can open one of its own."""

    source: Any
    """What `--model` takes, or an estimator, a function or a transformers pipeline in memory."""
    classes: tuple[str, ...] = ()
    threshold: float | None = None
    raw_mail: bool = False
    timeout: float = 10.0
    """Seconds for one text of a command or of spamd: half of what `dancin` waits."""
    guard: bool = False
    guarded_labels: tuple[str, ...] = ()
    independent: bool = False
    """Each class has a probability of its own, as in a multi-label model."""

    def open(self) -> Classifier:
        if self.guard and self.raw_mail:
            raise InputError("--guard reads plain text, and would break the mail of --mail raw.")
        if self.guarded_labels and not self.guard:
            raise InputError("--guard-label needs --guard.")
        if self.independent and (self.guard or self.threshold is not None):
            raise InputError("--guard and --threshold choose one class: omit --scores independent.")
        model = self._bare()
        if not self.guard:
            return model
        if not model.classes:  # A function's first answer names them.
            try:
                model.probabilities(["A first text."])
            except NoScore as error:
                raise InputError(f"Can't learn the classes of {self.source}: {error}.") from error
        return guarded(model, self.guarded_labels or None)

    def _bare(self) -> Classifier:
        kind, target = kind_of(self.source)
        reading = self.classes, self.threshold
        if self.independent and kind in ("cmd", "spamd"):
            raise InputError(f"{kind}: gives one score. Leave out --scores independent.")
        if kind == "cmd":
            return Command(target, *reading, self.raw_mail, self.timeout)
        if kind == "spamd":
            return Spamd(self.source, *reading, self.raw_mail, self.timeout)
        if kind == "py":
            return (IndependentFunction if self.independent else Function)(target, *reading)
        if kind == "hf":
            return adapted(HuggingFaceModel(target, self.independent), *reading)
        model = adapted(load_classifier(self.source), *reading)
        if self.independent and sum_to_one(model.probabilities(SOME_TEXTS)):
            raise InputError(
                "The model's scores add up to 1, so it chooses one class. "
                "Leave out --scores independent."
            )
        return model
