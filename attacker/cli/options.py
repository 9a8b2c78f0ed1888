"""Options that several commands share, each written once."""

import dataclasses
import functools
import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from attacker.devices import Device
from attacker.settings import Preset
from shared.data import load_messages
from shared.errors import InputError
from shared.messages import Message

RunOption = Annotated[Path, Option("--run", metavar="DIR", help="The run's folder.")]
DeviceOption = Annotated[Device, Option("--device", help="Where the models run.")]
MaxQueriesOption = Annotated[
    int,
    Option(
        "--max-queries",
        min=0,
        help="Queries for one message, its first scoring included. 0 never contacts the oracle.",
    ),
]


def _in(panel: str, flag: str, help: str, **more: Any) -> Any:
    return Option(flag, help=help, rich_help_panel=panel, **more)


_data, _limit, _training = (
    functools.partial(_in, p) for p in ("Data", "Quality limits", "Training")
)
DataOption = Annotated[
    str, _data("--data", "A file, a folder, or enron, sms or sample.", metavar="DATA")
]


class Group:
    """A dataclass of options. `with_groups` spreads its fields over a command."""


@dataclass(frozen=True)
class ColumnOptions(Group):
    text_column: Annotated[str | None, _data("--text-column", "The column of texts.")] = None
    label_column: Annotated[str | None, _data("--label-column", "The column of labels.")] = None

    def read(self, source: str) -> list[Message]:
        return load_messages(source, text_column=self.text_column, label_column=self.label_column)


@dataclass(frozen=True)
class LabelOptions(Group):
    label: Annotated[
        str | None, _data("--label", "The class to attack. Default: spam, or else every class.")
    ] = None
    target_label: Annotated[
        str | None, _data("--target-label", "The class that a flip has to reach. Default: any.")
    ] = None

    def changes(self) -> dict[str, Any]:
        return _given(vars(self))


@dataclass(frozen=True)
class LimitOptions(Group):
    """Any that is not given keeps the run's value."""

    max_edit_rate: Annotated[
        float | None, _limit("--max-edit-rate", "The share of words that may change.")
    ] = None
    min_similarity: Annotated[
        float | None, _limit("--min-similarity", "The judge's lowest accepted cosine.")
    ] = None
    max_perplexity_ratio: Annotated[
        float | None, _limit("--max-perplexity-ratio", "How far perplexity may rise, as a factor.")
    ] = None
    max_contradiction: Annotated[
        float | None, _limit("--max-contradiction", "The highest probability of contradiction.")
    ] = None
    protect: Annotated[
        list[str] | None,
        _limit("--protect", "Leave its matches untouched. Repeatable.", metavar="REGEX"),
    ] = None
    no_quality_limits: Annotated[
        bool, _limit("--no-quality-limits", "Give the generator's raw output.")
    ] = False
    quality_limits: Annotated[
        bool, _limit("--quality-limits", "Apply the limits to a run that was trained without.")
    ] = False

    def changes(self) -> dict[str, Any]:
        changes = _given(vars(self))
        off, on = changes.pop("no_quality_limits"), changes.pop("quality_limits")
        if on and off:
            raise InputError("Give --quality-limits or --no-quality-limits, not both.")
        return changes | ({"enabled": on} if on or off else {})


@dataclass(frozen=True, kw_only=True)
class SettingOptions(Group):
    preset: Annotated[Preset | None, _training("--preset", "The kind of generator.")] = None
    seed: Annotated[int | None, _training("--seed", "Decides every random choice.")] = None
    judge: Annotated[
        str | None, _training("--judge", "A sentence encoder's name or folder, or autoencoder.")
    ] = None
    assignments: Annotated[
        list[str] | None,
        _training("--set", "Any setting, as in paper.hidden_size=256.", metavar="NAME=VALUE"),
    ] = None

    def changes(self, labels: LabelOptions, limits: LimitOptions) -> dict[str, Any]:
        """For `attacker.api.settings_for`. A flag wins over `--set`."""
        return {
            **dict(map(_parse_assignment, self.assignments or ())),
            **_given({"preset": self.preset, "seed": self.seed, "judge": self.judge}),
            **labels.changes(),
            **{f"limits.{name}": value for name, value in limits.changes().items()},
        }


@dataclass(frozen=True)
class TrainOptions(SettingOptions):
    corpus: Annotated[
        str | None, _data("--corpus", "Unlabelled text from the same domain.", metavar="DATA")
    ] = None
    parent: Annotated[
        Path | None, _training("--from", "Adapt this run's generator.", metavar="RUN")
    ] = None

    def read_corpus(self, columns: ColumnOptions) -> list[Message]:
        if self.corpus is None:
            return []
        try:
            return load_messages(self.corpus, text_column=columns.text_column)
        except InputError:
            if columns.text_column is None:
                raise
            return load_messages(self.corpus)  # It need not have the columns of --data.


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, [])}


def _parse_assignment(assignment: str) -> tuple[str, Any]:
    """Numbers and booleans stay text, which validation converts where the setting wants it."""
    name, equals, value = (part.strip() for part in assignment.partition("="))
    if not equals:
        raise InputError(f"--set takes NAME=VALUE, as in seed=1, and got {assignment!r}.")
    try:
        return name, json.loads(value) if value.startswith("[") or value == "null" else value
    except ValueError as error:
        raise InputError(f"--set {name}: {value!r} is not a JSON list: {error}") from None


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of each `Group` that it takes, and hand it the groups."""
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(command).parameters.items():
        kind = parameter.annotation
        if isinstance(kind, type) and issubclass(kind, Group):
            groups[name] = kind
            parameters += inspect.signature(kind).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def call(**values: Any) -> None:
        for name, kind in groups.items():
            fields = {field.name: values.pop(field.name) for field in dataclasses.fields(kind)}
            values[name] = kind(**fields)
        command(**values)

    keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    call.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call
