"""Low-rank adapters for the linear layers of a frozen model (Hu and others, 2021)."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

Adapter = dict[str, Tensor]
"""The matrices `LAYER.down` (rank, inputs) and `LAYER.up` (outputs, rank) of each adapted layer."""


def blank_adapter(model: nn.Module, rank: int, seed: int = 0) -> Adapter:
    """Return a trainable adapter that changes nothing yet."""
    rng, adapter = torch.Generator().manual_seed(seed), {}
    for name, layer in model.named_modules():
        if isinstance(layer, nn.Linear):
            down = torch.randn(rank, layer.in_features, generator=rng) / layer.in_features**0.5
            up = torch.zeros(layer.out_features, rank)
            for half, matrix in (("down", down), ("up", up)):
                adapter[f"{name}.{half}"] = matrix.to(layer.weight.device).requires_grad_()
    return adapter


def _layers(model: nn.Module, adapter: Adapter) -> Iterator[tuple[Any, Tensor, Tensor]]:
    for key in adapter:
        if key.endswith(".up"):
            name = key.removesuffix(".up")
            yield model.get_submodule(name), adapter[f"{name}.down"], adapter[key]


@torch.no_grad()
def merge(model: nn.Module, adapter: Adapter) -> None:
    """Add the adapter to the model's weights for good, so that it costs no time."""
    for layer, down, up in _layers(model, adapter):
        layer.weight.addmm_(up.to(layer.weight), down.to(layer.weight))


@contextmanager
def applied(model: nn.Module, adapter: Adapter) -> Iterator[None]:
    """Run the model with the adapter beside it, so that gradients reach the adapter."""

    def add(down: Tensor, up: Tensor, _: nn.Module, inputs: tuple[Tensor], out: Tensor) -> Tensor:
        return out + linear(linear(inputs[0], down), up)

    with ExitStack() as hooks:
        for layer, down, up in _layers(model, adapter):
            hooks.enter_context(layer.register_forward_hook(partial(add, down, up)))
        yield
