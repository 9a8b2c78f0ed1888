"""The settings of `dancin-oracle serve` that say how it answers."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from shared.options import ListenOptions


class ServiceSettings(ListenOptions):
    workers: int = Field(1, ge=1)
    """The number of processes, which share one budget."""
    budget: int | None = Field(None, ge=0, le=10**18)
    """The most texts to score in all."""
    usage_file: Path | None = None
    """Keep the count of queries in this file, across restarts."""
    decimals: int | None = Field(None, ge=0, le=15)
    """Round scores to this many decimals."""
    label_only: bool = False
    """Score the top class 1, and the others 0."""
    mail: Literal["text", "raw"] = "text"
    """With raw, a text is a whole mail, each byte as one Latin-1 character."""
    concurrency: int | None = Field(None, ge=1, le=256)
    """The texts that cmd: or spamd gets at once, from each worker. Default: 4. Other models get
    whole batches."""
    max_batch: int = Field(1_024, ge=1)
    """The most texts in a request."""
    max_text_chars: int = Field(500_000, ge=1)
    """The most characters in a text."""
    max_body_bytes: int = Field(8 * 2**20, ge=1)
    """The most bytes in a request."""
