"""Turn settings models into flags and variables, for both `dancin` and `dancin-oracle`.

A setting's default, bounds and description are declared once, in its pydantic model. A command
offers some of a model's fields with a parameter such as `Annotated[Limits, Flags("protect")]`, and
receives the validated model. Its `model_fields_set` holds only what the user gave.
"""

import functools
import inspect
import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import EllipsisType, NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import typer
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from typer.core import TyperCommand

from shared.data import load_messages
from shared.data.labels import NO_COLUMN
from shared.data.reading import LabelSource, Unit, UnusedColumnError
from shared.errors import InputError
from shared.messages import Message

logger = logging.getLogger(__name__)

_KEYWORD = inspect.Parameter.KEYWORD_ONLY


def read_share(text: str) -> float:
    """Read a share such as 0.2 or 20%. Raise `ValueError` if it is no number."""
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


class Flags:
    """Names the fields of a model that a command offers as flags.

    `max_queries` becomes `--max-queries`, unless a keyword gives its flag and the name of its
    value, as in `url="--oracle URL"`. `...` stands for every field that has no flag yet. The flag
    of a tuple or a dict is repeatable, and its value is split at commas if the value's name has
    one. `A,B` is the exception: it gives the whole list at once. `within` names the nested model
    that holds the fields, and `panel` is their heading in `--help`.
    """

    def __init__(
        self,
        *fields: str | EllipsisType,
        within: str | None = None,
        panel: str | None = None,
        show_defaults: bool = True,
        **usage: str,
    ) -> None:
        self.fields, self.usage = [*fields, *usage], usage
        self.within, self.panel, self.show_defaults = within, panel, show_defaults


@dataclass(frozen=True)
class _Flag:
    """The flag of one field, which `path` leads to in its model."""

    path: tuple[str, ...]
    field: FieldInfo
    name: str
    metavar: str
    group: Flags

    @property
    def key(self) -> str:
        return "_".join(self.path)

    @property
    def types(self) -> list[Any]:
        return [get_origin(kind) or kind for kind in _alternatives(self.field.annotation)]

    @property
    def repeatable(self) -> bool:
        return (tuple in self.types or dict in self.types) and self.metavar != "A,B"

    def parameter(self) -> inspect.Parameter:
        """Describe the flag to Typer. A value that has a name is left to the model to parse."""
        kind: Any = list[str] if self.repeatable else str if self.metavar else self.field.annotation
        name, default = self.name, self.field.default
        if bool in self.types and default is not False:
            name += f"/--no-{name[2:]}"
        if self.field.is_required() and not self.group.within:
            default = inspect.Parameter.empty
        elif self.field.is_required() or self.repeatable or not self.group.show_defaults:
            default = None
        option = typer.Option(
            name,
            help=" ".join((self.field.description or "").split()),
            metavar=self.metavar or None,
            show_default=default not in (None, ""),
            rich_help_panel=self.group.panel,
        )
        annotation = Annotated[kind | None, option]
        return inspect.Parameter(self.key, _KEYWORD, default=default, annotation=annotation)

    def parse(self, value: Any) -> Any:
        """Turn what Typer read into the field's shape."""
        if "," in self.metavar:
            lists = value if self.repeatable else [value]
            value = [item.strip() for text in lists for item in text.split(",")]
        if dict not in self.types:
            return value
        if not all("=" in item for item in value):
            raise InputError(f"{self.name} takes {self.metavar}")
        pairs = (item.rpartition("=") for item in value)
        return {key.strip(): item.strip() for key, _, item in pairs}

    def words(self, value: Any) -> list[str]:
        """Return the words that give the field this value."""
        if isinstance(value, bool):
            return [self.name if value else f"--no-{self.name[2:]}"]
        if isinstance(value, dict):
            value = tuple(f"{key}={item}" for key, item in value.items())
        items = value if isinstance(value, tuple) else [str(value)]
        if "," in self.metavar:
            items = [",".join(items)]
        return [word for item in items for word in (self.name, item)]


def _alternatives(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)


def _flags_of(annotation: Any) -> list[_Flag]:
    """Return the flags of `Annotated[Model, Flags(...)]`, or none for another annotation."""
    found: dict[tuple[str, ...], _Flag] = {}
    for group in (each for each in get_args(annotation) if isinstance(each, Flags)):
        model = _alternatives(get_args(annotation)[0])[0]
        if group.within:
            model = _alternatives(model.model_fields[group.within].annotation)[0]
        for name in [n for n in model.model_fields if n in group.fields or ... in group.fields]:
            path = (group.within, name) if group.within else (name,)
            usage = group.usage.get(name, f"--{name.replace('_', '-')}")
            flag, _, metavar = usage.partition(" ")
            found.setdefault(path, _Flag(path, model.model_fields[name], flag, metavar, group))
    return [*found.values()]


