"""What the page is sent about one attack: its result, its diff, and what cut it short."""

import json

from attacker.audit.report.reveal import render_rewrite
from attacker.audit.report.text import size_of_change
from attacker.core.attack import Attempt
from attacker.core.results import Result
from attacker.mail import marks
from attacker.oracle.client import Oracle
from attacker.service.queue import OUT_OF_TIME, SLOW_ORACLE, STOPPING, Task

_DELAYS = {OUT_OF_TIME: "time", SLOW_ORACLE: "slow_oracle", STOPPING: "stopping"}


def card_line(task: Task, oracle: Oracle) -> str:
    """Return a finished task as a line of JSON. `cause` is a key of `CAUSES` in the script."""
    row = task.result.result()
    shown = row.as_read() if row.rewrite is not None else None
    if row.closest:
        shown = row.model_copy(update=_closest_try(task.attempt, row.closest.scores))
    card = row.model_dump(exclude={"original", "edits", "reader", "rewrite"}) | {
        "name": task.runner.attack.name,
        "cause": _cause(task, row, oracle),
        "diff": shown and render_rewrite(shown),
        "size": row.rewrite and size_of_change(row),
        "mail": row.reader and row.rewrite,
    }
    return json.dumps(card) + "\n"


def _cause(task: Task, row: Result, oracle: Oracle) -> str | None:
    if row.status == "error":
        return "service" if task.own_fault else "oracle"
    if row.status == "budget_exhausted":
        return "oracle_budget" if row.detail == oracle.connection.server_budget_ended else "budget"
    return _DELAYS.get(row.detail or "")


def _closest_try(attempt: Attempt, scores: dict[str, float]) -> dict[str, object]:
    """Return what a reader sees of the try with these scores. A result lacks its edits."""
    edits = next(c.edits for c in attempt.candidates if c.verdict and c.verdict.scores == scores)
    return {"original": attempt.text, "edits": marks.seen_edits(edits) if attempt.mail else edits}
