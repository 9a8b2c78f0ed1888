"""The settings of the quality limits, and what was measured of one rewrite."""

from dataclasses import dataclass
from typing import Literal

import regex
from pydantic import Field, field_validator

from attacker.core.settings import Frozen


class Limits(Frozen):
    """In a text of several passages, each changed passage has to meet the model-based limits."""

    enabled: bool = True
    """False lets raw output through. Edit rate and similarity are still reported."""
    max_edit_rate: float = Field(0.30, gt=0, le=1)
    """1 means no cap."""
    min_similarity: float = Field(0.80, ge=-1, le=1)
    max_contradiction: float = Field(0.5, gt=0, le=1)
    """The entailment model's probability of contradiction. The paper's preset has none."""
    protect: tuple[str, ...] = ()
    """Regular expressions whose matches stay untouched."""

    @field_validator("protect")
    @classmethod
    def _compile(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        for pattern in patterns:
            try:
                regex.compile(pattern)
            except regex.error as error:
                raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
        return patterns


Breach = Literal["protected", "negation", "edit_rate", "similarity", "contradiction", "meaning"]

Grade = Literal["paraphrase", "rough"]
"""Vouched for: that a rewrite reads as the same message, or only that its class is kept."""


@dataclass(frozen=True)
class Quality:
    """Checks run cheapest first and stop at a breach, so later measures may be None."""

    edit_rate: float
    similarity: float | None = None
    contradiction: float | None = None
    breach: Breach | None = None
    grade: Grade | None = None