def _validate(annotation: Any, given: list[tuple[_Flag, Any]]) -> BaseModel | None:
    """Build the model from the given flags. `Model | None` is None unless a main flag is set."""
    model, *others = _alternatives(get_args(annotation)[0])
    if NoneType in others and all(f.group.panel or v == f.field.default for f, v in given):
        return None
    values: dict[str, Any] = {}
    for flag, value in given:
        nested = values.setdefault(flag.group.within, {}) if flag.group.within else values
        nested[flag.path[-1]] = flag.parse(value)
    try:
        settings: BaseModel = model.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        names = [f.name for f in _flags_of(annotation) if fault["loc"][: len(f.path)] == f.path]
        cause = fault["msg"].removeprefix("Value error, ")
        cause = "this option is needed too" if fault["type"] == "missing" else cause
        raise InputError(f"{': '.join([*names, cause])}.") from None
    return settings


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each parameter that has `Flags` by its flags, and pass the command the models."""
    declared = inspect.signature(command).parameters
    flags = {name: _flags_of(parameter.annotation) for name, parameter in declared.items()}

    @functools.wraps(command)
    def call(context: Any, **values: Any) -> None:
        def is_given(flag: _Flag) -> bool:
            return bool(context.get_parameter_source(flag.key).name != "DEFAULT")

        def argument(name: str) -> Any:
            given = [(flag, values[flag.key]) for flag in flags[name] if is_given(flag)]
            return _validate(declared[name].annotation, given) if flags[name] else values[name]

        command(**{name: argument(name) for name in declared})

    parameters = [inspect.Parameter("context", _KEYWORD, annotation=typer.Context)]
    for name, parameter in declared.items():
        parameters += [f.parameter() for f in flags[name]] or [parameter.replace(kind=_KEYWORD)]
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call


def as_arguments(annotation: Any, settings: BaseModel) -> Iterator[str]:
    """Yield the flags that give `settings`, without those at their defaults or never stored."""
    values = settings.model_dump(context="command line")
    for flag in _flags_of(annotation):
        nested = values.get(flag.group.within, {}) if flag.group.within else values
        value = nested.get(flag.path[-1])
        if value not in (None, flag.field.get_default(call_default_factory=True)):
            yield from flag.words(value)


def add_commands(app: typer.Typer, prefix: str, *commands: Callable[..., None]) -> None:
    """Add commands that also read each flag from a variable: `--run` from `PREFIX_RUN`."""

    def variable(flag: str) -> str:
        return f"{prefix}_{flag[2:].upper().replace('-', '_')}"

    class Command(TyperCommand):
        def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
            options: list[Any] = [each for each in self.params if each.opts[0].startswith("--")]
            for option in options:
                option.envvar, option.show_envvar = variable(option.opts[0]), False
                # A repeatable flag takes one value a line, since a value may hold spaces.
                option.split_envvar_value = lambda text: [*filter(None, text.splitlines())]
                # The variable of a `--no-` flag goes first, so that the command line overrules it.
                args = [flag for flag in option.secondary_opts if _is_on(variable(flag))] + args
            return super().parse_args(ctx, args)

    epilog = f"Each option is also a variable, as --budget is {variable('--budget')}."
    for command in commands:
        app.command(cls=Command, epilog=epilog)(with_flags(command))


def _is_on(variable: str) -> bool:
    try:
        return variable in os.environ and TypeAdapter(bool).validate_python(
            os.getenv(variable) or 0
        )
    except ValidationError:
        raise InputError(f"{variable} has to be 1 or 0.") from None


class Options(BaseModel):
    """The base of the settings that both commands have."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )


Port = Annotated[int, Field(ge=0, le=65535, description="0 takes any free port.")]


class ListenOptions(Options):
    """Where a service listens, and whom it answers."""

    host: str = "127.0.0.1"
    """The address to listen on."""
    port: Port = 8000
    allow_host: tuple[str, ...] = ()
    """A host name to answer to, besides localhost, IP addresses and --host. Repeatable.
    * allows any."""
    api_key: str | None = Field(None, repr=False)
    """The key that callers have to send. Prefer the variable, since `ps` shows flags."""


LISTEN_FLAGS = Flags("host", "port", "api_key", allow_host="--allow-host NAME")


class DataOptions(Options):
    """How messages are read. Each field is the argument of `load_messages` that has its name."""

    text_column: str | None = None
    """The column of texts, by name or number. A,B joins two."""
    label_column: str | None = None
    """The column or mail header of labels. none reads no labels."""
    encoding: str | None = None
    """The files' encoding, such as cp1251. Default: detected."""
    label_from: LabelSource | None = None
    """Label each file by its folder or by its own name."""
    one_per: Unit | None = None
    """Make a message of each line of a text file, or of each file."""
    pick_label: str | None = None
    """For messages with several labels: set this one against the rest, or use any, or first."""
    rename_label: tuple[str, ...] = ()
    """Rename or merge the data's labels, as in 1=spam or '*_ham=ham'. Repeatable."""
    keep_case: bool = False
    """Don't put the data's labels in lower case."""

    def read(self, source: str, mail: str = "text") -> list[Message]:
        """Read `--data`. If `mail` is `raw`, each text is a whole mail."""
        return load_messages(source, raw_mail=mail == "raw", **self.model_dump())

    def read_held_out(self, source: str, mail: str = "text") -> list[Message]:
        """Read `--test-data`, which may have no columns although `--data` has."""
        try:
            return self.read(source, mail)
        except UnusedColumnError:
            logger.warning(
                "%s has no columns, so the column options apply to --data alone.", source
            )
            plain = self.model_copy(update={"text_column": None, "label_column": None})
            return plain.read(source, mail)

    def read_corpus(self, source: str | None) -> list[str]:
        """Read the texts of `--corpus`, which need not have the columns of `--data`."""
        if source is None:
            return []
        read = functools.partial(
            load_messages, source, label_column=NO_COLUMN, encoding=self.encoding
        )
        try:
            messages = read(text_column=self.text_column)
        except InputError:
            if self.text_column is None:
                raise
            messages = read()
        return [message.text for message in messages]


Reading = Annotated[
    DataOptions,
    Flags(
        ..., panel="Data", pick_label="--pick-label LABEL", rename_label="--rename-label OLD=NEW"
    ),
]
