"""Convert the surrogate's arrays to tensors, which a checkpoint can load without pickle."""

import numpy as np
import torch

from attacker.core.generator import State


def with_tensors(state: State) -> State:
    """Return `state` with a tensor in place of each array, in nested states too."""

    def convert(value: object) -> object:
        if isinstance(value, dict):
            return with_tensors(value)
        return torch.from_numpy(value) if isinstance(value, np.ndarray) else value

    return {name: convert(value) for name, value in state.items()}
