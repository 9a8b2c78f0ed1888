"""Choose where the models run."""

import logging
import os
from importlib.util import find_spec
from typing import Literal, get_args

from shared.errors import InputError

logger = logging.getLogger(__name__)

Device = Literal["auto", "cpu", "cuda", "mps"]


def resolve_device(name: str) -> str:
    """Return a torch device that this machine has. `auto` never picks MPS, which is untested.

    Whatever needs a generator calls this first, so a missing package raises ModuleNotFoundError
    here, before a query is spent.
    """
    if name not in get_args(Device):
        raise InputError(f"There is no device {name!r}. Use one of {', '.join(get_args(Device))}.")
    for package in ("torch", "transformers"):
        if find_spec(package) is None:
            raise ModuleNotFoundError(f"No module named {package!r}", name=package)
    # By default an idle thread of torch spins for milliseconds. Beside other work, it then burns
    # the time slice that the thread it waits for needs. This is read when torch is imported.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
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
    """Run a kernel, because torch also lists cards that are too old for its build."""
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
    """Return whether the hardware has bfloat16. Emulated, it would be slower than float32."""
    import torch

    if device.startswith("cuda"):
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
