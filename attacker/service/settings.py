"""The settings of `dancin serve`."""

from typing import Any

from pydantic import Field

from attacker.audit.settings import Dilute
from attacker.generators.settings import LabelSettings
from shared.options import ListenOptions, Port

MOST_SECONDS = 3600


class ServeSettings(LabelSettings, ListenOptions):
    port: Port = 8001
    budget: int | None = Field(None, ge=0)
    """The most queries for all that the service answers."""
    queue_size: int = Field(256, ge=1)
    """The most messages that may wait at a time."""
    max_seconds: float = Field(60.0, gt=0, le=MOST_SECONDS)
    """The time for a message whose request sets none, waiting included."""
    dilute: Dilute = None
    limits: dict[str, Any] = Field(default_factory=dict)
    """Changes to the run's limits. Of these, the attacks that need no training obey `protect`."""
