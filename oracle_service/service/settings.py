"""How the oracle answers."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class ServiceSettings:
    budget: int | None = None
    usage_file: Path | None = None
    """Where the count of queries is kept, for workers to share and restarts to find."""
    api_key: str | None = field(default=None, repr=False)
    allowed_hosts: tuple[str, ...] = ()
    """Host names to answer to, besides localhost and IP addresses."""
    decimals: int | None = None
    label_only: bool = False
    raw_mail: bool = False
    """Each text is a whole mail, with a character for each byte."""
    concurrency: int | None = None
    """The texts to score at once, each by itself. With None, the model gets whole batches."""
    max_batch: int = 1_024
    max_text_chars: int = 500_000
    max_body_bytes: int = 8 * 2**20
