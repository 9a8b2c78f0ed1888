"""Policy-gradient steps: sample rewrites, score them, and move towards the better ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from attacker.core.generator import Metrics
from attacker.core.scoring import Goal, Verdict
from attacker.generators.editor.belief import Belief
from attacker.generators.editor.costs import Menu
from attacker.generators.editor.draft import Board, set_board, stack
from attacker.generators.editor.policy import Decoding
from attacker.generators.editor.reward import Reward, expected_reward, policy_loss, reward
from attacker.generators.editor.workshop import Workshop
from attacker.text.edits import apply_edits

Ask = Callable[[dict[str, str]], dict[str, Verdict]]
"""From texts, each with its source, to the verdicts on those that got one."""


@dataclass(frozen=True)
class Exercise:
    """A training passage. Without `before`, the policy has to guess the margin as well."""

    menu: Menu
    goal: Goal
    before: Verdict | None


class Practice:
    def __init__(self, workshop: Workshop) -> None:
        self.shop = workshop
        self.optimizer = torch.optim.Adam(
            workshop.policy.parameters(), lr=workshop.settings.learning_rate
        )
        # Fluency is predicted here, not measured: its model would take most of training's time.
        self._checker = replace(workshop.checker, perplexity_ratio=None, contradiction=None)

    def board(self, exercise: Exercise) -> Board:
        shop, passage = self.shop, exercise.menu.lattice.passage
        belief = Belief(shop.surrogate, shop.lexicon, passage.text, exercise.goal, exercise.before)
        return set_board(exercise.menu, belief, belief.margin, shop.checker.limits, shop.settings)

    def rehearse(self, boards: Sequence[Board], sampler: torch.Generator) -> None:
        """A step against the surrogate. It costs no queries."""
        decoding = self._sample(boards, sampler)
        rewards = expected_reward(decoding.draft)
        self._update(decoding, rewards, torch.ones_like(rewards.flip, dtype=torch.bool))

    def perform(self, exercises: Sequence[Exercise], ask: Ask, sampler: torch.Generator) -> Metrics:
        """A step against the oracle. A rewrite that breaks a limit earns nothing and isn't sent."""
        decoding = self._sample([self.board(exercise) for exercise in exercises], sampler)
        draft, size = decoding.draft, self.shop.settings.group_size
        rows = [exercise for exercise in exercises for _ in range(size)]
        sources = [row.menu.lattice.passage.text for row in rows]
        edits = [
            tuple(sorted(row.menu.edit(choice, self.shop.lexicon) for choice in draft.choices(i)))
            for i, row in enumerate(rows)
        ]
        texts = list(map(apply_edits, sources, edits))
        qualities = self._checker.check(list(zip(sources, edits, strict=True)))
        sent = [quality.breach is None for quality in qualities]
        verdicts = ask({texts[i]: sources[i] for i in range(len(rows)) if sent[i]})

        flips, needs = torch.zeros(len(rows)), draft.need.clone()
        for i, (row, text) in enumerate(zip(rows, texts, strict=True)):
            if sent[i] and (verdict := verdicts.get(text)):
                flips[i] = row.goal.reached(verdict)
                needs[i] = row.goal.margin(verdict) if verdict.exact else needs[i]
        similarities = torch.tensor([quality.similarity or 0.0 for quality in qualities])
        rewards = reward(draft, flips, needs, 1 - similarities)
        rewards = rewards._replace(meaning=rewards.meaning * torch.tensor(sent))
        scored = torch.tensor(
            [not ok or text in verdicts for ok, text in zip(sent, texts, strict=True)]
        )
        self._update(decoding, rewards, scored)
        if not scored.any():
            return {}

        totals = rewards.total.view(-1, size)
        means = {
            "reward": rewards.total,
            **{f"reward_{name}": term for name, term in rewards._asdict().items()},
            "flip_rate": flips,
            "similarity": similarities,
            "kl": decoding.kl,
            "entropy": decoding.entropy,
            "edits": draft.edits.float(),
            "tied_groups": (totals.amax(1) - totals.amin(1) < 1e-6).float().repeat_interleave(size),
        }
        metrics: Metrics = {name: each[scored].mean().item() for name, each in means.items()}
        return metrics | {"samples": texts[: 3 * size : size]}

    def _sample(self, boards: Sequence[Board], sampler: torch.Generator) -> Decoding:
        return self.shop.policy.decode(stack(boards, self.shop.settings.group_size), sampler)

    def _update(self, decoding: Decoding, rewards: Reward, scored: Tensor) -> None:
        if not decoding.log_prob.requires_grad:  # no passage of the batch could be edited
            return
        settings = self.shop.settings
        groups = (
            each.view(-1, settings.group_size)
            for each in (decoding.log_prob, rewards.total, scored)
        )
        loss = policy_loss(*groups) + settings.kl_weight * decoding.kl.mean()
        self.optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.shop.policy.parameters(), 1.0)
        self.optimizer.step()
