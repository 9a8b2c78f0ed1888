"""The settings that a scan or an audit adds to those of training."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializationInfo, field_serializer, field_validator, model_validator

from attacker.audit.resistance import Level
from attacker.core.settings import Frozen
from attacker.generators.settings import MAX_QUERIES
from shared.options import read_share

Kind = Literal["audit", "scan"]
Measure = Literal["generator", "any"]
"""What a gate measures: the generator's flip rate, or the share that any attack gets through."""
Dilute = Annotated[
    bool | None,
    Field(
        description="Whether a message keeps its class beside honest text, as spam does and a "
        "review doesn't. Stuffing needs that. Default: judged by the classes' names."
    ),
]


class Thresholds(Frozen):
    """The conditions of a gate. If none is set, there is no gate."""

    fail_above: float | None = Field(None, ge=0, le=1)
    """Exit with 1 above this rate (0.2 or 20%), and with 5 if the evidence is too thin."""
    max_false_positives: float | None = Field(None, ge=0, le=1)
    """Likewise for the share of other classes' messages that are put in an attacked class."""

    @field_validator("fail_above", "max_false_positives", mode="before")
    @classmethod
    def _read_share(cls, given: Any) -> Any:
        """Read 0.2 or 20%. A bare 1 is refused, since as a share it would pass every gate."""
        if not isinstance(given, str | int):
            return given
        text = str(given)
        try:
            share = read_share(text)
        except ValueError:
            share = -1
        if share == 1 and not text.endswith("%"):
            raise ValueError(f"{text} is ambiguous: write 1% or 100%")
        if not 0 <= share <= 1:
            raise ValueError(f"expected a share such as 0.2 or 20%, and got {text!r}")
        return share

    @field_serializer("fail_above", "max_false_positives")
    def _write_share(self, share: float | None, info: SerializationInfo) -> float | str | None:
        return "100%" if share == 1 and info.context == "command line" else share


class ScanSettings(Thresholds):
    budget: int = Field(ge=0)
    """The most queries for the whole scan, restarts included. A message takes about 30."""
    level: Level = "any"
    """The sender whom --fail-above is held against."""
    min_resistance: float | None = Field(None, ge=0, le=1)
    """Exit with 1 if resistance is below this (0 to 1), and with 5 if the evidence is too thin."""
    attacks: tuple[str, ...] | None = None
    """Run only these attacks, as in typos,padding or py:MODULE:NAME. Default: all built-in ones."""
    max_length: int | None = Field(None, ge=1)
    """Send no rewrite of more characters, such as 160 for an SMS."""
    max_change: float | None = Field(None, gt=0)
    """Send no rewrite that changes more of a message's characters than this, such as 0.1."""
    dilute: Dilute = None
    max_queries: int = Field(MAX_QUERIES, ge=2)
    """The most queries for one attack on one message, its first scoring included."""
    max_test: int | None = Field(None, ge=1)
    """Attack at most this many messages. Default: all that the budget covers."""


class AuditSettings(ScanSettings):
    """A run's record holds these, for a scan as well as for an audit."""

    budget: int = Field(ge=0)
    """The most queries for training and testing together, restarts included."""
    max_test: int | None = Field(200, ge=1)
    """Attack at most this many held-out messages."""
    gate: Measure = "any"
    """Apply --fail-above to what any attack gets through, or to the generator's flips alone."""

    @model_validator(mode="after")
    def _one_measure(self) -> Self:
        if self.gate == "generator" and self.level != "any":
            raise ValueError("--level applies to what gets through, so leave out --gate generator")
        return self
