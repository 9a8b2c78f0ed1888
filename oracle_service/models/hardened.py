"""One of our models behind the guard, with the settings that hardening chose."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from oracle_service.guards.guard import Guard, known_words
from oracle_service.guards.guessing import Guesser
from oracle_service.guards.one_way import OneWay
from oracle_service.models.base import Arrays, Floats, Mask, Model, evidence_of


@dataclass(kw_only=True)
class Hardened(Model):
    """The other fields are those of `Guard`, as plain values."""

    kind = "hardened"

    model: Model
    guarded: Mask
    window: int
    margin: float
    tilt: float
    backstop: Arrays
    """The fields of a `OneWay`, or empty."""

    @classmethod
    def of(cls, model: Model, guard: Guard) -> Self:
        return cls(
            classes=model.classes,
            model=model,
            guarded=guard.guarded,
            window=guard.window,
            margin=guard.margin or 0.0,
            tilt=guard.tilt,
            backstop=guard.backstop.__getstate__() if guard.backstop else {},
        )

    def probabilities(self, texts: Sequence[str]) -> Floats:
        return self._guard.probabilities(self.model.probabilities, texts)

    def evidence(self, texts: Sequence[str]) -> Floats:
        return evidence_of(self.probabilities(texts))

    @cached_property
    def _guard(self) -> Guard:
        backstop = OneWay(**self.backstop) if self.backstop else None
        guesser = Guesser(known_words(self.model))
        settings = self.window, self.margin, self.tilt, backstop
        return Guard(self.guarded, guesser, *settings, as_written=False)  # It knows folded text.
