"""The bodies of the attacker's routes, and their limits."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from attacker.core.results import Result, Status
from attacker.service.settings import MOST_SECONDS

MAX_BODY_BYTES = 1_000_000
MAX_TEXT_CHARACTERS = 50_000
MAX_BATCH = 64
MAX_QUERIES = 100
MAX_ATTACKS = 32
_PRECEDENCE: tuple[Status, ...] = (
    *("flipped", "unverified"),
    *("error", "budget_exhausted"),  # An attack that was cut short might have flipped it.
    *("held", "skipped"),
)


class AttackRequest(BaseModel):
    """Unknown keys are refused, so that no request can seem to name another oracle."""

    model_config = ConfigDict(extra="forbid", strict=True)

    text: str = Field(max_length=MAX_TEXT_CHARACTERS)
    max_queries: int = Field(default=10, ge=0, le=MAX_QUERIES)
    label: str | None = Field(default=None, min_length=1, max_length=200)
    target_label: str | None = Field(default=None, min_length=1, max_length=200)
    attacks: list[str] | None = Field(default=None, min_length=1, max_length=MAX_ATTACKS)
    max_seconds: float | None = Field(default=None, gt=0, le=MOST_SECONDS)


class AttackResponse(Result):
    attempts: list[Result] | None = None
    """The row of each attack, if the request named several."""

    @classmethod
    def of(cls, rows: Sequence[Result]) -> Self:
        first = min(rows, key=lambda row: (_PRECEDENCE.index(row.status), row.untried))
        return cls(**dict(first), attempts=[*rows] if len(rows) > 1 else None)


class BatchRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    messages: list[AttackRequest] = Field(max_length=MAX_BATCH)


class BatchResponse(BaseModel):
    results: list[AttackResponse]


class TrainingProgress(BaseModel):
    stage: str
    done: int
    total: int
    """Zero for a stage whose length is not known."""


class Health(BaseModel):
    status: Literal["training", "ready", "degraded"]
    progress: TrainingProgress | None = None
    detail: str | None = None
    """Why a degraded service has no generator. Its other attacks work."""
    queued: int = 0
    """Messages that wait or are being attacked."""


class AttackOption(BaseModel):
    name: str
    title: str
    sees: str
    """What a reader sees."""
    ready: bool
    obstacle: str | None = None
    """Why it can run on no message at present."""


class Example(BaseModel):
    text: str
    label: str | None = None


class Options(BaseModel):
    """What a request may ask for."""

    attacks: list[AttackOption]
    classes: list[str]
    """The oracle's classes, as far as they are known."""
    label: str | None
    """The label of a request that names none. Null leaves it to the oracle's verdict."""
    target_label: str | None
    max_seconds: float
    examples: list[Example]
