"""Decode many sentences at once, each with its own tilt, temperature and random numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from transformers import DynamicCache, EncoderDecoderCache

from attacker.generators.paraphraser.network import Network, Prompt
from attacker.generators.paraphraser.policy import Policy

ROWS = 64
"""Decoded together. A CPU gains nothing from more."""
GROWTH, SLACK = 1.8, 8
"""A rewrite that passes this many times its prompt's tokens, and this many more, has run away."""
COLDEST = 0.01


@dataclass(frozen=True)
class Request:
    prompt: Prompt
    weights: Tensor
    """(tokens,): each token's weight against a flip, in standard deviations."""
    strays: Tensor
    """(tokens,): true for one that the prompt doesn't call for."""
    boldness: float
    """Scales `weights`."""
    temperature: float
    seed: int


@dataclass(frozen=True)
class Decoded:
    text: str | None
    """None if it never ended."""
    tokens: Tensor
    """(time,), with the end."""
    states: Tensor
    """(time, width): from which each token was chosen."""
    source: Tensor
    """The prompt's tokens."""


@torch.no_grad()
def decode(network: Network, policy: Policy, requests: Sequence[Request]) -> list[Decoded]:
    order = sorted(range(len(requests)), key=lambda i: len(requests[i].prompt.text))
    found: dict[int, Decoded] = {}
    for start in range(0, len(order), ROWS):
        chosen = order[start : start + ROWS]
        found.update(
            zip(chosen, _batch(network, policy, [requests[i] for i in chosen]), strict=True)
        )
    return [found[i] for i in range(len(requests))]


def offsets(policy: Policy, requests: Sequence[Request], ids: Tensor) -> Tensor:
    weights = torch.stack([each.boldness * each.weights[ids] for each in requests])
    return policy.offsets(ids, weights, torch.stack([each.strays[ids] for each in requests]))


def _batch(network: Network, policy: Policy, requests: Sequence[Request]) -> list[Decoded]:
    device, rows = network.device, len(requests)
    distinct = {p: i for i, p in enumerate(dict.fromkeys(each.prompt for each in requests))}
    encoded = network.encode([*distinct])
    encoded = encoded[torch.tensor([distinct[each.prompt] for each in requests], device=device)]
    sources, longest = encoded.tokens, (GROWTH * encoded.real.sum(1) + SLACK).long()
    ids, barred = network.choices(sources)
    head, shifts = network.embeddings[ids].T, offsets(policy, requests, ids)
    heat = torch.tensor([[max(each.temperature, COLDEST)] for each in requests], device=device)
    steps = int(longest.max())
    draws = np.array([np.random.default_rng(each.seed).random(steps) for each in requests])
    uniform = torch.from_numpy(draws).float().to(device)

    tokens = torch.zeros((rows, steps), dtype=torch.long, device=device)
    states = torch.zeros((rows, steps, head.shape[0]), device=device)
    lengths = torch.zeros_like(longest)
    active, cache = (
        torch.arange(rows, device=device),
        EncoderDecoderCache(DynamicCache(), DynamicCache()),
    )
    last = torch.tensor(network.opening, device=device).expand(rows, -1)
    going = torch.ones(rows, dtype=torch.bool, device=device)
    for step in range(steps):
        state = network.decode(encoded, last, cache)[:, -1]
        logits = policy.correct(state) @ head + barred[active]
        shares = ((logits + shifts[active]) / heat[active]).softmax(1).cumsum(1)
        column = torch.searchsorted(shares, uniform[active, step, None] * shares[:, -1:])
        last = ids[column]
        tokens[active, step], states[active, step] = last[:, 0], state
        lengths[active] += going
        going &= (last[:, 0] != network.end) & (step + 1 < longest[active])
        if not going.any():
            break
        if going.float().mean() < 0.85:  # Dropping rows copies the cache, so a few may idle.
            kept = going.nonzero()[:, 0]
            cache.batch_select_indices(kept)
            active, encoded, last, going = active[kept], encoded[kept], last[kept], going[kept]

    decoded = []
    for row, length in enumerate(lengths.tolist()):
        written = tokens[row, :length]
        text = network.tokenizer.decode(written[:-1], clean_up_tokenization_spaces=False).strip()
        ended = written[-1] == network.end and text and "\ufffd" not in text
        parts = written, states[row, :length], sources[row]
        decoded.append(Decoded(text if ended else None, *parts))
    return decoded
