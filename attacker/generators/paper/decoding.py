"""Decode token sequences from the network, greedily or by sampling."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from attacker.generators.paper.network import Encoding, Seq2Seq
from attacker.generators.paper.vocabulary import END, START


def fingerprint(*parts: object) -> int:
    """Return a 63-bit hash that is the same in every process."""
    return int.from_bytes(hashlib.blake2b(ascii(parts).encode(), digest_size=8).digest()) >> 1


def random_source(*parts: object) -> np.random.Generator:
    """Return random numbers that depend on `parts` alone, so no random state needs saving."""
    return np.random.default_rng(fingerprint(*parts))


@dataclass(frozen=True)
class Draw:
    """How to sample one row. Its result depends on neither the device nor the other rows."""

    random: np.random.Generator
    temperature: float = 1.0


@torch.no_grad()
def decode(
    network: Seq2Seq, encoding: Encoding, draws: Sequence[Draw] | None = None
) -> list[list[int]]:
    """Return each row's tokens, up to and including END. Without `draws`, decoding is greedy."""
    steps, device = network.shape.window, network.device
    if draws is not None:
        uniform = np.stack([draw.random.random(steps) for draw in draws])
        quantiles = torch.tensor(uniform, dtype=torch.float32, device=device)
        temperatures = torch.tensor([[draw.temperature] for draw in draws], device=device)
    columns = [torch.full((len(encoding.states), 1), START, device=device)]
    hidden = encoding.hidden
    for step in range(steps):
        logits, hidden = network.predict(encoding, columns[-1], hidden)
        if draws is None:
            columns.append(logits.argmax(dim=2))
        else:
            columns.append(sample(logits[:, 0] / temperatures, quantiles[:, step, None]))
        # This test makes a GPU wait, so only every eighth step makes it.
        if step % 8 == 7 and (torch.cat(columns, dim=1) == END).any(dim=1).all():
            break
    rows = torch.cat(columns[1:], dim=1).tolist()
    return [row[: row.index(END) + 1] if END in row else row for row in rows]


def sample(logits: Tensor, quantiles: Tensor) -> Tensor:
    """Return the tokens (batch, 1) at `quantiles` (batch, 1) of softmax(`logits`)."""
    cumulative = logits.softmax(dim=1).cumsum(dim=1)
    tokens = torch.searchsorted(cumulative, quantiles * cumulative[:, -1:], right=True)
    return tokens.clamp(max=logits.shape[1] - 1)
