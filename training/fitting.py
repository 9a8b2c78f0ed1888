"""The loop that fits an adapter, for both the network and the judge."""

import random
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean
from typing import TypeVar

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from attacker.models.adapter import Adapter

T = TypeVar("T")
WARM_UP, REPORT_EVERY, SORTED_BATCHES = 30, 100, 25


def load(path: Path, device: str) -> Adapter:
    stored = load_file(path, device).items()
    return {
        name: each.float().requires_grad_() for name, each in stored if each.is_floating_point()
    }


def save(weights: Adapter, path: Path) -> None:
    save_file({name: each.detach().half().contiguous() for name, each in weights.items()}, path)


def batches(draw: Callable[[], T], length: Callable[[T], int], size: int) -> Iterator[list[T]]:
    """Yield endless batches, each of examples that have about the same length."""
    rng = random.Random(0)
    while True:
        pool = sorted((draw() for _ in range(size * SORTED_BATCHES)), key=length)
        for start in rng.sample(range(0, len(pool), size), SORTED_BATCHES):
            yield pool[start : start + size]


def fit(weights: Adapter, loss: Callable[[], Tensor], steps: int, rate: float, out: Path) -> None:
    """Run Adam with a rate that warms up, holds, and then falls to nothing. It saves as it goes."""
    optimizer = torch.optim.AdamW(weights.values(), rate, betas=(0.9, 0.98), fused=True)
    losses = []
    for step in range(1, steps + 1):
        optimizer.param_groups[0]["lr"] = rate * min(step / WARM_UP, 1, 1.5 * (1.01 - step / steps))
        optimizer.zero_grad()
        (value := loss()).backward()
        losses.append(value.item())
        torch.nn.utils.clip_grad_norm_(weights.values(), 1)
        optimizer.step()
        if step % REPORT_EVERY == 0 or step == steps:
            print(f"step {step}: loss {fmean(losses[-REPORT_EVERY:]):.3f}", flush=True)
            save(weights, out)
