"""The base of every settings object, and how single settings are changed by name."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from shared.errors import InputError

Settings = TypeVar("Settings", bound=BaseModel)


class Frozen(BaseModel):
    """An immutable model that refuses unknown keys, so that a misspelt setting is an error."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Put nested values under dotted names, such as `limits.max_edit_rate`."""
    flat = {}
    for name, value in values.items():
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{name}."))
        else:
            flat[f"{prefix}{name}"] = value
    return flat


def override(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """Return a validated copy with `changes`, which may be nested or have dotted names."""
    values, known = settings.model_dump(exclude_unset=True), flatten(settings.model_dump())
    # Fields that are never stored are missing from a dump. They are kept, or changed whole.
    fields, changes = type(settings).model_fields, dict(changes)
    for name in (name for name, field in fields.items() if field.exclude):
        values[name] = changes.pop(name, getattr(settings, name))
    for name, value in flatten(changes).items():
        if name not in known:
            close = get_close_matches(name, known, n=3, cutoff=0.5) or known
            raise InputError(f"There is no setting {name!r}. Did you mean: {', '.join(close)}?")
        *groups, last = name.split(".")
        group = values
        for step in groups:
            group = group.setdefault(step, {})
        group[last] = value
    try:
        return settings.model_validate(values)
    except ValidationError as error:
        raise InputError(f"Bad setting: {describe_invalid(error)}") from None


def differences(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    """Return one phrase for each value that differs."""
    before = flatten(stored)
    return [
        f"{name} was {before.get(name)!r} and is now {value!r}"
        for name, value in flatten(wanted).items()
        if before.get(name) != value
    ]


def describe_invalid(error: ValidationError) -> str:
    """Name the first few bad values and their faults, without quoting them: they may be secret."""
    faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:3])
    return "; ".join(fault.removeprefix(": ").replace("Value error, ", "") for fault in faults)
