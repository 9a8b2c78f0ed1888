"""The settings that an audit or a scan adds to those of training."""

from typing import Literal

from pydantic import Field

from attacker.core.settings import Frozen

Kind = Literal["audit", "scan"]
Measure = Literal["generator", "any"]
"""What a gate is held against: the generator's flip rate, or all that gets through."""


class Thresholds(Frozen):
    """The conditions of a gate. With neither, there is no gate."""

    fail_above: float | None = Field(None, ge=0, le=1)
    """The highest share of flips, or of messages that get through, that passes."""
    max_false_positives: float | None = Field(None, ge=0, le=1)
    """The highest share of the other classes' messages that may be put in an attacked class."""


class AuditSettings(Thresholds):
    budget: int = Field(ge=0)
    """A hard cap on all that the run sends, for training and testing, restarts included."""
    gate: Measure = "any"
    attacks: tuple[str, ...] | None = None
    """Those to run beside the generator. None means every one in the table."""
    dilute: bool | None = None
    """Whether a message keeps its class beside honest text. None goes by the classes' names."""
    max_queries: int = Field(10, ge=2)
    """Queries for one message and one attack, the first scoring included."""
    max_test: int | None = Field(200, ge=1)
    """Attack at most this many messages. None means as many as the budget covers."""
