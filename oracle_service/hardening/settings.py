"""What the user may ask of `harden`, on the command line or in Python."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from oracle_service.bridges.settings import ScoreSettings
from oracle_service.hardening import MAX_LOSS, OPTIONAL_DEFENCES
from oracle_service.models import Kind, Preset
from shared.options import read_share


class HardenSettings(ScoreSettings):
    target_fpr: float | None = None
    """The share of honest messages that the result may block, such as 0.005 or 0.5%. Default: the
    model's own, and --max-loss more."""
    rewrites: Path | None = None
    """Train on the flips in this attacks.jsonl or results.jsonl too."""
    label: tuple[str, ...] = ()
    """An unwanted class, to guard. Repeatable. Default: those named like spam."""
    attacks: tuple[str, ...] | None = None
    """Make copies with these attacks. Default: all."""
    without: tuple[str, ...] = Field(
        (), description=f"Skip one of {', '.join(OPTIONAL_DEFENCES)}. Repeatable."
    )
    model: Kind = "nb"
    """Naive Bayes, logistic regression or an LSTM."""
    preset: Preset = "default"
    """Read the whole text, or the paper's 30 tokens."""
    seed: int = Field(0, ge=0, le=2**32)
    """Sets the folds, the copies and the LSTM's start."""
    max_loss: float = Field(MAX_LOSS, ge=0, le=1)
    """How far validation accuracy may fall, and false positives rise."""

    @field_validator("target_fpr", mode="before")
    @classmethod
    def _read_rate(cls, given: Any) -> float | None:
        if given is None:
            return None
        with suppress(ValueError):
            if 0 < (rate := read_share(str(given))) < 1:
                return rate
        raise ValueError(f"expected a share between 0 and 1, such as 0.01 or 1%, not {given}")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if unknown := set(self.without) - set(OPTIONAL_DEFENCES):
            names = ", ".join(OPTIONAL_DEFENCES)
            raise ValueError(f"--without takes {names}, and got {min(unknown)!r}")
        if self.threshold is not None and self.target_fpr is not None:
            raise ValueError(
                "--threshold and --target-fpr both set the threshold: give one of them"
            )
        return self
