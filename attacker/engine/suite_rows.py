"""The result rows of the attacks that need no training."""

from attacker.attacks import CheapAttack
from attacker.core.results import Result
from attacker.engine.search import Search
from attacker.text.edits import merge_edits


class AttackResult(Result):
    queries_to_flip: int | None = None
    """Up to the first flip, the first scoring included. `queries` also counts the shrinking."""
    tactic: str | None = None
    """Which of the attack's ways made the first flip."""


def attack_rows(attack: CheapAttack, search: Search) -> list[AttackResult]:
    rows = []
    for attempt, row in zip(search.attempts, search.results(), strict=True):
        flips = (c for c in attempt.candidates if c.verdict and attempt.goal.reached(c.verdict))
        first = next(flips, None)
        obstacle = attack.obstacle(attempt.text, attempt.goal) if row.untried else None
        fields = {
            "attack": attack.name,
            "edits": merge_edits(row.edits),
            "detail": obstacle or row.detail,
            "queries_to_flip": search.queries_to_flip.get(attempt),
            "tactic": first.tactic if first else None,
        }
        rows.append(AttackResult(**(dict(row) | fields)))
    return rows
