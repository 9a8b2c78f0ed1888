"""Options that several commands share, each written once."""

import functools
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from attacker.models.devices import Device
from shared.errors import InputError
from shared.messages import Message
from shared.options import DataOptions
from shared.options import Group as Group
from shared.options import with_groups as with_groups

RunOption = Annotated[Path, Option("--run", metavar="DIR", help="The run's folder.")]
DeviceOption = Annotated[Device, Option("--device", help="Where the models run.")]
OverwriteOption = Annotated[
    bool, Option("--overwrite", help="Replace a file that is not an earlier output of this kind.")
]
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
_writer = functools.partial(_in, "Chat model as a writer")
DataOption = Annotated[
    str, _data("--data", "A file, a folder, or enron, sms or sample.", metavar="DATA")
]
ColumnOptions = DataOptions


@dataclass(frozen=True)
class LabelOptions(Group):
    label: Annotated[
        list[str] | None,
        _data(
            "--label",
            "A class that matters, and is attacked. Repeatable. "
            "Default: those named like spam or abuse, or else every class.",
        ),
    ] = None
    target_label: Annotated[
        str | None, _data("--target-label", "The class that a flip has to reach. Default: any.")
    ] = None

    def changes(self) -> dict[str, Any]:
        label = self.label[0] if self.label and len(self.label) == 1 else self.label
        return _given({"label": label, "target_label": self.target_label})


@dataclass(frozen=True)
class LimitOptions(Group):
    """Any that is not given keeps the run's value."""

    max_edit_rate: Annotated[
        float | None, _limit("--max-edit-rate", "The share of words that may change.")
    ] = None
    min_similarity: Annotated[
        float | None, _limit("--min-similarity", "The judge's lowest accepted cosine.")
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
class WriterOptions(Group):
    writer: Annotated[
        str | None,
        _writer(
            "--writer", "An OpenAI-compatible chat server. It is sent your messages.", metavar="URL"
        ),
    ] = None
    writer_model: Annotated[
        str | None, _writer("--writer-model", "The chat model's name there.", metavar="NAME")
    ] = None
    writer_calls: Annotated[
        int | None, _writer("--writer-calls", "The most calls to it. Default: 1000.", min=0)
    ] = None
    writer_key_env: Annotated[
        str | None, _writer("--writer-key-env", "The variable that holds its key.", metavar="NAME")
    ] = None

    def writer_settings(self) -> dict[str, Any] | None:
        given = _given(
            {
                "url": self.writer,
                "model": self.writer_model,
                "max_calls": self.writer_calls,
                "key_env": self.writer_key_env,
            }
        )
        if given and not (self.writer and self.writer_model):
            raise InputError("A writer needs both --writer URL and --writer-model NAME.")
        return given or None


@dataclass(frozen=True, kw_only=True)
class SettingOptions(WriterOptions):
    preset: Annotated[
        str | None, _training("--preset", "The generator: paraphraser or paper.", metavar="NAME")
    ] = None
    seed: Annotated[int | None, _training("--seed", "Decides every random choice.")] = None
    judge: Annotated[
        str | None, _training("--judge", "A sentence encoder's name or folder, or autoencoder.")
    ] = None
    assignments: Annotated[
        list[str] | None,
        _training("--set", "Any setting, as in paper.hidden_size=256.", metavar="NAME=VALUE"),
    ] = None

    def changes(self, labels: LabelOptions, limits: LimitOptions) -> dict[str, Any]:
        """For `settings_for`. A flag wins over `--set`."""
        return {
            **dict(map(_parse_assignment, self.assignments or ())),
            **_given({"preset": self.preset, "seed": self.seed, "judge": self.judge}),
            **_given({"writer": self.writer_settings()}),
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
        return [] if self.corpus is None else columns.read_unlabelled(self.corpus)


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
