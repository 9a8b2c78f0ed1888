"""What training against an oracle changes: the decoder's output layer, and the choice of style."""

import torch
from torch import Tensor, nn

from attacker.generators.paraphraser.network import STYLES, Network

RANK = 8
CORRECTION = 0.02
"""Scales the low-rank correction, so that one learning rate suits it and the other parameters."""
AVOID, PREFER = 1.0, 0.5
"""The first logit bias for each standard deviation of a word's weight. Adding words harms more."""
STRAY = 2.5
"""The first penalty, in logits, on a word that the lexicon links to none of the sentence's."""


class Policy(nn.Module):
    def __init__(self, network: Network) -> None:
        super().__init__()
        size, width = network.embeddings.shape
        fixed = torch.Generator().manual_seed(0)
        self.down = nn.Buffer(torch.randn(width, RANK, generator=fixed))
        self.up = nn.Parameter(torch.zeros(RANK, width))
        self.bias = nn.Parameter(torch.zeros(size))
        self.tilt = nn.Parameter(torch.tensor([AVOID, PREFER, STRAY]).log())
        self.styles = nn.Parameter(torch.zeros(len(STYLES)))
        self.to(network.device)

    def offsets(self, ids: Tensor, weights: Tensor, strays: Tensor) -> Tensor:
        """(rows, choices), from each token's weight against a flip, in standard deviations."""
        avoid, prefer, stray = self.tilt.exp()
        against: Tensor = weights * torch.where(weights > 0, avoid, prefer) + strays * stray
        return self.bias[ids] - against

    def correct(self, states: Tensor) -> Tensor:
        """The decoder's states (..., width), as the output layer is to read them."""
        features = torch.tanh(nn.functional.normalize(states, dim=-1) @ self.down)
        return states + CORRECTION * features @ self.up
