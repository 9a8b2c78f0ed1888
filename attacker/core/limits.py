"""The settings of the quality limits, and what was measured of one rewrite."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field, field_validator

from attacker.core.settings import Frozen


class Limits(Frozen):
    """In a text of several passages, each changed passage has to meet the model-based limits."""

    enabled: bool = True
    """Apply the limits. Without them, the generator's raw output goes through."""
    max_edit_rate: float = Field(0.30, gt=0, le=1)
    """The largest share of words that may change. 1 means no limit."""
    min_similarity: float = Field(0.80, ge=-1, le=1)
    """The lowest cosine similarity to the original, by the judge."""
    max_contradiction: float = Field(0.5, gt=0, le=1)
    """The highest probability of contradiction, by the paraphraser's judge. The paper's preset has
    no such model."""
    protect: tuple[str, ...] = ()
    """A regular expression whose matches stay untouched. Repeatable."""

    @field_validator("protect")
    @classmethod
    def _compile(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        import regex

        for pattern in patterns:
            try:
                regex.compile(pattern)
            except regex.error as error:
                raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
        return patterns


Breach = Literal[
    "protected",
    "negation",
    "edit_rate",
    "similarity",
    "contradiction",
    "meaning",
    "length",
    "change",
]

Grade = Literal["paraphrase", "rough"]
"""A `paraphrase` reads as the same message, and a `rough` rewrite only keeps its class."""


@dataclass(frozen=True)
class Quality:
    """Checks run cheapest first and stop at a breach, so later measures may be None."""

    similarity: float | None = None
    contradiction: float | None = None
    breach: Breach | None = None
    grade: Grade | None = None
