"""The settings that an audit adds to those of training."""

from pydantic import Field

from attacker.frozen import Frozen


class AuditSettings(Frozen):
    budget: int = Field(ge=0)
    """A hard cap on all that the run sends, for training and testing, restarts included."""
    fail_above: float | None = Field(None, ge=0, le=1)
    """The gate fails if the generator's flip rate is above this share."""
    max_queries: int = Field(10, ge=2)
    """Queries for one held-out message, its first scoring included."""
    max_test: int = Field(200, ge=1)
    """Attack at most this many held-out messages."""
