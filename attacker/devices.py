"""Choosing where the models run."""

from typing import Literal, get_args

from shared.errors import InputError

Device = Literal["auto", "cpu", "cuda", "mps"]


def resolve_device(name: str) -> str:
    """A torch device that this machine has. `auto` prefers CUDA, then MPS."""
    if name not in get_args(Device):
        raise InputError(f"There is no device {name!r}. Use one of {', '.join(get_args(Device))}.")
    if name == "cpu":
        return name

    import torch

    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if name == "auto":
        return next((device for device in present if present[device]), "cpu")
    if not present[name]:
        raise InputError(
            f"The device {name} is not available to torch {torch.__version__} on this machine. "
            "Use --device cpu, or install a build of torch for your GPU."
        )
    return name
