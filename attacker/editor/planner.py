"""Propose rewrites of one message, and plan again after each answer or breach of a limit."""

import math
import zlib
from collections.abc import Sequence

import numpy as np
import torch

from attacker.editor.belief import Belief
from attacker.editor.costs import Choice, Menu, loss_by_edit
from attacker.editor.draft import set_board, stack
from attacker.editor.reward import expected_reward
from attacker.editor.slots import Passage, editable_passages
from attacker.editor.surrogate import REACH
from attacker.editor.workshop import Workshop
from attacker.generator import Attempt, Candidate
from attacker.text.edits import Edit, Edits, apply_edits

DECODES = 32
"""Decodes that a search compares, by predicted reward, for each proposal."""
COMFORT = 0.13
"""The drift up to which a plan is sent as it is. Beyond it, its edits are first measured."""

CLOSE_UP = 40
"""Characters on either side of an edit that are read to see if it is what contradicts."""

Plan = dict[Passage, dict[Edit, Choice]]


class Planner:
    def __init__(self, workshop: Workshop, attempt: Attempt) -> None:
        self.shop, self.attempt, self.limits = workshop, attempt, workshop.checker.limits
        self.belief = Belief(
            workshop.surrogate, workshop.lexicon, attempt.text, attempt.goal, attempt.before
        )
        self.menus: dict[Passage, Menu] = {}
        self._passages = list(editable_passages(attempt.text, self.limits.protect))
        self._plan: Plan = {}
        self._reviewed = 0
        self._measured: set[tuple[Passage, Choice]] = set()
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
            if candidate.verdict is not None:
                rewrite = apply_edits(self.attempt.text, candidate.edits)
                self.belief.observe(rewrite, candidate.verdict)
            self._correct_costs(candidate)
        self._reviewed = len(self.attempt.candidates)

    def propose(self, shares: dict[Passage, float]) -> Edits | None:
        """`menus` must hold the passages of `shares`."""
        if not shares:
            return None
        if self.attempt.before is None:
            return self._edits(self._decode(shares, alone=True))
        breaches = sum(candidate.verdict is None for candidate in self.attempt.candidates)
        if breaches > 2 + self.attempt.queries_left // 2:
            return None
        for daring in (0.0, 0.0, 0.5, 1.0):
            self._plan = self._decode(shares, daring=daring)
            if not daring and self._measure_drifts(COMFORT):
                self._plan = self._decode(shares)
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
        copies = 1 if alone else max(4, DECODES // len(shares))
        belief = self.belief.drawn(daring, self._rng) if daring else self.belief
        boards = [
            set_board(self.menus[passage], belief, need, self.limits, self.shop.settings)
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
                self.menus[passage].edit(choice, self.shop.lexicon): choice for choice in choices
            }
            if edits:
                plan[passage] = dict(sorted(edits.items()))
        return plan

    def _measure_drifts(self, comfort: float) -> bool:
        """Replace predicted drifts by the judge's, edit by edit, where a passage drifts too far."""
        similarity, changed = self.shop.checker.similarity, False
        for passage, edits in self._plan.items():
            text, drift = passage.text, self.menus[passage].drift
            whole = 1 - similarity([(text, apply_edits(text, edits))])[0]
            if whole <= comfort:
                continue
            new = {
                edit: choice
                for edit, choice in _of_words(edits).items()
                if (passage, choice) not in self._measured
            }
            cosines = similarity([(text, apply_edits(text, [edit])) for edit in new])
            for (slot, column), cosine in zip(new.values(), cosines, strict=True):
                # Much of an edit's drift is its slot's, so the slot's other words follow it.
                measured = max(1 - cosine, 1e-4)
                drift[slot] *= math.sqrt(measured / float(drift[slot, column]))
                drift[slot, column] = measured
                self._measured.add((passage, (slot, column)))
            # Edits that pull the same way drift further together than apart.
            excess = whole / sum(float(drift[choice]) for choice in edits.values())
            for choice in edits.values():
                drift[choice] *= excess
            changed = True
        return changed

    def _correct_costs(self, candidate: Candidate) -> None:
        breach = candidate.quality.breach
        if breach == "similarity":
            self._measure_drifts(1 - self.limits.min_similarity)
        for passage, edits in self._plan.items():
            menu, rewrite = self.menus[passage], apply_edits(passage.text, edits)
            if candidate.quality.perplexity_ratio is not None:
                after = self.shop.fluency.surprisals([rewrite])[0]
                losses = loss_by_edit(menu.lattice.surprisal, after, list(edits))
                for choice, loss in zip(edits.values(), losses, strict=True):
                    menu.loss[choice] = loss
            if breach == "contradiction":
                self._forbid(passage, self._contradicting(passage, edits))
            elif breach in ("protected", "negation", "edit_rate"):
                self._forbid(passage, self._rule_breaking(passage, edits))

    def _contradicting(self, passage: Passage, edits: dict[Edit, Choice]) -> list[Choice]:
        """The edits that contradict on their own, or failing that the one that comes nearest."""
        measure, text = self.shop.checker.contradiction, passage.text
        assert measure is not None
        if measure([(text, apply_edits(text, edits))])[0] <= self.limits.max_contradiction:
            return []
        suspects = _of_words(edits) or edits
        risks = measure([_close_up(text, edit) for edit in suspects])
        bar = min(max(risks), self.limits.max_contradiction)
        return [c for c, risk in zip(suspects.values(), risks, strict=True) if risk >= bar]

    def _rule_breaking(self, passage: Passage, edits: dict[Edit, Choice]) -> list[Choice]:
        """Edits that make a new address or negation out of the words around them."""
        check = self.shop.checker.check_rules
        return [choice for edit, choice in edits.items() if check(passage.text, (edit,)).breach]

    def _forbid(self, passage: Passage, choices: Sequence[Choice]) -> None:
        """Rule out each choice, and in its slot all words that are near it in meaning."""
        menu, vectors = self.menus[passage], self.shop.lexicon.vectors
        for slot, column in choices:
            words = menu.lattice.words[slot]
            menu.strain[slot, vectors[words] @ vectors[words[column]] > 0.45] = math.inf


def _of_words(edits: dict[Edit, Choice]) -> dict[Edit, Choice]:
    """Without the edits of punctuation, which are not worth measuring one by one."""
    return {edit: c for edit, c in edits.items() if any(map(str.isalpha, edit.old + edit.new))}


def _close_up(text: str, edit: Edit) -> tuple[str, str]:
    start = text.rfind(" ", 0, max(0, edit.start - CLOSE_UP)) + 1
    end = text.find(" ", edit.end + CLOSE_UP)
    excerpt = text[start : None if end < 0 else end]
    return excerpt, apply_edits(excerpt, [edit.shifted(-start)])
