"""The outcome of attacking one message: a line of a results file, and the body of `/attack`."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from attacker.text.edits import Edit

Status = Literal["flipped", "held", "skipped", "unverified", "budget_exhausted", "error"]


class Result(BaseModel):
    """Only `flipped` and `held` enter a flip rate."""

    model_config = ConfigDict(frozen=True)

    original: str
    label: str
    rewrite: str | None = None
    status: Status
    queries: int = 0
    scores_before: dict[str, float] | None = None
    scores_after: dict[str, float] | None = None
    similarity: float | None = None
    edit_rate: float | None = None
    edits: tuple[Edit, ...] = ()
    target_label: str | None = None
    detail: str | None = None
    version: Literal[1] = 1
