"""Propose rewrites of one message, and plan again after each answer or breach of a limit."""

import zlib

import numpy as np
import torch

from attacker.core.generator import Attempt
from attacker.generators.editor.belief import Belief
from attacker.generators.editor.corrections import Corrector, Made
from attacker.generators.editor.draft import set_board, stack
from attacker.generators.editor.reward import expected_reward
from attacker.generators.editor.slots import Passage, editable_passages
from attacker.generators.editor.workshop import Workshop
from attacker.surrogate import REACH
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
        self.belief.match_scale()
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
            return self._edits(self._decode(shares, {}, copies=1))
        breaches = sum(candidate.verdict is None for candidate in self.attempt.candidates)
        if breaches > 2 + self.attempt.queries_left // 2:
            return None
        open_shares = {
            passage: need for passage, need in shares.items() if passage not in self._kept
        }
        copies = max(4, DECODES // len(shares))
        for daring in (0.0, 0.0, 0.5, 1.0):
            plan = self._decode(open_shares, self._kept, copies, daring)
            drifting = {
                passage: need
                for passage, need in open_shares.items()
                if not daring
                and passage in plan
                and self.correctors[passage].measure_drifts(plan[passage], COMFORT)
            }
            steady = {passage: made for passage, made in plan.items() if passage not in drifting}
            self._plan = self._decode(drifting, steady, copies)
            edits = self._edits(self._plan)
            if edits and edits not in self._tried:
                self._tried.add(edits)
                return edits if self._is_worth_a_query(edits) else None
        return None

    def _is_worth_a_query(self, edits: Edits) -> bool:
        """The more queries there are to spare, the longer the odds that are accepted. The first
        plan is always sent, or the hardest messages would drop out of the flip rate."""
        if all(candidate.verdict is None for candidate in self.attempt.candidates):
            return True
        margin, deviation = self.belief.predict(apply_edits(self.attempt.text, edits))
        return margin < deviation * self.attempt.queries_left / 5

    def _edits(self, plan: Plan) -> Edits:
        return tuple(sorted(e.shifted(passage.offset) for passage in plan for e in plan[passage]))

    def _decode(
        self, shares: dict[Passage, float], beside: Plan, copies: int, daring: float = 0
    ) -> Plan:
        """Add `shares`' passages to the plan `beside`, each with the best of `copies` decodes."""
        belief = self.belief.drawn(daring, self._rng) if daring else self.belief
        plan, lexicon = dict(beside), self.shop.lexicon
        # A good word in every passage would give the rewrite away, so long ones are used once.
        written = {word for made in plan.values() for word in _long_words(made)}
        for passage, need in shares.items():
            menu, spent = self.correctors[passage].menu, [lexicon.index.get(w, -1) for w in written]
            board = set_board(menu, belief, need, self.limits, self.shop.settings, spent)
            tilt = torch.from_numpy(self._rng.lognormal(0, 1.0, (copies, 3))).float()
            tilt[0] = 1
            with torch.no_grad():
                draft = self.shop.policy.decode(stack([board], copies), tilt=tilt).draft
            choices = draft.choices(int(expected_reward(draft).total.argmax()))
            if choices:
                plan[passage] = dict(sorted((menu.edit(c, lexicon), c) for c in choices))
                written.update(_long_words(plan[passage]))
        return plan


def _long_words(made: Made) -> list[str]:
    return [word for edit in made if len(word := edit.new.strip().lower()) > 3]
