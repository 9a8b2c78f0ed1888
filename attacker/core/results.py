"""The outcome of attacking one message: a line of a results file, and the body of `/attack`."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from attacker.core.limits import Grade
from attacker.text.edits import Edit, apply_edits

Status = Literal["flipped", "held", "skipped", "unverified", "budget_exhausted", "error"]
Reason = Literal["misclassified", "empty", "nothing_tried"]


class Closest(BaseModel):
    """Of the rewrites that were scored and did not flip, the one that came nearest."""

    model_config = ConfigDict(frozen=True)

    text: str
    scores: dict[str, float]


class Reader(BaseModel):
    """What a reader sees of a whole mail, and of its rewrite."""

    model_config = ConfigDict(frozen=True)

    text: str
    edits: tuple[Edit, ...] = ()


class Result(BaseModel):
    """Only `flipped` and `held` enter a flip rate, and each takes a rewrite that was sent."""

    model_config = ConfigDict(frozen=True)

    original: str
    label: str
    rewrite: str | None = None
    status: Status
    queries: int = 0
    queries_to_flip: int | None = None
    """The queries up to the first flip. `queries` also counts those that made it smaller."""
    tactic: str | None = None
    """The attack's tactic that made the first flip."""
    scores_before: dict[str, float] | None = None
    scores_after: dict[str, float] | None = None
    similarity: float | None = None
    edit_rate: float | None = None
    edits: tuple[Edit, ...] = ()
    target_label: str | None = None
    detail: str | None = None
    reason: Reason | None = None
    """Why it was `skipped`. Rows that older releases stored have none."""
    refused: int = 0
    """How many texts the oracle refused. If the row is an `error` with no scores, the original."""
    grade: Grade | None = None
    closest: Closest | None = None
    attack: str | None = None
    id: str | None = None
    reader: Reader | None = None
    """Only where `original`, `rewrite` and `edits` are of a whole mail."""
    version: Literal[1] = 1

    def as_read(self) -> Self:
        """With a reader's text in place of a whole mail, for showing and for measuring."""
        if (seen := self.reader) is None:
            return self
        rewrite = None if self.rewrite is None else apply_edits(seen.text, seen.edits)
        fields = {"original": seen.text, "rewrite": rewrite, "edits": seen.edits, "reader": None}
        return self.model_copy(update=fields)

    @property
    def untried(self) -> bool:
        """The oracle is right about the message, and was shown no rewrite of it."""
        return self.reason == "nothing_tried"

    @property
    def original_refused(self) -> bool:
        """The oracle does not take the untouched message, so it can't be tested."""
        return self.refused > 0 and self.scores_before is None

    @property
    def misclassified(self) -> bool:
        """The oracle is wrong about the untouched message. An older row shows it by its scores."""
        return self.status == "skipped" and not self.untried and self.scores_before is not None
