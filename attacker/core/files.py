"""Write files so that a crash or a full disk loses nothing that was already stored."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from attacker.core.generator import State
from shared.errors import InputError
from shared.outputs import write_atomically


def write_lines(path: Path, lines: Iterable[str]) -> None:
    write_atomically(path, _join(lines))


def append_lines(path: Path, lines: Iterable[str]) -> None:
    try:
        with path.open("ab") as file:
            file.write(_join(lines))
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def _join(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def whole_lines(path: Path) -> list[bytes]:
    """Read the lines that `append_lines` finished, leaving out one that a crash cut short."""
    return path.read_bytes().split(b"\n")[:-1] if path.exists() else []


def save_state(path: Path, state: State) -> None:
    import torch

    buffer = io.BytesIO()  # Writing straight to a full disk, torch reports no cause.
    torch.save(state, buffer)
    write_atomically(path, buffer.getbuffer())


def load_state(path: Path) -> State:
    """Load a checkpoint onto the CPU, without running any code that the file may hold."""
    import torch

    with path.open("rb") as file:
        try:
            state = torch.load(file, map_location="cpu", weights_only=True)
        except Exception:  # Damage surfaces as any of half a dozen types.
            state = None
    if not isinstance(state, dict):
        raise InputError(
            f"{path} is damaged, or holds more than tensors and plain values. "
            "Restore it from a copy, or train into a new folder."
        )
    return state


@contextmanager
def exclusively(path: Path, refusal: str) -> Iterator[None]:
    """Hold a lock that the system releases however the process ends."""
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(refusal) from None
    try:
        yield
    finally:
        lock.release()
