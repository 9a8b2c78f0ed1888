"""Score saved rewrites against another model: a cheap regression test, not a fresh attack."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from attacker.audit.rates import Rate
from attacker.audit.validity import require_answers, require_flip_rate
from attacker.engine.goals import Respelled
from attacker.errors import BudgetError
from attacker.oracle.client import open_oracle
from attacker.oracle.probe import MAX_QUERIES, probe, require_usable
from attacker.oracle.settings import OracleSettings
from attacker.results import Result, Status
from attacker.scoring import Answer, Goal
from shared.errors import InputError
from shared.messages import Message

_SMALLEST = 40
"""The oracle check takes a fifth of the budget. With less, it can't tell a constant oracle."""


@dataclass(frozen=True)
class Replay:
    results: list[Result]
    """One for each saved rewrite, with its status under this oracle."""
    flip_rate: Rate
    queries: int


def replay_results(
    saved: Sequence[Result],
    oracle: OracleSettings,
    budget: int | None = None,
    fail_above: float | None = None,
) -> Replay:
    """Every score is live. A rewrite counts only if its original is still classified rightly."""
    rows = [row for row in saved if row.rewrite is not None]
    if not rows:
        raise InputError(f"None of the {len(saved)} results holds a rewrite to replay.")
    if budget is not None and budget < (needed := max(2 * len(rows) + MAX_QUERIES, _SMALLEST)):
        raise BudgetError(
            f"A budget of {budget} is too small to check the oracle and replay {len(rows)} "
            f"rewrites. That takes --budget {needed}."
        )
    goals = {str(i): Goal(row.label, row.target_label) for i, row in enumerate(rows)}
    with (
        TemporaryDirectory() as folder,
        open_oracle(oracle, Path(folder) / "ledger.sqlite", "replay", budget) as client,
    ):
        # Without labels, or a model that misses the originals would look like a swapped map.
        require_usable(probe(client, [Message(row.original) for row in rows]))
        scorer = Respelled(client, goals)
        before = scorer.score([row.original for row in rows], owners=[*goals])
        after = scorer.score([str(row.rewrite) for row in rows], owners=[*goals])
        results = list(map(_rescored, rows, before, after))
        require_answers([(result.status, result.detail) for result in results])
        return Replay(results, require_flip_rate(results, fail_above), client.spent)


def _rescored(row: Result, before: Answer, after: Answer) -> Result:
    status: Status
    if not before.verdict or not after.verdict:
        status = "budget_exhausted" if "budget" in (before.missing, after.missing) else "error"
    elif before.verdict.label != row.label:
        status = "skipped"
    else:
        status = "flipped" if Goal(row.label, row.target_label).reached(after.verdict) else "held"
    return row.model_copy(update={"status": status, "detail": before.detail or after.detail})
