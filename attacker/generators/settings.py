"""Everything that decides what a run learns."""

from collections.abc import Mapping
from typing import Any, Literal, Self, get_args

from pydantic import Field

from attacker.core.limits import Limits
from attacker.core.settings import Frozen
from attacker.generators.editor.settings import EditorSettings
from attacker.generators.paper.settings import PaperSettings
from attacker.generators.paraphraser.settings import LIMITS, ParaphraserSettings, WriterSettings
from shared.errors import InputError

Preset = Literal["default", "paraphraser", "editor", "paper"]
DEFAULT_PRESET: Preset = "paraphraser"
AUTOENCODER = "autoencoder"


class TrainSettings(Frozen):
    preset: Preset = "default"
    seed: int = Field(default=0, ge=0, lt=2**32)
    label: str | tuple[str, ...] | None = None
    """The classes to attack. None means those named like spam or abuse, or else every class."""
    target_label: str | None = None
    """The class that a flip has to reach. None means any other."""
    judge: str | None = None
    """A sentence encoder's name or folder, or `autoencoder`. None means the preset's own."""
    limits: Limits = Limits()
    paraphraser: ParaphraserSettings = ParaphraserSettings()
    editor: EditorSettings = EditorSettings()
    paper: PaperSettings = PaperSettings()
    writer: WriterSettings | None = Field(default=None, exclude=True)
    """For this command alone: opening somebody's run must never send messages to their writer."""

    @property
    def judged_by_autoencoder(self) -> bool:
        return self.judge == AUTOENCODER or (self.judge is None and self.preset == "paper")

    def resolved(self, stored: "TrainSettings | None" = None) -> Self:
        """With a preset in place of `default`, and with its limits where the user set none.

        `default` stands for the preset of the `stored` run, or for the one whose settings were set.
        """
        preset, limits = self.preset, self.limits
        if preset == "default":
            if stored is not None and stored.preset != "paper":
                preset = stored.preset
            elif self.editor.model_fields_set:
                preset = "editor"
            else:
                wanted = self.writer or self.paraphraser.model_fields_set
                preset = "paraphraser" if wanted else DEFAULT_PRESET
        if preset == "paraphraser":
            limits = Limits(**LIMITS | limits.model_dump(exclude_unset=True))
        elif self.writer is not None:
            raise InputError(f"--writer needs the paraphraser preset, and this one is {preset}.")
        return self.model_copy(update={"preset": preset, "limits": limits})

    def used(self) -> dict[str, Any]:
        """Without the settings of the other presets."""
        wanted = {self.resolved().preset, *["paper"] * self.judged_by_autoencoder}
        return self.model_dump(mode="json", exclude=set(get_args(Preset)) - wanted)

    @classmethod
    def from_version_1(cls, stored: Mapping[str, Any]) -> Self:
        """Version 1 of runs and audits called the editor `default`."""
        preset = stored.get("preset", "default")
        return cls.model_validate({**stored, "preset": "editor" if preset == "default" else preset})
