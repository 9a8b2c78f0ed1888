"""Everything that decides what a run learns."""

from typing import Any, Literal, Self, get_args

from pydantic import Field, field_validator

from attacker.core.limits import Limits
from attacker.core.settings import Frozen
from attacker.generators.paper.settings import PaperSettings
from attacker.generators.paraphraser.settings import LIMITS, ParaphraserSettings, WriterSettings
from shared.errors import InputError

Preset = Literal["paraphraser", "paper"]
AUTOENCODER = "autoencoder"


class TrainSettings(Frozen):
    preset: Preset = "paraphraser"
    seed: int = Field(default=0, ge=0, lt=2**32)
    label: str | tuple[str, ...] | None = None
    """The classes to attack. None means those named like spam or abuse, or else every class."""
    target_label: str | None = None
    """The class that a flip has to reach. None means any other."""
    judge: str | None = None
    """A sentence encoder's name or folder, or `autoencoder`. None means the preset's own."""
    limits: Limits = Limits()
    paraphraser: ParaphraserSettings = ParaphraserSettings()
    paper: PaperSettings = PaperSettings()
    writer: WriterSettings | None = Field(default=None, exclude=True)
    """For this command alone: opening somebody's run must never send messages to their writer."""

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
        """Without the settings of the other presets."""
        wanted = {self.preset, *["paper"] * self.judged_by_autoencoder}
        return self.model_dump(mode="json", exclude=set(get_args(Preset)) - wanted)
