"""Checkpoints hold tensors, while the surrogate works with arrays."""

import numpy as np
import torch

from attacker.core.generator import State


def with_tensors(state: State) -> State:
    """`state` with a tensor in place of each array, in nested states too."""

    def convert(value: object) -> object:
        if isinstance(value, dict):
            return with_tensors(value)
        return torch.from_numpy(value) if isinstance(value, np.ndarray) else value

    return {name: convert(value) for name, value in state.items()}
