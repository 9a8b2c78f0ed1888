"""Everything that decides what a run learns, and how single settings are changed by name."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from attacker.editor.settings import EditorSettings
from attacker.frozen import Frozen
from attacker.paper.settings import PaperSettings
from attacker.quality.limits import Limits
from shared.errors import InputError

Preset = Literal["default", "paper"]
AUTOENCODER = "autoencoder"

Settings = TypeVar("Settings", bound=BaseModel)


class TrainSettings(Frozen):
    preset: Preset = "default"
    seed: int = Field(default=0, ge=0, lt=2**32)
    label: str | None = None
    """The class to attack. None means `spam` where the oracle has one, else every class."""
    target_label: str | None = None
    """The class that a flip has to reach. None means any other."""
    judge: str | None = None
    """A sentence encoder's name or folder, or `autoencoder`. None means the preset's own."""
    limits: Limits = Limits()
    editor: EditorSettings = EditorSettings()
    paper: PaperSettings = PaperSettings()

    @property
    def judged_by_autoencoder(self) -> bool:
        return self.judge == AUTOENCODER or (self.judge is None and self.preset == "paper")


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested values under dotted names, such as `limits.max_edit_rate`."""
    flat = {}
    for name, value in values.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{name}."))
        else:
            flat[f"{prefix}{name}"] = value
    return flat


def override(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """A validated copy. `changes` may be nested, or use dotted names."""
    values = settings.model_dump()
    known = flatten(values)
    for name, value in flatten(changes).items():
        if name not in known:
            close = get_close_matches(name, known, n=3, cutoff=0.5) or known
            raise InputError(f"There is no setting {name!r}. Did you mean: {', '.join(close)}?")
        *groups, last = name.split(".")
        group = values
        for step in groups:
            group = group[step]
        group[last] = value
    try:
        return settings.model_validate(values)
    except ValidationError as error:
        raise InputError(f"Bad setting: {describe_invalid(error)}") from None


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """One phrase for each value that differs."""
    before = flatten(stored)
    return [
        f"{name} was {before.get(name)!r} and is now {value!r}"
        for name, value in flatten(wanted).items()
        if before.get(name) != value
    ]


def describe_invalid(error: ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".removeprefix(": ")
        for fault in error.errors()[:3]
    )
