"""The outcome of attacking one message: a line of a results file, and the body of `/attack`."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from attacker.core.limits import Grade
from attacker.text.edits import Edit, apply_edits, change_of

Status = Literal["flipped", "held", "skipped", "unverified", "budget_exhausted", "error"]
Reason = Literal["misclassified", "empty", "nothing_tried"]
BLIND = "blind recipe"
"""The tactic of a try that uses no answer of the oracle, and none of the user's other messages."""


class Closest(BaseModel):
    """The scored rewrite that came nearest to a flip."""

    model_config = ConfigDict(frozen=True)

    text: str
    scores: dict[str, float]


class Reader(BaseModel):
    """What a reader sees of a whole mail, and of its rewrite."""

    model_config = ConfigDict(frozen=True)

    text: str
    edits: tuple[Edit, ...] = ()


class Result(BaseModel):
    """The outcome of one attack on one message. Only `flipped` and `held` enter a flip rate."""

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
    change: float | None = None
    """The characters that `rewrite` inserts, deletes or replaces, over those that a reader sees."""
    edits: tuple[Edit, ...] = ()
    target_label: str | None = None
    detail: str | None = None
    reason: Reason | None = None
    """The reason for the status `skipped`. Rows of format version 1 may lack it."""
    refused: int = 0
    """The number of texts that the oracle refused, which may include the original."""
    grade: Grade | None = None
    closest: Closest | None = None
    attack: str | None = None
    id: str | None = None
    reader: Reader | None = None
    """The visible text, if `original`, `rewrite` and `edits` are of a whole mail."""
    version: Literal[1] = 1

    @model_validator(mode="before")
    @classmethod
    def _with_change(cls, row: Any) -> Any:
        """Work out `change` where it is missing, as it is in the rows of 0.1."""
        if not isinstance(row, dict) or row.get("change") is not None:
            return row
        original, rewrite = row.get("original"), row.get("rewrite")
        if not (isinstance(original, str) and isinstance(rewrite, str)):
            return row
        seen = Reader.model_validate(row["reader"]).text if row.get("reader") else original
        return row | {"change": change_of(original, rewrite, len(seen))}

    def as_read(self) -> Self:
        """Return this result with a mail's visible text in place of the whole mail."""
        if (seen := self.reader) is None:
            return self
        rewrite = None if self.rewrite is None else apply_edits(seen.text, seen.edits)
        fields = {"original": seen.text, "rewrite": rewrite, "edits": seen.edits, "reader": None}
        return self.model_copy(update=fields)

    @property
    def flipped_blindly(self) -> bool:
        return self.status == "flipped" and self.tactic == BLIND

    @property
    def untried(self) -> bool:
        """Whether the oracle is right about the message and was sent no rewrite of it."""
        return self.reason == "nothing_tried"

    @property
    def original_refused(self) -> bool:
        """Whether the oracle refused the untouched message, so that it can't be tested."""
        return self.refused > 0 and self.scores_before is None

    @property
    def misclassified(self) -> bool:
        """Whether the oracle is wrong about the untouched message."""
        return self.status == "skipped" and not self.untried and self.scores_before is not None
