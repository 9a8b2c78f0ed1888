"""Run several attacks in turn on a message, under one cap on its queries."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from attacker.core.attack import (
    PROPOSALS_PER_QUERY,
    Attack,
    Attempt,
    Candidate,
    Proposal,
    Proposals,
)
from attacker.core.limits import Quality
from attacker.text.edits import Edits


class Stage(NamedTuple):
    attack: Attack
    share: float = 1
    """Its part of the queries that are left when its turn comes, beside the later stages' parts."""


@dataclass
class _Turn:
    """One stage's turn at one message."""

    stage: int
    attempt: Attempt
    """The stage's view. It has its own state and queries, and shares the list of candidates."""
    kept: int
    """The queries that are kept for later stages."""
    most_proposals: int

    def is_over(self) -> bool:
        used_up = self.kept > 0 and self.attempt.queries_left <= 0
        return used_up or self.attempt.proposals >= self.most_proposals


class InTurn(Attack):
    """Goes on to the next stage when one gives up or has used its queries, and ends at a flip.

    A flip's row names the stage's attack. Any other row has the name of the first.
    """

    def __init__(self, stages: Sequence[Stage]) -> None:
        self.stages, self.name = stages, stages[0].attack.name

    def propose(self, attempts: Sequence[Attempt]) -> Proposals:
        proposals: dict[Attempt, Proposal | None] = {}
        turns = {attempt: attempt.state or self._turn(attempt, 0) for attempt in attempts}
        for stage, (attack, _) in enumerate(self.stages):
            active: dict[Attempt, Attempt] = {}
            for attempt, turn in turns.items():
                if turn and turn.stage == stage:
                    turn.attempt.queries_left = attempt.queries_left - turn.kept
                    turn.attempt.spare_bytes = attempt.spare_bytes
                    if turn.is_over():
                        turns[attempt] = self._turn(attempt, stage + 1)
                    else:
                        active[turn.attempt] = attempt
            for view, proposal in (attack.propose([*active]) if active else {}).items():
                view.proposals += 1
                if proposal is None:
                    turns[active[view]] = self._turn(active[view], stage + 1)
                else:
                    proposals[active[view]] = replace(proposal, maker=attack)
        return proposals | {attempt: None for attempt, turn in turns.items() if turn is None}

    def _turn(self, attempt: Attempt, first: int) -> _Turn | None:
        """Begin the turn of the next stage that applies to the message, if there is one."""
        shares = {
            stage: share
            for stage, (attack, share) in enumerate(self.stages)
            if stage >= first and not attack.obstacle(attempt.text, attempt.goal)
        }
        if not shares:
            return None
        stage, left = min(shares), attempt.queries_left
        queries = math.ceil(left * shares[stage] / sum(shares.values()))
        if len(shares) > 1 and left > 1:
            queries = min(queries, left - 1)
        view = replace(attempt, state=None, proposals=0)
        attempt.state = turn = _Turn(
            stage, view, left - queries, PROPOSALS_PER_QUERY * max(1, queries)
        )
        return turn

    def check(self, rewrites: Sequence[tuple[str, Edits]]) -> list[Quality]:
        """Check as the first stage does. The runner has each proposal checked by its `maker`."""
        return self.stages[0].attack.check(rewrites)

    def observe(self, attempt: Attempt, candidate: Candidate) -> None:
        if turn := attempt.state:
            self.stages[turn.stage].attack.observe(turn.attempt, candidate)
