"""The bundled oracle, as a process of its own."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path

from attacker.oracle.process import serving_oracle, train_oracle
from shared.messages import Message


def serve_trained(
    messages: Iterable[Message], model: Path, preset: str
) -> AbstractContextManager[str]:
    """Train it into the file `model`, unless that exists, and give its scoring URL."""
    train_oracle(messages, model, "train", "--preset", preset)
    return serving_oracle(model)
