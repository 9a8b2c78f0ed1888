"""The generator's network: it reads a passage's possible edits and emits a sequence of them."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.distributions import Categorical, kl_divergence

from attacker.generators.editor.draft import Board, Draft

HIDDEN = 32
STARTING_PRICES = (0.03, 8.0, 0.2)
"""What a nat of loss, a unit of drift and a unit of strain cost, in gains of a good edit."""
SHARPNESS = 12.0


@dataclass(frozen=True)
class Decoding:
    """Each tensor is (batch,), summed over the steps, and zero for a greedy decode."""

    draft: Draft
    log_prob: Tensor
    kl: Tensor
    """From the starting policy."""
    entropy: Tensor


class Policy(nn.Module):
    """An encoder over the shortlist and a recurrent decoder that points into it, or stops.

    The starting policy takes the edit with the best gain net of its costs, and stops when no margin
    is left. The network learns corrections to that, all zero at first: to the prices, to the
    score of each edit, and to the moment of stopping.
    """

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.Sequential(nn.Linear(8, HIDDEN), nn.Tanh())
        self.decoder = nn.GRUCell(HIDDEN + 6, HIDDEN)
        self.corrections = nn.Linear(HIDDEN + 6, HIDDEN + 4)
        nn.init.zeros_(self.corrections.weight)
        nn.init.zeros_(self.corrections.bias)

    def decode(
        self, board: Board, sampler: torch.Generator | None = None, tilt: Tensor | None = None
    ) -> Decoding:
        """Greedy without a `sampler`. `tilt` (batch, 3) multiplies the prices, for variety."""
        draft, rows = Draft(board), torch.arange(len(board.need))
        unit = board.unit[:, None]
        prices = torch.tensor(STARTING_PRICES) * (
            torch.ones(len(rows), 3) if tilt is None else tilt
        )
        fixed = [draft.gains() / unit, board.loss / 10, 20 * board.drift, board.strain]
        fixed += [board.weight / unit, *nn.functional.one_hot(board.kind, 3).unbind(-1)]
        edits = self.encoder(torch.stack(fixed, -1).clamp(-4, 4))  # (batch, shortlist, HIDDEN)
        state = (edits * board.valid[..., None]).sum(1) / board.valid.sum(1, True).clamp(min=1)
        last = torch.zeros_like(state)
        log_prob, kl, entropy = (torch.zeros(len(rows)) for _ in range(3))
        active = draft.open.any(1)

        while active.any():
            need, outlook = draft.need / board.unit, _outlook(draft)
            state = self.decoder(torch.cat([last, outlook], 1), state)
            query, repricing, delay = self.corrections(torch.cat([state, outlook], 1)).split(
                [HIDDEN, 3, 1], dim=1
            )
            # Gain beyond what is needed is worth nothing, so the last edit is a gentle one.
            gains = torch.minimum(draft.gains() / unit, need.clamp(min=0)[:, None] + 0.5)
            costs = torch.stack([draft.losses(), board.drift, board.strain], -1)
            closed = ~draft.open
            scores = gains - (costs @ (prices * repricing.exp())[..., None])[..., 0]
            scores = scores + 0.2 * (edits @ query[..., None])[..., 0]
            stopping = _stopping(need + 2 * delay[:, 0])
            if sampler is None:
                action = (1 + scores.masked_fill(closed, -math.inf).argmax(1)) * (stopping <= 0)
            else:
                policy = _distribution(scores, stopping, closed)
                first_scores = gains - (costs @ prices[..., None])[..., 0]
                first = _distribution(first_scores, _stopping(need), closed)
                action = torch.multinomial(policy.probs, 1, generator=sampler)[:, 0]
                log_prob = log_prob + active * policy.log_prob(action)
                kl = kl + active * kl_divergence(policy, first).nan_to_num(posinf=0.0)
                entropy = entropy + active * policy.entropy()
            pick = (action - 1).clamp(min=0)
            active = active & (action > 0)
            draft.apply(pick, active)
            last, active = edits[rows, pick], active & draft.open.any(1)
        return Decoding(draft, log_prob, kl, entropy)


def _outlook(draft: Draft) -> Tensor:
    """(batch, 6): the margin and the allowances that are left."""
    board = draft.board
    need, edits_left = draft.need / board.unit, board.max_edits - draft.edits
    columns = [
        need / 5,
        edits_left / 5,
        need / edits_left.clamp(min=1),
        (board.max_loss - draft.loss) / 20,
        (board.max_drift - draft.drift) * 5,
        1 - board.known,
    ]
    return torch.stack(columns, 1).clamp(-3, 3)


def _stopping(need: Tensor) -> Tensor:
    """The log-odds of stopping, which rise as `need` falls below zero."""
    return (-8 * (need + 0.1)).clamp(-15, 15)


def _distribution(scores: Tensor, stopping: Tensor, closed: Tensor) -> Categorical:
    """Action 0 stops. The rest are the shortlist's edits."""
    stop = stopping[:, None]
    edits = (SHARPNESS * scores).masked_fill(closed, -1e4).log_softmax(1)
    logits = [nn.functional.logsigmoid(stop), nn.functional.logsigmoid(-stop) + edits]
    return Categorical(logits=torch.cat(logits, 1).clamp(min=-60), validate_args=False)
