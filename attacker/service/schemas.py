"""The bodies of the attacker's routes, and their limits."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from attacker.results import Result

MAX_BODY_BYTES = 1_000_000
MAX_TEXT_CHARACTERS = 50_000
MAX_BATCH = 64
MAX_QUERIES = 100


class AttackRequest(BaseModel):
    """Unknown keys are refused, so that no request can seem to name another oracle."""

    model_config = ConfigDict(extra="forbid", strict=True)

    text: str = Field(max_length=MAX_TEXT_CHARACTERS)
    max_queries: int = Field(default=10, ge=0, le=MAX_QUERIES)
    label: str | None = Field(default=None, min_length=1, max_length=200)
    target_label: str | None = Field(default=None, min_length=1, max_length=200)


class BatchRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    messages: list[AttackRequest] = Field(max_length=MAX_BATCH)


class BatchResponse(BaseModel):
    results: list[Result]


class TrainingProgress(BaseModel):
    stage: str
    done: int
    total: int
    """Zero for a stage whose length is not known."""


class Health(BaseModel):
    status: Literal["training", "ready"]
    progress: TrainingProgress | None = None
    queued: int = 0
    """Messages that wait or are being attacked."""
