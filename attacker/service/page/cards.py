"""What the page is sent about one attack: its result, its diff, and what cut it short."""

import json
import re
from itertools import accumulate

from rapidfuzz.distance import Levenshtein

from attacker.audit.report.reveal import render_rewrite
from attacker.audit.report.text import size_of_change
from attacker.core.results import Result
from attacker.oracle.client import Oracle
from attacker.service.queue import OUT_OF_TIME, SLOW_ORACLE, STOPPING, Task
from attacker.text.edits import Edit, Edits

_DELAYS = {OUT_OF_TIME: "time", SLOW_ORACLE: "slow_oracle", STOPPING: "stopping"}
_WORD_OR_GAP = re.compile(r"\s+|\S+")


def card_line(task: Task, oracle: Oracle) -> str:
    """Return a finished task as a line of JSON. `cause` is a key of `CAUSES` in the script."""
    row = task.result.result()
    shown = row.as_read() if row.rewrite is not None else None
    if row.closest:
        shown = row.model_copy(update={"edits": _word_edits(row.original, row.closest.text)})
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


def _word_edits(original: str, rewrite: str) -> Edits:
    """Find edits of whole words, since a result keeps only the text of its closest try."""
    old, new = _WORD_OR_GAP.findall(original), _WORD_OR_GAP.findall(rewrite)
    starts = [0, *accumulate(map(len, old))]
    return tuple(
        Edit(starts[a], starts[b], "".join(old[a:b]), "".join(new[c:d]))
        for kind, a, b, c, d in Levenshtein.opcodes(old, new, score_hint=32).as_list()
        if kind != "equal"
    )
