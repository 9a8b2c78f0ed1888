"""From `--model` and its options to a classifier."""

from dataclasses import dataclass

from oracle_service.bridges.base import NoScore
from oracle_service.bridges.command import Command
from oracle_service.bridges.confidences import sum_to_one
from oracle_service.bridges.fitted import adapted
from oracle_service.bridges.function import Function, IndependentFunction
from oracle_service.bridges.spamd import Spamd
from oracle_service.guards import guarded
from oracle_service.models.base import Classifier
from oracle_service.models.hugging_face import HuggingFaceModel
from oracle_service.models.storage import load_classifier
from shared.bridging import ONE_TEXT_AT_A_TIME
from shared.errors import InputError

NAMED = ("hf:", "py:", *ONE_TEXT_AT_A_TIME)
"""The sources that are no model file."""
_SOME_TEXTS = ("A first text.", "Win a free prize now!", "You are a stupid idiot.", "")


@dataclass(frozen=True)
class ModelSpec:
    """Holds only plain values, so that each worker can open a model of its own."""

    source: str
    """A file, `hf:NAME`, `py:MODULE:NAME`, `cmd:COMMAND` or `spamd://HOST:PORT`."""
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
        kind, _, target = self.source.partition(":")
        reading = self.classes, self.threshold
        if self.independent and self.source.startswith(ONE_TEXT_AT_A_TIME):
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
        if self.independent and sum_to_one(model.probabilities(_SOME_TEXTS)):
            raise InputError(
                f"The scores of {self.source} add up to 1, so it chooses one class. "
                "Leave out --scores independent."
            )
        return model
