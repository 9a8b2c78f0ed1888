"""The settings of training a generator, and of attacking with it."""

from typing import Any, Literal, Self, get_args

from pydantic import Field, field_validator

from attacker.core.limits import Limits
from attacker.core.settings import Frozen
from attacker.generators.paper.settings import PaperSettings
from attacker.generators.paraphraser.settings import LIMITS, ParaphraserSettings, WriterSettings
from shared.errors import InputError

Preset = Literal["paraphraser", "paper"]
AUTOENCODER = "autoencoder"
MAX_QUERIES = 10


class LabelSettings(Frozen):
    """Which classes are attacked, and towards what."""

    label: str | tuple[str, ...] | None = None
    """A class to attack. Repeatable. Default: those named like spam or abuse, or else all."""
    target_label: str | None = None
    """The class that a flip has to reach. Default: any other."""

    @field_validator("label")
    @classmethod
    def _unwrap_one(cls, label: str | tuple[str, ...] | None) -> str | tuple[str, ...] | None:
        """Give a single class one form, so that a resumed run finds its settings unchanged."""
        return label[0] if isinstance(label, tuple) and len(label) == 1 else label


class AttackSettings(LabelSettings):
    """The settings of one use of a trained generator."""

    max_queries: int = Field(MAX_QUERIES, ge=0)
    """The most queries for one message, its first scoring included. 0 never asks the oracle."""
    budget: int | None = Field(None, ge=0)
    """The most queries for this --out, restarts included."""
    phrases: bool = True
    """Whether the attack `phrases` has a turn where the paraphraser fails."""


class TrainSettings(LabelSettings):
    """Everything that decides what a run learns."""

    preset: Preset = "paraphraser"
    """The generator: paraphraser, which is the default, or paper."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """The seed of every random choice."""
    judge: str | None = None
    """What measures similarity: a sentence encoder's name or folder, or autoencoder."""
    limits: Limits = Limits()
    paraphraser: ParaphraserSettings = ParaphraserSettings()
    paper: PaperSettings = PaperSettings()
    writer: WriterSettings | None = Field(default=None, exclude=True)
    """It is never stored, so that opening somebody's run can't send messages to their writer."""

    @field_validator("preset", mode="before")
    @classmethod
    def _refuse_removed_presets(cls, preset: object) -> object:
        if preset in ("editor", "default"):
            raise ValueError(
                f"the preset {preset!r} was removed. Leave --preset out to use the paraphraser. "
                "A run that the editor trained is refitted from its stored answers, with no query"
            )
        return preset

    @property
    def judged_by_autoencoder(self) -> bool:
        return self.judge == AUTOENCODER or (self.judge is None and self.preset == "paper")

    def resolved(self) -> Self:
        """Return a copy that has the preset's own limits wherever the user set none."""
        if self.preset == "paraphraser":
            limits = Limits(**LIMITS | self.limits.model_dump(exclude_unset=True))
            return self.model_copy(update={"limits": limits})
        if self.writer is not None:
            raise InputError(
                f"--writer needs the paraphraser preset, and this one is {self.preset}."
            )
        return self

    def used(self) -> dict[str, Any]:
        """Return the settings as plain values, without those of the other presets."""
        wanted = {self.preset, *["paper"] * self.judged_by_autoencoder}
        return self.model_dump(mode="json", exclude=set(get_args(Preset)) - wanted)
