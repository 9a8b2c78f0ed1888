"""Gives a command all of the oracle's options, gathered in one `OracleSettings`."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_args, get_type_hints

import typer
from pydantic import ValidationError

from attacker.api.oracles import serving
from attacker.oracle.settings import OracleSettings
from shared.errors import InputError

RENAMED = {"url": "oracle", "format": "oracle-format", "config": "oracle-config"}
MAIN = {"url": "URL", "model": "SPEC"}
LISTS = {
    "classes": "A,B",
    "label_map": "THEIRS=YOURS,...",
    "class_thresholds": "CLASS=SCORE,...",
    "header_env": "NAME=VARIABLE,...",
}
"""Options that may be repeated, or hold several values between commas."""
PREFIX = "oracle__"


def with_oracle_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the command's parameter `oracle: OracleSettings` with an option for each setting.

    With `oracle: OracleSettings | None`, the oracle is optional, and None means that it is absent.
    A `--model` is served for as long as the command runs.
    """
    hints = get_type_hints(command, include_extras=True)
    required = type(None) not in get_args(hints["oracle"])
    own = [
        parameter.replace(kind=parameter.KEYWORD_ONLY, annotation=hints[name])
        for name, parameter in inspect.signature(command).parameters.items()
        if name != "oracle"
    ]
    url, model, *others = map(_parameter, OracleSettings.model_fields)

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        fields = {name: values.pop(PREFIX + name) for name in OracleSettings.model_fields}
        if required or fields["url"] is not None or fields["model"] is not None:
            with serving(_settings(fields)) as oracle:
                command(oracle=oracle, **values)
        elif fields["mail"] == "raw":
            raise InputError("--mail raw says what the oracle gets: give --oracle or --model.")
        else:
            command(oracle=None, **values)

    parameters = [url, model, *own, *others]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def as_arguments(settings: OracleSettings, source: str) -> list[str]:
    """Return the command-line words that give `settings`, with `source` for the URL or model."""
    words = ["--model" if settings.model else "--oracle", source]
    changed = settings.model_dump(mode="json", exclude={*MAIN}, exclude_defaults=True)
    for name, value in changed.items():
        if isinstance(value, dict):
            value = [f"{key}={item}" for key, item in value.items()]
        words.append(_flag(name))
        if value is not True:
            words.append(",".join(value) if isinstance(value, list) else str(value))
    return words


def _flag(name: str) -> str:
    return "--" + RENAMED.get(name, name.replace("_", "-"))


def _parameter(name: str) -> inspect.Parameter:
    field = OracleSettings.model_fields[name]
    kind: Any = field.annotation
    default = field.default
    if name in LISTS:
        kind, default = list[str] | None, None
    elif name == "url":
        kind, default = str | None, None
    option = typer.Option(
        _flag(name),
        help=field.description,
        metavar=(MAIN | LISTS).get(name),
        rich_help_panel=None if name in MAIN else "Oracle",
    )
    return inspect.Parameter(
        PREFIX + name,
        inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=Annotated[kind, option],
    )


def _settings(fields: dict[str, Any]) -> OracleSettings:
    for name in LISTS:
        items = [item.strip() for value in fields[name] or () for item in value.split(",")]
        if name == "classes":
            fields[name] = items
        elif all("=" in item for item in items):
            pairs = (item.rpartition("=") for item in items)
            fields[name] = {key.strip(): value.strip() for key, _, value in pairs}
        else:
            raise InputError(f"{_flag(name)} takes {LISTS[name]}")
    try:
        return OracleSettings(**fields | {"url": fields["url"] or ""})
    except ValidationError as error:
        first = error.errors()[0]
        where = f"{_flag(str(first['loc'][0]))}: " if first["loc"] else ""
        raise InputError(f"{where}{first['msg'].removeprefix('Value error, ')}.") from None
