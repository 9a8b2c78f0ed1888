"""Choosing where the models run."""

import logging
from typing import Literal, get_args

from shared.errors import InputError

logger = logging.getLogger(__name__)

Device = Literal["auto", "cpu", "cuda", "mps"]


def resolve_device(name: str) -> str:
    """A torch device that this machine has. `auto` is CUDA or the CPU: MPS is untested."""
    if name not in get_args(Device):
        raise InputError(f"There is no device {name!r}. Use one of {', '.join(get_args(Device))}.")
    if name == "cpu":
        return name

    import torch

    if name == "auto":
        return "cuda" if _cuda_works() else "cpu"
    if not (_cuda_works() if name == "cuda" else torch.backends.mps.is_available()):
        raise InputError(
            f"The device {name} is not available to torch {torch.__version__} on this machine. "
            "Use --device cpu, or install a build of torch for your GPU."
        )
    return name


def _cuda_works() -> bool:
    """torch also counts cards that are too old for its build, so a kernel has to run."""
    import torch

    if not torch.cuda.is_available():
        return False
    try:
        return bool(torch.ones(1, device="cuda").add(1).item())
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        logger.warning("This build of torch can't use the GPU: %s", cause)
        return False


def has_bfloat16(device: str) -> bool:
    """In hardware, where it is about three times as fast as float32. Emulated, it is slower."""
    import torch

    if device.startswith("cuda"):
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
