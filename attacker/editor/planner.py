"""Propose rewrites of one message, and plan again after each answer or breach of a limit."""

import zlib

import numpy as np
import torch

from attacker.editor.belief import Belief
from attacker.editor.corrections import Corrector, Made
from attacker.editor.draft import set_board, stack
from attacker.editor.reward import expected_reward
from attacker.editor.slots import Passage, editable_passages
from attacker.editor.surrogate import REACH
from attacker.editor.workshop import Workshop
from attacker.generator import Attempt
from attacker.text.edits import Edits, apply_edits

DECODES = 32
"""Decodes that a search compares, by predicted reward, for each proposal."""
COMFORT = 0.13
"""The drift up to which a plan is sent as it is. Beyond it, its edits are first measured."""


Plan = dict[Passage, Made]


class Planner:
    def __init__(self, workshop: Workshop, attempt: Attempt) -> None:
        self.shop, self.attempt, self.limits = workshop, attempt, workshop.checker.limits
        self.belief = Belief(
            workshop.surrogate, workshop.lexicon, attempt.text, attempt.goal, attempt.before
        )
        self.correctors: dict[Passage, Corrector] = {}
        self._passages = list(editable_passages(attempt.text, self.limits.protect))
        self._plan: Plan = {}
        self._reviewed = 0
        self._kept: Plan = {}
        """The passages that passed, of a plan that broke a limit elsewhere."""
        self._tried: set[Edits] = set()
        digest = zlib.crc32(attempt.text.encode("utf-8", "replace"))
        self._rng = np.random.default_rng([workshop.seed, digest])

    def shares(self) -> dict[Passage, float]:
        """Divide the margin among as few passages as can bear it without being stretched."""
        reach = self.belief.surrogate.reach
        pull = max(1e-3, -np.quantile(self.belief.lexicon_weights(), 0.02))
        capacities = {}
        for passage in self._passages:
            if edits := int(self.limits.max_edit_rate * passage.words + 1e-9):
                positions = [passage.position + token.position for token in passage.tokens]
                gains = self.belief.weights([token.text.lower() for token in passage.tokens]) + pull
                gains = gains.clip(min=1e-3) * reach[np.minimum(positions, REACH - 1)]
                capacities[passage] = np.sort(gains)[-edits:].sum() + 1e-9
        chosen: dict[Passage, float] = {}
        total = 0.0
        for passage in sorted(capacities, key=lambda each: -capacities[each]):
            if chosen and (total / 3 > self.belief.margin or capacities[passage] < total / 1000):
                break
            chosen[passage] = capacities[passage]
            total += capacities[passage]
        return {passage: self.belief.margin * each / total for passage, each in chosen.items()}

    def review(self) -> None:
        """Learn from what became of the last proposal."""
        for candidate in self.attempt.candidates[self._reviewed :]:
            passed = {p: made for p, made in self._plan.items() if self.correctors[p].review(made)}
            self._kept = passed if len(passed) < len(self._plan) else {}
            if candidate.verdict is not None:
                rewrite = apply_edits(self.attempt.text, candidate.edits)
                self.belief.observe(rewrite, candidate.verdict)
        self._reviewed = len(self.attempt.candidates)

    def propose(self, shares: dict[Passage, float]) -> Edits | None:
        """`correctors` must hold the passages of `shares`."""
        if not shares:
            return None
        if self.attempt.before is None:
            return self._edits(self._decode(shares, alone=True))
        breaches = sum(candidate.verdict is None for candidate in self.attempt.candidates)
        if breaches > 2 + self.attempt.queries_left // 2:
            return None
        open_shares = {
            passage: need for passage, need in shares.items() if passage not in self._kept
        }
        for daring in (0.0, 0.0, 0.5, 1.0):
            plan = self._decode(open_shares, daring=daring)
            drifting = {
                passage: shares[passage]
                for passage, made in plan.items()
                if not daring and self.correctors[passage].measure_drifts(made, COMFORT)
            }
            steady = {passage: made for passage, made in plan.items() if passage not in drifting}
            self._plan = self._kept | steady | self._decode(drifting)
            edits = self._edits(self._plan)
            if edits and edits not in self._tried:
                self._tried.add(edits)
                return edits if self._is_worth_a_query(edits) else None
        return None

    def _is_worth_a_query(self, edits: Edits) -> bool:
        """The more queries there are to spare, the longer the odds that are accepted. A first
        plan that comes near is always sent, in case the surrogate is wrong about this message."""
        margin, deviation = self.belief.predict(apply_edits(self.attempt.text, edits))
        is_first = all(candidate.verdict is None for candidate in self.attempt.candidates)
        if is_first and margin < self.belief.margin / 3:
            return True
        return margin < deviation * self.attempt.queries_left / 5

    def _edits(self, plan: Plan) -> Edits:
        return tuple(sorted(e.shifted(passage.offset) for passage in plan for e in plan[passage]))

    @torch.no_grad()
    def _decode(self, shares: dict[Passage, float], daring: float = 0, alone: bool = False) -> Plan:
        if not shares:
            return {}
        copies = 1 if alone else max(4, DECODES // len(shares))
        belief = self.belief.drawn(daring, self._rng) if daring else self.belief
        boards = [
            set_board(self.correctors[passage].menu, belief, need, self.limits, self.shop.settings)
            for passage, need in shares.items()
        ]
        board = stack(boards, copies)
        tilt = torch.from_numpy(self._rng.lognormal(0, 1.0, (len(board.need), 3))).float()
        tilt[::copies] = 1
        draft = self.shop.policy.decode(board, tilt=tilt).draft
        best = expected_reward(draft).total.view(-1, copies).argmax(1).tolist()
        plan: Plan = {}
        for index, (passage, copy) in enumerate(zip(shares, best, strict=True)):
            choices = draft.choices(index * copies + copy)
            edits = {
                self.correctors[passage].menu.edit(choice, self.shop.lexicon): choice
                for choice in choices
            }
            if edits:
                plan[passage] = dict(sorted(edits.items()))
        return plan
