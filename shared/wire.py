"""The bodies that pass between the attacker and the oracle service, and the names of errors."""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict

PROBLEM_MEDIA_TYPE = "application/problem+json"


class ScoreRequest(BaseModel):
    """The body of `POST /score`. Each text is one query."""

    model_config = ConfigDict(extra="forbid")

    texts: list[str]


class ScoreResponse(BaseModel):
    """For each text, in order, the confidence in each class."""

    scores: list[dict[str, float]]


class Usage(BaseModel):
    """The answer to `GET /usage`. `budget` is null when there is none."""

    queries: int
    budget: int | None


class ProblemType(StrEnum):
    """The `type` of a problem document. Errors that their status describes use `about:blank`."""

    INVALID_REQUEST = "urn:dancin:problem:invalid-request"
    UNAUTHORIZED = "urn:dancin:problem:unauthorized"
    HOST_NOT_ALLOWED = "urn:dancin:problem:host-not-allowed"
    BODY_TOO_LARGE = "urn:dancin:problem:body-too-large"
    BATCH_TOO_LARGE = "urn:dancin:problem:batch-too-large"
    TEXT_TOO_LONG = "urn:dancin:problem:text-too-long"
    BUDGET_EXHAUSTED = "urn:dancin:problem:budget-exhausted"


class Problem(BaseModel):
    """An RFC 9457 problem document."""

    type: str
    title: str
    status: int
    detail: str
    limit: int | None = None
    """The limit that the request passed, if that is what was wrong."""
