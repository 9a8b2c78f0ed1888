"""The commands' options as Python keywords, and errors that say so."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from attacker.core.settings import describe_invalid
from shared.errors import DancinError, InputError
from shared.terminal import as_input_errors

Settings = TypeVar("Settings", bound=BaseModel)

_LISTS = ("label", "protect", "rename_label", "without")
_BETWEEN_COMMAS = ("classes", "attacks")
_NAMES = ("target_label", "pick_label", "score_of", "text_column", "label_column")
"""These hold one name, which may be given as a number."""


class Keywords:
    """The keywords of one call. Each settings model takes those that are its fields."""

    def __init__(self, given: Mapping[str, Any], names: Collection[str]) -> None:
        self._given = {}
        for spelling, value in given.items():
            if (name := spelling.removeprefix("oracle_")) not in names:
                close = get_close_matches(name, names, cutoff=0.5) or sorted(names)
                raise InputError(f"There is no option {name!r}. Did you mean: {', '.join(close)}?")
            if value is not None:
                self._given[name] = _as_the_flag_gives(name, value)

    def among(self, names: Collection[str]) -> dict[str, Any]:
        return {name: value for name, value in self._given.items() if name in names}

    def build(self, kind: type[Settings], **more: Any) -> Settings:
        try:
            return kind(**self.among(kind.model_fields), **more)
        except ValidationError as error:
            raise InputError(f"Bad option: {describe_invalid(error)}") from None


@contextmanager
def keywords(given: Mapping[str, Any], *known: Collection[str]) -> Iterator[Keywords]:
    """Check a call's keywords. If the call's error names a flag, add the keyword for it."""
    names = {name for group in known for name in group}
    try:
        with as_input_errors():
            yield Keywords(given, names)
    except DancinError as error:
        flags = (flag.replace("-", "_") for flag in re.findall("--([a-z-]+)", str(error)))
        if named := [f"{name}=" for name in dict.fromkeys(flags) if name in names]:
            error.args = (f"{error} In Python, options are keywords: {', '.join(named)}",)
        raise


def _as_the_flag_gives(name: str, value: Any) -> Any:
    """Spell classes as text, so that `label=1` and `classes=model.classes_` work."""
    if isinstance(value, Mapping) and name == "rename_label":
        return [f"{old}={new}" for old, new in value.items()]
    if isinstance(value, Mapping) and name in ("label_map", "class_thresholds"):
        return {str(key): str(each) for key, each in value.items()}
    if isinstance(value, str) and name in _BETWEEN_COMMAS:
        return [item.strip() for item in value.split(",")]
    if name in _LISTS + _BETWEEN_COMMAS:
        several = isinstance(value, Iterable) and not isinstance(value, str)
        return [*map(str, value if several else [value])]
    return str(value) if name in _NAMES else value
