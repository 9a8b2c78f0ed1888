"""What a rewrite is worth, and the policy gradient that follows from it."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.special import ndtr

from attacker.generators.editor.draft import Draft

HEADROOM = 0.07
"""The similarity that a rewrite should keep above the limit, since judges disagree."""


class Reward(NamedTuple):
    """Each term is (batch,) and between 0 and 1. A flip counts only as far as the rest hold."""

    flip: Tensor
    meaning: Tensor
    fluency: Tensor
    ease: Tensor

    @property
    def total(self) -> Tensor:
        return self.flip * self.meaning * self.fluency * self.ease


def reward(draft: Draft, flip: Tensor, need: Tensor, drift: Tensor) -> Reward:
    """`flip`, the margin still needed and the drift are measured, or else the draft's predictions.

    A little of the flip term is paid for progress, so that hard passages still teach something.
    """
    board = draft.board
    progress = torch.sigmoid(-need / (2 * board.unit))
    return Reward(
        flip=0.9 * flip + 0.1 * progress,
        meaning=ndtr((board.max_drift - HEADROOM - drift) / (0.02 + 0.25 * drift)),
        fluency=ndtr((board.max_loss - draft.loss) / (1 + 2.2 * draft.edits.sqrt()) - 0.3),
        ease=torch.exp(-0.08 * draft.strain),
    )


def expected_reward(draft: Draft) -> Reward:
    """By the surrogate and the cost model alone."""
    board = draft.board
    error = board.unit * (0.12 * draft.edits.sqrt() + 0.01 + 1.2 * (1 - board.known))
    return reward(draft, ndtr(-draft.need / error), draft.need, draft.drift)


def advantages(rewards: Tensor) -> Tensor:
    """Each reward (passages, samples) less the mean of its passage's other samples."""
    others = (rewards.sum(1, keepdim=True) - rewards) / (rewards.shape[1] - 1)
    return rewards - others


def policy_loss(log_probs: Tensor, rewards: Tensor, scored: Tensor) -> Tensor:
    """REINFORCE over (passages, samples). A passage with a sample that is not `scored` is left out:
    a failed query is no reward of zero."""
    complete = scored.all(1, keepdim=True)
    return -(complete * advantages(rewards) * log_probs).mean()
